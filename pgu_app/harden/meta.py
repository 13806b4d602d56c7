"""Meta-Unlearning (Gao et al., 2025), first order, as its released code has it.

θ′ is θ after a few steps of fine-tuning on the concept. With L the denoising loss, a step follows

    ∇θ [ESD + 0.1·L_related + 0.1·L_unrelated]
    − ∇θ′ [0.1·L_forget + 0.1·L_related + 0.01·L_unrelated]

so that relearning is slow and damages related concepts. Only a model that ESD erased has the ESD
term. The released script gives L_related a tenth of this weight at θ, where the paper's loss has
the same weight at θ and θ′. With the script's, the demo model is ruined.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from pgu_app.checkpoints.weights import Weights
from pgu_app.config.layer_sets import ALL_LAYERS
from pgu_app.config.study_settings import Arm, Study
from pgu_app.events import Monitor
from pgu_app.harden.earlier import holding, holding_work, imitated, per_step
from pgu_app.harden.pgu import esd_targets, targets_work
from pgu_app.harden.retain import RetainSet, sample_count, search_work
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.sampling import batches
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import Examples
from pgu_app.train.work import Steps, Work, denoising

AHEAD = {"forget": 0.1, "related": 0.1, "unrelated": 0.01}


@contextmanager
def looking_ahead(
    model: Diffusion, relearning: list[Examples], lr: float, monitor: Monitor
) -> Iterator[None]:
    """Within the block the U-Net holds θ′, so no second U-Net is needed."""
    runtime, parameters = model.runtime, list(model.unet.parameters())
    place = runtime.device if runtime.roomy else "cpu"
    theta = [p.detach().to(place, copy=True) for p in parameters]
    Trainer(adam(parameters, lr, runtime.low, decay=0.01), runtime).run(
        "", relearning, lambda batch: batch.loss(model), monitor.muted()
    )
    yield
    with torch.no_grad():
        for p, value in zip(parameters, theta, strict=True):
            p.copy_(value)


def _steps(study: Study, arm: Arm, projected: bool) -> Steps:
    """What rests is θ and the outer optimiser's two moments."""
    settings, gamma = study.meta, arm.gamma if projected else None
    passes = settings.inner_steps + len(AHEAD) + (3 if study.model.method.esd else 2)
    batch = settings.batch + per_step(study)
    samples = passes * settings.batch + per_step(study)
    return Steps(settings.steps, batch, ALL_LAYERS, samples / batch, resting=3, gamma=gamma)


def work(study: Study, arm: Arm, projected: bool = False) -> list[Work]:
    targets = study.meta.steps * study.meta.batch if study.model.method.esd else 0
    search = search_work(study, study.retained(arm), ALL_LAYERS, drawn=True) if projected else []
    count = 2 * study.harden.samples + sample_count(study, study.retained(arm))
    examples = [*targets_work(study, targets), *holding_work(study, study.meta.steps)]
    return [*examples, denoising(count, study.sampler), *search, _steps(study, arm, projected)]


def harden(
    model: Diffusion,
    base: Weights,
    study: Study,
    arm: Arm,
    monitor: Monitor,
    projected: bool = False,
) -> Weights:
    """The arm's retain set is the related concepts, and images of no prompt are the unrelated."""
    settings = study.meta
    groups = {"forget": (study.concept.name,), "related": study.retained(arm), "unrelated": ()}
    teacher = imitated(model, base, study)
    sets = {
        name: RetainSet(model, base if name == "forget" else teacher, study, group, monitor)
        for name, group in groups.items()
    }
    held = holding(model, base, study, settings.steps, monitor)
    count = settings.steps * settings.batch
    erasing = esd_targets(model, base, study, count, monitor) if study.model.method.esd else None
    for each in sets.values():
        each.draw()
    layers = layers_of(model.unet, ALL_LAYERS)
    trained = [layer.weight for layer in layers.values()] if projected else model.unet.parameters()
    # The look-ahead has moments of its own, and uses them more often.
    optimizer = adam(trained, settings.lr, offload=not model.runtime.roomy, decay=1e-4)
    if projected:
        sets["related"].protect(optimizer, layers, _steps(study, arm, projected))

    def losses(rows: range) -> Iterator[Tensor]:
        tests = {name: each.examples(settings.batch) for name, each in sets.items()}
        relearning = [sets["forget"].examples(settings.batch) for _ in range(settings.inner_steps)]
        with looking_ahead(model, relearning, settings.inner_lr, monitor):
            yield from (-AHEAD[name] * batch.loss(model) for name, batch in tests.items())
        yield 0.1 * tests["related"].loss(model)
        errors = held(tests["unrelated"], rows.start // settings.batch).errors(model)
        unrelated, earlier = errors[: settings.batch], errors[settings.batch :]
        yield 0.1 * unrelated.mean() + (earlier.mean() if len(earlier) else 0)
        if erasing:
            yield erasing.read(rows).loss(model)

    trainer = Trainer(optimizer, model.runtime, max_grad_norm=1.0)
    trainer.run("Meta-unlearning", batches(count, settings.batch), losses, monitor)
    return trainer.finish(model.unet)
