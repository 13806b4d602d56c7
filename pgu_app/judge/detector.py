"""What the judges ask of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from PIL.Image import Image

from pgu_app.events import Monitor
from pgu_app.judge.score import HeldOut

Draw = Callable[[Sequence[str], int, str], list[Image]]
"""The base model's pictures of some prompts, from a seed, under a task's name."""


class LoadedDetector(ABC):
    target: str
    """The call that means the erased concept."""
    identity: object
    """JSON's values that change whenever its model does, such as a hash of its weights."""
    needs_head = False
    """Whether `prepare` fits a head, which the estimate counts."""

    @abstractmethod
    def calls(self, images: Sequence[Image], monitor: Monitor) -> list[str]:
        """A word or two for what each picture shows."""

    def prepare(self, draw: Draw, monitor: Monitor) -> HeldOut | None:
        """Learn from the base model before the first call. Returns how well that went."""
        return None

    def move(self, device: torch.device) -> None:
        """Its model leaves the device while another job needs it."""
        return

    @property
    def key(self) -> object:
        """All that decides its calls."""
        return self.identity, self.target
