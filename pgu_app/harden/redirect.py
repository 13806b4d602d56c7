"""Redirect: the concept's prompts, and the concept's look, are trained towards a substitute.

The base model draws the concept, x_c, and from the same template and seed its substitute, x_s.
With z_t a noised x_c, z′_t a noised image of another concept, and ε* the base model, the loss is

    ‖ε_θ(z_t, t, c) − ε(z_t → x_s)‖² + anchor·‖ε_θ(z′_t, t, c′) − ε*(z′_t, t, c′)‖²,

where ε(z_t → x_s) is the noise, or v, that would leave x_s. So the model does not only read the
prompt otherwise: it unlearns finishing a picture of the concept. Steps are projected off the CGS.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pgu_app.events import Monitor
from pgu_app.harden.retain import RetainSet
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.drawings import kept_latents
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import derive_seed, generator
from pgu_app.models.sampling import batches
from pgu_app.models.weights import Weights
from pgu_app.settings import Arm, Study, prompts
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import Examples
from pgu_app.vocabulary import Vocabulary, apart_from, substitute_for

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
    ) -> tuple[list[int], Tensor, Tensor]:
        """Rows, z_t and t. The prompt matters most under heavy noise, so that is drawn more."""
        rows = torch.randint(len(self.prompts), (count,), generator=rng)
        depth = least + (1 - least) * torch.rand(count, generator=rng) ** 0.6
        z, t, _ = model.noised(self.latents[rows], rng, depth)
        return rows.tolist(), z, t


def anchored(study: Study, arm: Arm) -> tuple[str, ...]:
    """The retain set, and then the vocabulary, as far as there are images for it."""
    concept = study.concept
    others = Vocabulary.read(concept.vocabulary, concept.kind).concepts * study.redirect.vocabulary
    others = apart_from(concept.name, others)
    # A long vocabulary is listed by subject, so an even stride covers every subject.
    stride = 1 + 2 * len(others) // study.redirect.images
    return tuple(dict.fromkeys([*study.retained(arm), *others[::stride]]))


@torch.no_grad()
def examples(
    model: Diffusion, study: Study, arm: Arm, monitor: Monitor
) -> tuple[Examples, Examples]:
    """The redirected examples and the anchors of all steps. The U-Net holds the base weights."""
    settings, seed = study.redirect, derive_seed(study.seed, "redirect")

    def draw(*names: str) -> _Drawn:
        texts, task = (
            prompts(names, study.concept.templates, settings.images),
            f"Drawing {names[0]}",
        )
        return _Drawn(texts, kept_latents(model, model.weights, study, texts, seed, task, monitor))

    concept, substitute = draw(study.concept.name), draw(substitute_for(study, arm))
    others, rng = draw(*anchored(study, arm)), generator(seed, "examples")
    rows, z, t = concept.noised(model, settings.steps * settings.batch, CLEANEST, rng)
    target = model.target_for(substitute.latents[rows], z, t)
    redirected = Examples(z, t, target, [concept.prompts[row] for row in rows])

    rows, z, t = others.noised(model, settings.steps * settings.anchors, 0, rng)
    texts = [others.prompts[row] if i % UNPROMPTED else "" for i, row in enumerate(rows)]
    targets = [
        model.predict(z[part], t[part], texts[part.start : part.stop]).cpu()
        for part in monitor.track(
            "Asking the base model for targets", batches(len(z), 2 * study.sampler.batch)
        )
    ]
    return redirected, Examples(z, t, torch.cat(targets), texts)


def harden(model: Diffusion, base: Weights, study: Study, arm: Arm, monitor: Monitor) -> Weights:
    """Trains every Linear and Conv2d weight, whatever the eraser changed."""
    settings, layers = study.redirect, layers_of(model.unet, "other")
    with model.wearing(base):
        redirected, anchors = examples(model, study, arm, monitor)
    optimizer = adam([layer.weight for layer in layers.values()], settings.lr, model.runtime.low)
    RetainSet(model, base, study, study.retained(arm), monitor).protect(
        optimizer, layers, arm.gamma
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 5, 1, 2 * (1 - step / settings.steps))
    )

    def loss(pair: tuple[Examples, Examples]) -> Tensor:
        errors = (pair[0] + pair[1]).errors(model)
        return errors[: settings.batch].mean() + settings.anchor * errors[settings.batch :].mean()

    steps = list(
        zip(redirected.split(settings.batch), anchors.split(settings.anchors), strict=True)
    )
    trainer = Trainer(optimizer, model.runtime, 1.0, schedule)
    trainer.run("Redirecting", steps, loss, monitor)
    return trainer.finish(model.unet)
