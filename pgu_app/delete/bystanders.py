"""What deletion costs a Stable Diffusion model's other prompts, against the original's pictures."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from pgu_app.config.deletion_settings import Deletion
from pgu_app.delete.quality import Frechet
from pgu_app.delete.similarity import Encoder
from pgu_app.events import Monitor
from pgu_app.models.cached_images import cached_images
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import derive_seed
from pgu_app.models.sampling import batches, sample_images


class Bystanders:
    """A model is tested on other noise than the references have, so the original can miss too."""

    def __init__(self, model: Diffusion, settings: Deletion, monitor: Monitor) -> None:
        self._settings, self._prompts = settings, settings.prompted.others
        self._encoder = Encoder(settings.recovery.encoder, model.runtime.device, monitor)
        (references,) = self._rounds(model, len(self._prompts), True, monitor)
        self._references, self.frechet = self._encoder(references, monitor), None
        if (quality := settings.quality).images > 1:
            real = self._rounds(model, quality.images, True, monitor)
            self.frechet = Frechet(quality.inception, self._encoder, real, model.runtime.device)

    def _rounds(
        self, model: Diffusion, count: int, reference: bool, monitor: Monitor
    ) -> Iterator[Tensor]:
        """So many pictures, going round the prompts."""
        sampler, original = self._settings.prompted.sampler, model.key() if reference else None
        for rows in monitor.track("Drawing other prompts", batches(count, len(self._prompts))):
            texts = self._prompts[: len(rows)]
            seed = derive_seed(self._settings.seed, "others", reference, rows.start)
            draw = partial(sample_images, model, texts, sampler, seed, "", monitor.muted())
            key = "others", sampler, texts, seed
            yield cached_images((original, key), draw) if reference else draw().nan_to_num()

    def survival(self, model: Diffusion, monitor: Monitor) -> float:
        """The share of the prompts whose picture is nearest to their own reference."""
        (pictures,) = self._rounds(model, len(self._prompts), False, monitor)
        nearest = (self._encoder(pictures, monitor) @ self._references.T).argmax(1)
        return (nearest == torch.arange(len(nearest))).float().mean().item()

    def quality(self, model: Diffusion, monitor: Monitor) -> float | None:
        if not self.frechet:
            return None
        return self.frechet(self._rounds(model, self._settings.quality.images, False, monitor))
