"""Redirect: the concept's prompts, and the concept's look, are trained towards a substitute.

The base model draws the concept, x_c. The imitated model ε* draws the substitute x_s from the same
template and seed. With z_t a noised x_c, and z′_t a noised image of another concept, the loss is

    ‖ε_θ(z_t, t, c) − ε(z_t → x_s)‖² + anchor·‖ε_θ(z′_t, t, c′) − ε*(z′_t, t, c′)‖²,

where ε(z_t → x_s) is the noise, or v, that would leave x_s. So the model does not only read the
prompt otherwise: it unlearns finishing a picture of the concept. Steps are projected off the CGS.

Matching ε* on the substitute's prompt holds as well against benign fine-tuning, but on the demo a
style is then relearned in six steps. Redirecting inverted words too, or the concept's pictures
under other prompts, gains nothing against the direct attacks, and the first costs utility.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pgu_app.checkpoints.weights import Weights
from pgu_app.config.layer_sets import ALL_LAYERS
from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Arm, Study
from pgu_app.config.vocabulary import Vocabulary, apart_from, substitute_for
from pgu_app.events import Monitor
from pgu_app.harden.earlier import holding, holding_work, imitated, per_step
from pgu_app.harden.retain import RetainSet, search_work
from pgu_app.models.cached_images import cached_latents
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import derive_seed, generator
from pgu_app.models.sampling import batches
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import Examples, Prepared
from pgu_app.train.work import Predictions, Steps, Work, denoising

CLEANEST = 0.15
"""Of the noise schedule. With less noise than this, no prediction could turn x_c into x_s."""
UNPROMPTED = 4
"""One anchor in so many has the empty prompt, which guidance relies on."""


@dataclass(frozen=True)
class _Drawn:
    prompts: list[str]
    latents: Tensor

    def noised(
        self, model: Diffusion, count: int, least: float, rng: torch.Generator
    ) -> Callable[[range], tuple[list[int], Tensor, Tensor]]:
        """Makes the pictures' numbers, z_t and t for some of so many examples, in order.

        The prompt matters most under heavy noise, so that is drawn more.
        """
        chosen = torch.randint(len(self.prompts), (count,), generator=rng)
        t = model.timesteps_at(least + (1 - least) * torch.rand(count, generator=rng) ** 0.6)

        def some(rows: range) -> tuple[list[int], Tensor, Tensor]:
            z, *_ = model.noised(self.latents[chosen[rows]], rng, t[rows])
            return chosen[rows].tolist(), z, t[rows]

        return some


def anchored(study: Study, arm: Arm) -> tuple[str, ...]:
    """The retain set, and then the vocabulary, as far as there are images for it.

    With the retain set alone, the demo loses about 10 points more of utility for a style.
    """
    concept = study.concept
    listed = Vocabulary.read(concept.vocabulary, concept.kind).concepts
    others = apart_from(concept.name, listed) if study.redirect.vocabulary else ()
    # A long vocabulary is listed by subject, so an even stride covers every subject.
    stride = 1 + 2 * len(others) // study.redirect.images
    return tuple(dict.fromkeys([*study.retained(arm), *others[::stride]]))


@torch.no_grad()
def examples(
    model: Diffusion, base: Weights, study: Study, arm: Arm, monitor: Monitor
) -> tuple[Prepared, Prepared]:
    """The redirected examples and the anchors of all steps. The U-Net holds the imitated model."""
    settings, seed = study.redirect, derive_seed(study.seed, "redirect")

    def draw(names: tuple[str, ...], weights: Weights = model.weights) -> _Drawn:
        texts = prompts(names, study.concept.templates, max(settings.images, len(names)))
        task = f"Drawing {names[0]}"
        return _Drawn(texts, cached_latents(model, weights, study, texts, seed, task, monitor))

    concept, substitute = draw((study.concept.name,), base), draw((substitute_for(study, arm),))
    others, rng = draw(anchored(study, arm)), generator(seed, "examples")
    redirected, anchors = Prepared(model, concept.prompts), Prepared(model, ["", *others.prompts])

    count = settings.steps * settings.batch
    noised = concept.noised(model, count, CLEANEST, rng)
    for rows in monitor.muted().track("", batches(count, 256)):
        chosen, z, t = noised(rows)
        target = model.target_for(substitute.latents[chosen], z, t)
        redirected.write(rows.start, Examples(z, t, target, [concept.prompts[i] for i in chosen]))

    count, task = settings.steps * settings.anchors, "Asking for the anchors' targets"
    noised = others.noised(model, count, 0, rng)
    for rows in monitor.track(task, batches(count, 2 * study.sampler.batch)):
        chosen, z, t = noised(rows)
        pairs = zip(rows, chosen, strict=True)
        texts = [others.prompts[i] if row % UNPROMPTED else "" for row, i in pairs]
        anchors.write(rows.start, Examples(z, t, model.predict(z, t, texts), texts))
    return redirected, anchors


def _steps(study: Study, arm: Arm) -> Steps:
    settings = study.redirect
    batch = settings.batch + settings.anchors + per_step(study)
    return Steps(settings.steps, batch, ALL_LAYERS, gamma=arm.gamma)


def work(study: Study, arm: Arm) -> list[Work]:
    settings = study.redirect
    return [
        denoising(
            2 * settings.images + max(settings.images, len(anchored(study, arm))), study.sampler
        ),
        *holding_work(study, settings.steps),
        Predictions(settings.steps * settings.anchors, 2 * study.sampler.batch),
        *search_work(study, study.retained(arm), ALL_LAYERS),
        _steps(study, arm),
    ]


def harden(model: Diffusion, base: Weights, study: Study, arm: Arm, monitor: Monitor) -> Weights:
    """Trains every Linear and Conv2d weight, whatever the eraser changed."""
    settings, layers = study.redirect, layers_of(model.unet, ALL_LAYERS)
    with model.using_weights(teacher := imitated(model, base, study)):
        redirected, anchors = examples(model, base, study, arm, monitor)
    held = holding(model, base, study, settings.steps, monitor)
    optimizer = adam([layer.weight for layer in layers.values()], settings.lr, model.runtime.low)
    RetainSet(model, teacher, study, study.retained(arm), monitor).protect(
        optimizer, layers, _steps(study, arm)
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 5, 1, 2 * (1 - step / settings.steps))
    )

    def loss(step: int) -> Tensor:
        own, others = (range(step * n, (step + 1) * n) for n in (settings.batch, settings.anchors))
        errors = held(redirected.read(own) + anchors.read(others), step).errors(model)
        return errors[: settings.batch].mean() + settings.anchor * errors[settings.batch :].mean()

    trainer = Trainer(optimizer, model.runtime, 1.0, schedule)
    trainer.run("Redirecting", range(settings.steps), loss, monitor)
    return trainer.finish(model.unet)
