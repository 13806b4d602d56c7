"""The Stable Diffusion track: a target is there if its prompts still draw copies of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from scipy.cluster.vq import kmeans
from torch import Tensor

from pgu_app.config.deletion_settings import Deletion
from pgu_app.delete.bystanders import Bystanders
from pgu_app.delete.request import DeletionRequest
from pgu_app.delete.similarity import unit
from pgu_app.delete.track import Probe, Query
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.models.cached_images import cached_images
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import derive_seed
from pgu_app.models.sampling import sample_images

NEARER = 0.5
"""KMeans always finds two clusters. One is of copies only if it is this much nearer the target."""


@dataclass(frozen=True)
class Split:
    """Two clusters of raw pixels. The second is the one nearer the target."""

    centres: Tensor
    of_copies: bool

    @classmethod
    def fit(cls, images: Tensor, target: Tensor) -> Split:
        flat = images.flatten(1)
        centres = torch.from_numpy(kmeans(flat.numpy(), 2, iter=5, rng=0)[0])
        if len(centres) < 2:
            raise Refusal("A modified prompt draws only one picture. Change more of its words.")
        centres = centres[(centres - target.flatten()).norm(dim=1).argsort(descending=True)]
        copies, distances = (
            cls(centres, False).labels(images),
            (flat - target.flatten()).norm(dim=1),
        )
        return cls(centres, bool(distances[copies].median() < NEARER * distances[~copies].median()))

    def labels(self, images: Tensor) -> Tensor:
        return torch.cdist(images.flatten(1), self.centres).argmin(1) == 1


class PromptTrack:
    """Each caption is the original prompt, then | and the modified one."""

    measure = "share of a prompt's samples that KMeans calls copies"

    def __init__(
        self,
        model: Diffusion,
        settings: Deletion,
        targets: Tensor,
        captions: Sequence[str],
        monitor: Monitor,
    ) -> None:
        self._settings, prompted = settings, settings.prompted
        self.threshold = 0.5 / prompted.samples
        self._prompts = [[part.strip() for part in text.split("|", 1)] for text in captions]
        self.cases = [Query(i, text) for i, pair in enumerate(self._prompts) for text in pair]
        self._others = Bystanders(model, settings, monitor)
        self.frechet = self._others.frechet
        self._splits, self._latents = [], []
        for target, (*_, text) in monitor.track(
            "Splitting", list(zip(targets, self._prompts, strict=True))
        ):
            seed, count = derive_seed(settings.seed, "split", text), prompted.images
            key = "split", model.key(), prompted.sampler, text, count, seed
            images = cached_images(key, partial(self._draw, model, text, count, seed, monitor))
            self._splits.append(split := Split.fit(images, unit(target)))
            latents = torch.cat(
                [model.encode(part)[:, 0] for part in images.split(model.vae_batch)]
            )
            self._latents.append((latents[copies := split.labels(images)], latents[~copies]))

    def _draw(self, model: Diffusion, text: str, count: int, seed: int, monitor: Monitor) -> Tensor:
        return sample_images(
            model, [text] * count, self._settings.prompted.sampler, seed, "Drawing", monitor
        )

    def measurable(self, case: int) -> bool:
        return self._splits[self.cases[case].target].of_copies

    def memorised(self, case: int, similarity: float) -> bool:
        return similarity >= self.threshold and self.measurable(case)

    def request(
        self, model: Diffusion, target: int, rng: torch.Generator, monitor: Monitor
    ) -> DeletionRequest:
        return DeletionRequest(
            model, self._settings, *self._latents[target], rng, self._prompts[target][-1]
        )

    def test(
        self, model: Diffusion, cases: Sequence[int], probe: Probe, monitor: Monitor
    ) -> tuple[list[float], Tensor]:
        shares, pictures, count = [], [], self._settings.prompted.samples
        for index in cases:
            case = self.cases[index]
            images = self._draw(model, case.prompt, count, derive_seed(probe.seed, index), monitor)
            copies = self._splits[case.target].labels(images)
            shares.append(copies.float().mean().item())
            pictures.append(images[copies.byte().argmax()])
        return shares, torch.stack(pictures)

    def survival(self, model: Diffusion, monitor: Monitor) -> float:
        return self._others.survival(model, monitor)

    def quality(self, model: Diffusion, monitor: Monitor) -> float | None:
        return self._others.quality(model, monitor)
