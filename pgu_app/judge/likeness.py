"""Whether a picture is still the one that the base model draws from the same prompt and seed.

CLIP must pick some concept even for a smudge, so its pick alone cannot show that a model is sound.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from PIL.Image import Image
from torch import Tensor

from pgu_app.events import Monitor
from pgu_app.judge.clip import Clip
from pgu_app.judge.score import smudged

ABOVE_A_SMUDGE = 1 / 3
"""Of the way from a smudge's cosine to 1. On the demo, 0.2 to 0.5 count the same pictures."""


@dataclass(frozen=True)
class References:
    features: Tensor
    """CLIP's, of the base model's pictures."""
    smudges: Tensor
    """Each picture's cosine to a smudge of itself, which sets the scale for any CLIP model."""

    @classmethod
    def of(cls, clip: Clip, batches: Iterable[Sequence[Image]], monitor: Monitor) -> Self:
        features, smudges = [], []
        for pictures in batches:
            features.append(clip.images(pictures, monitor))
            smudges.append((features[-1] * clip.images([*map(smudged, pictures)], monitor)).sum(1))
        return cls(torch.cat(features), torch.cat(smudges))

    def alike(self, features: Tensor, start: int) -> list[bool]:
        """For the pictures from number `start` on."""
        floor, own = self.smudges.median(), self.features[start : start + len(features)]
        return ((features * own).sum(1) > floor + ABOVE_A_SMUDGE * (1 - floor)).tolist()
