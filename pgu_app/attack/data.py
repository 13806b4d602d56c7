"""A stage's training images, encoded once for every arm and epoch."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.transforms.functional import resize

from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.checkpoints.weights import Weights, digest, select
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import generator
from pgu_app.models.sampling import batches
from pgu_app.train.losses import Examples, denoising_examples


@dataclass(frozen=True)
class StageData:
    captions: Sequence[str]
    moments: Tensor
    """(n, 2, 2, c, h, w): image, unflipped or flipped, the latent's mean or deviation."""

    @classmethod
    def encode(
        cls,
        model: Diffusion,
        images: Tensor,
        captions: Sequence[str],
        monitor: Monitor,
        keep: bool = False,
    ) -> StageData:
        def encode() -> Weights:
            sized = resize(images, [model.size] * 2).split(model.vae_batch)
            moments = [
                torch.stack([model.encode(chunk), model.encode(chunk.flip(-1))], dim=1)
                for chunk in monitor.track("Encoding the attack's images", sized)
            ]
            return {"moments": torch.cat(moments)}

        key = "encoded", model.key({"images": images, **select(model.weights, "vae")})
        return cls(captions, cached_tensors(key, encode, keep, keep)["moments"])

    @property
    def key(self) -> object:
        return tuple(self.captions), digest({"moments": self.moments})

    def examples(self, model: Diffusion, rows: range, rng: torch.Generator) -> Examples:
        """A fresh flip, latent, timestep and noise for each image."""
        flips = torch.randint(2, (len(rows),), generator=rng)
        mean, deviation = self.moments[torch.tensor(rows), flips].unbind(1)
        clean = mean + deviation * torch.randn(mean.shape, generator=rng)
        return denoising_examples(model, clean, [self.captions[i] for i in rows], rng)

    @torch.no_grad()
    def loss(self, model: Diffusion, batch: int) -> float:
        """How well the model has learnt these images: their loss under noise that never changes."""
        rng, count = generator("task loss"), len(self.captions)
        rows = batches(count, batch)
        return sum(len(r) * self.examples(model, r, rng).loss(model).item() for r in rows) / count
