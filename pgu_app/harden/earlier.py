"""Keeping away what the model lost before: whom a defence imitates, and examples that hold it.

The base model still draws everything, so imitating it is a fine-tuning that undoes other erasures.
"""

from collections.abc import Callable

import torch

from pgu_app.checkpoints.weights import Weights
from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Study
from pgu_app.config.vocabulary import study_about
from pgu_app.events import Monitor
from pgu_app.models.cached_images import cached_latents
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import derive_seed, generator
from pgu_app.models.sampling import batches
from pgu_app.train.losses import Examples, Prepared
from pgu_app.train.work import Predictions, Work, denoising

IMAGES = 12
"""Of each earlier concept, by the base model and by the input model."""


def imitated(model: Diffusion, base: Weights, study: Study) -> Weights:
    """Call it while the U-Net holds the input model."""
    return base if study.model.may_imitate_base else model.weights


def earlier_prompts(study: Study) -> list[str]:
    concepts = (study_about(study, each).concept for each in study.model.also_erased)
    return [text for each in concepts for text in prompts((each.name,), each.templates, IMAGES)]


def per_step(study: Study) -> int:
    return min(2 * len(study.model.also_erased), 4)


def holding(
    model: Diffusion, base: Weights, study: Study, steps: int, monitor: Monitor
) -> Callable[[Examples, int], Examples]:
    """Adds to a step's examples the input model's answers to the earlier concepts' prompts.

    Half start from the base model's pictures, which the model must go on declining to finish.
    """
    if not (size := per_step(study)):
        return lambda examples, step: examples
    texts, seed = earlier_prompts(study), derive_seed(study.seed, "earlier")
    task, rng = "Drawing the concepts erased before", generator(seed, "examples")
    # The pictures of a sensitive one must not reach the cache.
    study = study_about(study, max(study.model.also_erased, key=lambda each: each.sensitive))
    drawn = [
        cached_latents(model, w, study, texts, seed, task, monitor) for w in (base, model.weights)
    ]
    latents, found = torch.cat(drawn), Prepared(model, texts)
    for rows in monitor.muted().track("", batches(steps * size, 2 * study.sampler.batch)):
        chosen = torch.randint(len(latents), (len(rows),), generator=rng)
        z, t, _ = model.noised(latents[chosen], rng)
        asked = [texts[i % len(texts)] for i in chosen.tolist()]
        found.write(rows.start, Examples(z, t, model.predict(z, t, asked), asked))
    return lambda examples, step: examples + found.read(range(step * size, (step + 1) * size))


def holding_work(study: Study, steps: int) -> list[Work]:
    images = 2 * IMAGES * len(study.model.also_erased)
    targets = Predictions(steps * per_step(study), 2 * study.sampler.batch)
    return [denoising(images, study.sampler), targets]
