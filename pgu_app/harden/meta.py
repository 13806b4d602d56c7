"""Meta-Unlearning (Gao et al., 2025), first order, as its released code has it.

θ′ is θ after a few steps of fine-tuning on the concept. With L the denoising loss, a step follows

    ∇θ [ESD + 0.1·L_related + 0.1·L_unrelated]
    − ∇θ′ [0.1·L_forget + 0.1·L_related + 0.01·L_unrelated]

so that relearning is slow and damages related concepts. Only a model that ESD erased has the ESD
term. The released script gives L_related a tenth of this weight at θ, where the paper's loss has
the same weight at θ and θ′. With the script's, the demo model is ruined.
"""

import copy

import torch
from torch import Tensor

from pgu_app.events import Monitor
from pgu_app.harden.pgu import esd_targets
from pgu_app.harden.retain import RetainSet
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.weights import Weights, snapshot
from pgu_app.settings import Arm, Study
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import Examples

AHEAD = {"forget": 0.1, "related": 0.1, "unrelated": 0.01}
LOSS_SCALE = 256
"""Keeps the copy's fp16 gradients from vanishing."""


def look_ahead(
    model: Diffusion,
    twin: Diffusion,
    relearning: list[Examples],
    tests: dict[str, Examples],
    lr: float,
    monitor: Monitor,
) -> tuple[Tensor, ...]:
    """The gradient of the weighted test losses at θ′, which `twin` is made to hold."""
    twin.unet.load_state_dict(model.unet.state_dict())
    parameters = list(twin.unet.parameters())
    trainer = Trainer(torch.optim.AdamW(parameters, lr, fused=True), model.runtime)
    trainer.run("", relearning, lambda batch: batch.loss(twin), monitor.muted())
    twin.unet.requires_grad_(True)
    loss = torch.stack([AHEAD[name] * batch.loss(twin) for name, batch in tests.items()]).sum()
    return tuple(g / LOSS_SCALE for g in torch.autograd.grad(LOSS_SCALE * loss, parameters))


def harden(
    model: Diffusion,
    base: Weights,
    study: Study,
    arm: Arm,
    monitor: Monitor,
    projected: bool = False,
) -> Weights:
    """The arm's retain set is the related concepts, and images of no prompt are the unrelated."""
    settings, is_esd = study.meta, study.model.is_esd
    groups = {"forget": (study.concept.name,), "related": study.retained(arm), "unrelated": ()}
    sets = {name: RetainSet(model, base, study, group, monitor) for name, group in groups.items()}
    erasing = []
    if is_esd:
        count = settings.steps * settings.batch
        erasing = esd_targets(model, base, study, count, monitor).split(settings.batch)
    for each in sets.values():
        each.draw()
    twin = copy.copy(model)
    twin.unet = copy.deepcopy(model.unet)
    trained, layers = dict(model.unet.named_parameters()), layers_of(model.unet, "other")
    if projected:
        trained = {f"{name}.weight": layer.weight for name, layer in layers.items()}
    optimizer = torch.optim.AdamW(trained.values(), settings.lr, weight_decay=1e-4, fused=True)
    if projected:
        sets["related"].protect(optimizer, layers, arm.gamma)

    def loss(step: int) -> Tensor:
        tests = {name: each.examples(settings.batch) for name, each in sets.items()}
        relearning = [sets["forget"].examples(settings.batch) for _ in range(settings.inner_steps)]
        ahead = look_ahead(model, twin, relearning, tests, settings.inner_lr, monitor)
        # Its gradient is the one found at θ′, and its value is of no interest.
        pairs = zip(model.unet.parameters(), ahead, strict=True)
        carried = torch.stack([(p * gradient).sum() for p, gradient in pairs]).sum()
        own = 0.1 * (tests["related"].loss(model) + tests["unrelated"].loss(model))
        return own + (erasing[step].loss(model) if is_esd else 0) - carried

    trainer = Trainer(optimizer, model.runtime, max_grad_norm=1.0)
    trainer.run("Meta-unlearning", range(settings.steps), loss, monitor)
    return snapshot(model.unet, trained)
