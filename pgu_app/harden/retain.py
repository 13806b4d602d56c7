"""What the U-Net is shown of some concepts: in Phase 1, and as images of them."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor

from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.layer_sets import Layers
from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Study
from pgu_app.events import Monitor
from pgu_app.harden.activations import Passes, gather
from pgu_app.harden.spectrum import Comparison, LayerSpectrum, Spectrum
from pgu_app.harden.subspace import compare, core_gradient_space, spectrum
from pgu_app.models.cached_images import cached_latents
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import Layer
from pgu_app.models.runtime import derive_seed, generator
from pgu_app.models.sampling import batches
from pgu_app.train.losses import Examples
from pgu_app.train.projector import placed, project_steps
from pgu_app.train.work import Search, Steps, Work, denoising


def _tensors(found: Spectrum, prefix: str) -> dict[str, Tensor]:
    return {prefix + name: torch.tensor(each.eigenvalues) for name, each in found.items()}


def _spectrum(tensors: Weights, layers: Mapping[str, Layer], prefix: str) -> Spectrum:
    return {
        name: LayerSpectrum(tensors[prefix + name].numpy(), layer.weight[0].numel())
        for name, layer in layers.items()
    }


def sample_count(study: Study, concepts: tuple[str, ...]) -> int:
    """Every concept has at least one."""
    return max(study.harden.samples, len(concepts))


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
        """`base` draws the pictures. With no concepts, the prompts are empty."""
        self._model, self._base, self._study, self._monitor = model, base, study, monitor
        count = sample_count(study, concepts)
        self._prompts = (
            prompts(concepts, study.concept.templates, count) if concepts else [""] * count
        )
        self._rng, self._images = generator(study.seed, "retain loss"), torch.empty(0)

    def draw(self) -> Tensor:
        """Latents of the base model's pictures. It swaps weights, so call it before training."""
        if not len(self._images):
            seed, task = derive_seed(self._study.seed, "retain images"), "Drawing training images"
            self._images = cached_latents(
                self._model, self._base, self._study, self._prompts, seed, task, self._monitor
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
            for rows in batches(count, 2 * self._study.sampler.batch)
        ]

    @property
    def key(self) -> object:
        """All that decides the passes, on the weights that the model holds."""
        model, study = self._model, self._study
        drawn = study.harden.latents == "images" and (model.key(self._base), study.sampler)
        return model.key(), self._prompts, study.seed, drawn

    def subspace(self, layers: Mapping[str, Layer], gamma: float) -> dict[str, Tensor]:
        """M for each layer, on the CPU."""
        runtime = self._model.runtime

        def find() -> Weights:
            bases = core_gradient_space(layers, self.passes(), gamma, self._monitor, runtime.budget)
            readers: dict[Tensor, list[str]] = {}
            for name, basis in bases.items():
                readers.setdefault(basis, []).append(name)
            return {" ".join(names): basis for basis, names in readers.items()}

        found = cached_tensors(("subspace", self.key, list(layers), gamma), find, self._study.reuse)
        return {name: basis for names, basis in found.items() for name in names.split()}

    def covered_by(
        self, bases: Mapping[str, Tensor], layers: Mapping[str, Layer]
    ) -> dict[str, float]:
        """For each layer, the share of this set's activation energy inside M: tr(MᵀCM) / tr(C)."""
        shares: dict[str, float] = {}
        for moments in gather(layers, self.passes(), self._model.runtime.budget, self._monitor):
            basis = bases[moments.input.layers[0]].to(moments.device)
            inside = (moments.times(basis) * basis).sum().item() if basis.numel() else 0
            shares |= dict.fromkeys(moments.input.layers, inside / (moments.trace() or 1))
        return shares

    def spectrum(self, layers: Mapping[str, Layer]) -> Spectrum:
        def find() -> Weights:
            found = spectrum(layers, self.passes(), self._monitor, self._model.runtime.budget)
            return _tensors(found, "")

        return _spectrum(
            cached_tensors(("spectrum", self.key, [*layers]), find, self._study.reuse), layers, ""
        )

    def compare(self, other: RetainSet, layers: Mapping[str, Layer]) -> Comparison:
        def find() -> Weights:
            budget = self._model.runtime.budget
            found = compare(layers, self.passes(), other.passes(), self._monitor, budget)
            overlaps = {name: torch.tensor(each) for name, each in found.overlaps.items()}
            return {**overlaps, **_tensors(found.first, "1."), **_tensors(found.second, "2.")}

        found = cached_tensors(
            ("comparison", self.key, other.key, [*layers]), find, self._study.reuse
        )
        overlaps = {name: found[name].numpy() for name in layers}
        return Comparison(_spectrum(found, layers, "1."), _spectrum(found, layers, "2."), overlaps)

    def protect(
        self, optimizer: torch.optim.Optimizer, layers: Mapping[str, Layer], steps: Steps
    ) -> None:
        """Keep the optimiser's steps on these layers out of this set's CGS."""
        assert steps.gamma
        bases = placed(self.subspace(layers, steps.gamma), self._model, steps)
        project_steps(optimizer, {layer.weight: bases[name] for name, layer in layers.items()})

    def examples(self, count: int) -> Examples:
        return self.stream(count)(range(count))

    def stream(self, count: int) -> Callable[[range], Examples]:
        """Makes some of so many examples. Their noise is drawn when they are asked for."""
        model, rng, images = self._model, self._rng, self.draw()
        chosen = torch.randint(len(self._prompts), (count,), generator=rng)
        t = model.timesteps(count, rng)

        def some(rows: range) -> Examples:
            captions = [self._prompts[i] for i in chosen[rows]]
            return Examples(*model.noised(images[chosen[rows]], rng, t[rows]), captions)

        return some


def search_work(
    study: Study,
    concepts: tuple[str, ...],
    layers: Layers,
    drawn: bool = False,
    whole: bool = False,
) -> list[Work]:
    """Of Phase 1. `drawn` is whether the retain set's images are there already."""
    samples, sets = sample_count(study, concepts), 2 if whole else 1
    images = sets * samples if study.harden.latents == "images" and not drawn else 0
    return [
        denoising(images, study.sampler),
        Search(layers, samples, 2 * study.sampler.batch, whole),
    ]
