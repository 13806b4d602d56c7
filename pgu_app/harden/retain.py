"""What the U-Net is shown of some concepts: in Phase 1, and as the base model's images of them."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from pgu_app.events import Monitor
from pgu_app.harden.activations import Passes
from pgu_app.harden.subspace import core_gradient_space
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import Layer
from pgu_app.models.runtime import derive_seed, generator
from pgu_app.models.sampling import batches, sample_latents
from pgu_app.models.weights import Weights
from pgu_app.settings import Study, prompts
from pgu_app.train.losses import Examples, denoising_examples
from pgu_app.train.projector import project_steps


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
        """With no concepts, the prompts are empty."""
        self._model, self._base, self._study, self._monitor = model, base, study, monitor
        count = study.harden.samples
        self._prompts = (
            prompts(concepts, study.concept.templates, count) if concepts else [""] * count
        )
        self._rng, self._images = generator(study.seed, "retain loss"), torch.empty(0)

    def draw(self) -> Tensor:
        """Latents of the base model's pictures. It swaps weights, so call it before training."""
        if not len(self._images):
            seed, task = derive_seed(self._study.seed, "retain images"), "Drawing training images"
            with self._model.wearing(self._base):
                self._images = sample_latents(
                    self._model, self._prompts, self._study.sampler, seed, task, self._monitor
                )
        return self._images

    def passes(self) -> Passes:
        model, count, rng = self._model, len(self._prompts), generator(self._study.seed, "phase 1")
        if self._study.harden.latents == "images":
            z, t, _ = model.noised(self.draw(), rng)
        else:
            z, t = (
                torch.randn(count, *model.latent_shape, generator=rng),
                model.timesteps(count, rng),
            )
        return [
            (len(rows), partial(model.predict, z[rows], t[rows], [self._prompts[i] for i in rows]))
            for rows in batches(count, self._study.sampler.batch)
        ]

    def subspace(self, layers: Mapping[str, Layer], gamma: float) -> dict[str, Tensor]:
        return core_gradient_space(layers, self.passes(), gamma, self._monitor)

    def protect(
        self, optimizer: torch.optim.Optimizer, layers: Mapping[str, Layer], gamma: float
    ) -> None:
        """Keep the optimiser's steps on these layers out of this set's CGS."""
        bases = self.subspace(layers, gamma)
        project_steps(optimizer, {layer.weight: bases[name] for name, layer in layers.items()})

    def examples(self, count: int) -> Examples:
        chosen = torch.randint(len(self._prompts), (count,), generator=self._rng)
        captions = [self._prompts[i] for i in chosen]
        return denoising_examples(self._model, self.draw()[chosen], captions, self._rng)
