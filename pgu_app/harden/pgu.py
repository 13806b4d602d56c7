"""Projected Gradient Unlearning: Algorithm 1 of arXiv 2604.21041."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from pgu_app.cache import recall, remember
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import Arm, Study
from pgu_app.events import Monitor
from pgu_app.harden.earlier import holding, holding_work, imitated, per_step
from pgu_app.harden.retain import RetainSet, sample_count, search_work
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import derive_seed
from pgu_app.models.sampling import batches
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import Examples, Prepared, esd_examples, esd_prompts, esd_work
from pgu_app.train.work import Predictions, Steps, Work, denoising


def _recentred(
    model: Diffusion, base: Weights, examples: Prepared, count: int, batch: int, monitor: Monitor
) -> None:
    """Put the held model's ε(∅) in the place of the base's first term in Eq. 1."""
    for sign, weights in ((-1, base), (1, model.weights)):
        with model.using_weights(weights):
            for rows in monitor.muted().track("", batches(count, batch)):
                some = examples.read(rows)
                empty = model.predict(some.z, some.t, [""] * len(rows)).cpu()
                examples.write(rows.start, replace(some, target=some.target + sign * empty))


def esd_targets(
    model: Diffusion, base: Weights, study: Study, count: int, monitor: Monitor
) -> Prepared:
    """Eq. 1 for a defence. Only the base model knows the concept's direction, ε*(c) − ε*(∅)."""
    seed, texts = derive_seed(study.seed, "harden"), esd_prompts(study.concept)
    teachers = model.key(base), model.key(imitated(model, base, study))
    key = "targets", teachers, texts, study.esd.eta, study.esd.sampler, count, seed
    if study.reuse and (path := recall(key)):
        return Prepared(model, texts, path)
    with model.using_weights(base):
        made = esd_examples(model, study.concept, study.esd, count, seed, monitor)
    if not study.model.may_imitate_base:
        _recentred(model, base, made, count, 2 * study.esd.sampler.batch, monitor)
    if not study.concept.sensitive:
        remember(key, made.spool.save, count * made.spool.row_bytes)
    return made


def targets_work(study: Study, count: int) -> list[Work]:
    recentring = 0 if study.model.may_imitate_base else 2 * count
    return [esd_work(study.esd, count), Predictions(recentring, 2 * study.esd.sampler.batch)]


def _steps(study: Study, arm: Arm, projected: bool) -> Steps:
    settings, gamma = study.harden, arm.gamma if projected else None
    moments = 2 if settings.optimizer == "adam" else 0
    batch = settings.batch + per_step(study)
    return Steps(
        settings.steps, batch, study.model.method.layers, early=True, moments=moments, gamma=gamma
    )


def work(study: Study, arm: Arm, projected: bool = True) -> list[Work]:
    settings, is_esd, retained = study.harden, study.model.method.esd, study.retained(arm)
    if is_esd:
        examples = targets_work(study, settings.steps * settings.batch)
    else:
        examples = [denoising(sample_count(study, retained), study.sampler)]
    search = (
        search_work(study, retained, study.model.method.layers, drawn=not is_esd)
        if projected
        else []
    )
    return [*examples, *holding_work(study, settings.steps), *search, _steps(study, arm, projected)]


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
    layers = layers_of(model.unet, study.model.method.layers)
    retain = RetainSet(model, imitated(model, base, study), study, study.retained(arm), monitor)
    if study.model.method.esd:
        examples: Callable[[range], Examples] = esd_targets(model, base, study, count, monitor).read
    else:
        examples = retain.stream(count)
    held = holding(model, base, study, settings.steps, monitor)
    weights = [layer.weight for layer in layers.values()]
    if settings.optimizer == "adam":
        optimizer = adam(weights, settings.lr, model.runtime.low)
    else:
        optimizer = torch.optim.SGD(weights, settings.lr, fused=True)
    if projected:
        retain.protect(optimizer, layers, _steps(study, arm, projected))
    trainer = Trainer(optimizer, model.runtime)

    def loss(rows: range) -> Tensor:
        return held(examples(rows), rows.start // settings.batch).loss(model)

    trainer.run("Hardening", batches(count, settings.batch), loss, monitor)
    return trainer.finish(model.unet)
