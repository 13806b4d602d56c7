"""Projected Gradient Unlearning: Algorithm 1 of arXiv 2604.21041."""

from collections.abc import Callable

import torch

from pgu_app.cache import recall, remember
from pgu_app.events import Monitor
from pgu_app.harden.retain import RetainSet, search_work
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import derive_seed
from pgu_app.models.sampling import batches
from pgu_app.models.weights import Weights
from pgu_app.settings import Arm, Study
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import Examples, Prepared, esd_examples, esd_prompts, esd_work
from pgu_app.train.work import Steps, Work, denoising


def esd_targets(
    model: Diffusion, base: Weights, study: Study, count: int, monitor: Monitor
) -> Prepared:
    """Eq. 1 for a defence, with the base model as the teacher."""
    seed, texts = derive_seed(study.seed, "harden"), esd_prompts(study.concept)
    key = "targets", model.key(base), texts, study.esd.eta, study.esd.sampler, count, seed
    if study.reuse and (path := recall(key)):
        found = Prepared(model, texts, path)
        if path.stat().st_size == count * found.spool.row_bytes:
            return found
    with model.wearing(base):
        made = esd_examples(model, study.concept, study.esd, count, seed, monitor)
    if not study.concept.sensitive:
        remember(key, made.spool.save, count * made.spool.row_bytes)
    return made


def _steps(study: Study, arm: Arm, projected: bool) -> Steps:
    settings, gamma = study.harden, arm.gamma if projected else None
    moments = 2 if settings.optimizer == "adam" else 0
    return Steps(
        settings.steps, settings.batch, study.model.method, early=True, moments=moments, gamma=gamma
    )


def work(study: Study, arm: Arm, projected: bool = True) -> list[Work]:
    settings, is_esd = study.harden, study.model.is_esd
    if is_esd:
        examples = esd_work(study.esd, settings.steps * settings.batch)
    else:
        examples = denoising(settings.samples, study.sampler)
    search = search_work(study, study.model.method, drawn=not is_esd) if projected else []
    return [examples, *search, _steps(study, arm, projected)]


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
        examples: Callable[[range], Examples] = esd_targets(model, base, study, count, monitor).read
    else:
        examples = retain.stream(count)
    weights = [layer.weight for layer in layers.values()]
    if settings.optimizer == "adam":
        optimizer = adam(weights, settings.lr, model.runtime.low)
    else:
        optimizer = torch.optim.SGD(weights, settings.lr, fused=True)
    if projected:
        retain.protect(optimizer, layers, _steps(study, arm, projected))
    trainer = Trainer(optimizer, model.runtime)
    steps = batches(count, settings.batch)
    trainer.run("Hardening", steps, lambda rows: examples(rows).loss(model), monitor)
    return trainer.finish(model.unet)
