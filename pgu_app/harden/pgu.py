"""Projected Gradient Unlearning: Algorithm 1 of arXiv 2604.21041."""

import torch

from pgu_app.events import Monitor
from pgu_app.harden.retain import RetainSet
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import derive_seed
from pgu_app.models.weights import Weights, snapshot
from pgu_app.settings import Arm, Study
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import Examples, esd_examples


def esd_targets(
    model: Diffusion, base: Weights, study: Study, count: int, monitor: Monitor
) -> Examples:
    """Eq. 1 for a defence, with the base model as the teacher."""
    with model.wearing(base):
        seed = derive_seed(study.seed, "harden")
        return esd_examples(model, study.concept, study.esd, count, seed, monitor)


def harden(
    model: Diffusion,
    base: Weights,
    study: Study,
    arm: Arm,
    monitor: Monitor,
    projected: bool = True,
) -> Weights:
    """Biases and norms stay frozen: they have no projector, and would break w′r = wr."""
    settings, count = study.harden, study.harden.steps * study.harden.batch
    layers = layers_of(model.unet, study.model.method)
    retain = RetainSet(model, base, study, study.retained(arm), monitor)
    if study.model.is_esd:
        examples = esd_targets(model, base, study, count, monitor)
    else:
        examples = retain.examples(count)
    kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.SGD
    optimizer = kind([layer.weight for layer in layers.values()], settings.lr, fused=True)
    if projected:
        retain.protect(optimizer, layers, arm.gamma)
    trainer = Trainer(optimizer, model.runtime)
    trainer.run("Hardening", examples.split(settings.batch), lambda b: b.loss(model), monitor)
    return snapshot(model.unet, [f"{name}.weight" for name in layers])
