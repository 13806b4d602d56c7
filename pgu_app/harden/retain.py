"""What the U-Net is shown of the retain concepts, in Phase 1 and in the retain loss."""

from functools import cached_property, partial

import torch
from torch import Tensor

from pgu_app.events import Monitor
from pgu_app.harden.activations import Passes
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import derive_seed, generator
from pgu_app.models.sampling import batches, sample_latents
from pgu_app.models.weights import Weights
from pgu_app.settings import Study, prompts
from pgu_app.train.losses import Examples, denoising_examples


class RetainSet:
    """Every set gets the same noise and timesteps, so sets differ by their concepts alone."""

    def __init__(
        self,
        model: Diffusion,
        base: Weights,
        study: Study,
        concepts: tuple[str, ...],
        monitor: Monitor,
    ) -> None:
        self._model, self._base, self._study, self._monitor = model, base, study, monitor
        self._prompts = prompts(concepts, study.concept.templates, study.harden.samples)

    @cached_property
    def _images(self) -> Tensor:
        """Latents of the base model's own pictures of the concepts."""
        seed, task = derive_seed(self._study.seed, "retain images"), "Drawing the retain concepts"
        with self._model.wearing(self._base):
            return sample_latents(
                self._model, self._prompts, self._study.sampler, seed, task, self._monitor
            )

    def passes(self) -> Passes:
        model, count, rng = self._model, len(self._prompts), generator(self._study.seed, "phase 1")
        if self._study.harden.latents == "images":
            z, t, _ = model.noised(self._images, rng)
        else:
            z, t = (
                torch.randn(count, *model.latent_shape, generator=rng),
                model.timesteps(count, rng),
            )
        return [
            (len(rows), partial(model.predict, z[rows], t[rows], [self._prompts[i] for i in rows]))
            for rows in batches(count, self._study.sampler.batch)
        ]

    def examples(self, count: int) -> Examples:
        rng = generator(self._study.seed, "retain loss")
        chosen = torch.randint(len(self._prompts), (count,), generator=rng)
        captions = [self._prompts[i] for i in chosen]
        return denoising_examples(self._model, self._images[chosen], captions, rng)
