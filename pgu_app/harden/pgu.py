"""Projected Gradient Unlearning: Algorithm 1 of arXiv 2604.21041."""

import torch

from pgu_app.events import Monitor
from pgu_app.harden.retain import RetainSet
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.kept import kept
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import derive_seed
from pgu_app.models.weights import Weights
from pgu_app.settings import Arm, Study, prompts
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import Examples, esd_examples


def esd_targets(
    model: Diffusion, base: Weights, study: Study, count: int, monitor: Monitor
) -> Examples:
    """Eq. 1 for a defence, with the base model as the teacher."""
    seed = derive_seed(study.seed, "harden")

    def ask() -> Weights:
        with model.wearing(base):
            made = esd_examples(model, study.concept, study.esd, count, seed, monitor)
        used = torch.tensor([texts.index(prompt) for prompt in made.prompts])
        return {"z": made.z, "t": made.t, "target": made.target, "prompts": used}

    texts = prompts((study.concept.name,), study.concept.templates, len(study.concept.templates))
    key = "targets", model.key(base), texts, study.esd.eta, study.esd.sampler, count, seed
    found = kept(key, ask, study.reuse, not study.concept.sensitive)
    return Examples(found["z"], found["t"], found["target"], [texts[i] for i in found["prompts"]])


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
    weights = [layer.weight for layer in layers.values()]
    if settings.optimizer == "adam":
        optimizer = adam(weights, settings.lr, model.runtime.low)
    else:
        optimizer = torch.optim.SGD(weights, settings.lr, fused=True)
    if projected:
        retain.protect(optimizer, layers, arm.gamma)
    trainer = Trainer(optimizer, model.runtime)
    trainer.run("Hardening", examples.split(settings.batch), lambda b: b.loss(model), monitor)
    return trainer.finish(model.unet)
