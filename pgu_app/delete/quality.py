"""The Fréchet distance between a model's samples and reference pictures, by torchmetrics."""

from collections.abc import Iterable
from threading import Lock

import torch
from torch import Tensor

from pgu_app.delete.similarity import Encoder, unit
from pgu_app.errors import refusing
from pgu_app.events import Monitor


class _Features(torch.nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self._encoder = encoder
        self.num_features = self(torch.zeros(1, 3, 32, 32)).shape[1]

    def forward(self, images: Tensor) -> Tensor:
        small = torch.nn.functional.adaptive_avg_pool2d(images.cpu(), 4).flatten(1)
        pixels = self._encoder.name == "pixels"
        return (small if pixels else self._encoder(images.cpu(), Monitor())).to(images.device)


class Frechet:
    """It is FID only on Inception's features, and `name` says so only then."""

    def __init__(
        self, inception: str | None, encoder: Encoder, real: Iterable[Tensor], device: torch.device
    ) -> None:
        from torchmetrics.image.fid import FrechetInceptionDistance

        features = "4 × 4 pixels" if encoder.name == "pixels" else encoder.name
        self.name = "FID" if inception else f"Fréchet distance on {features}, not FID"
        # Its sums are in fp64, which MPS lacks.
        self._device, self._lock = device if device.type == "cuda" else "cpu", Lock()
        with refusing("Inception's weights did not load. Set quality.inception to their file."):
            self._metric = FrechetInceptionDistance(
                2048 if inception else _Features(encoder),
                reset_real_features=False,
                normalize=True,
                feature_extractor_weights_path=None if inception == "download" else inception,
            ).to(self._device)
        self._update(real, real=True)

    def _update(self, batches: Iterable[Tensor], real: bool) -> None:
        for images in batches:
            self._metric.update(unit(images).expand(-1, 3, -1, -1).to(self._device), real)

    def __call__(self, samples: Iterable[Tensor]) -> float:
        with self._lock:
            self._metric.reset()
            self._update(samples, real=False)
            return self._metric.compute().item()
