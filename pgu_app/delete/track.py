"""What a sequence needs to know of its kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from pgu_app.delete.quality import Frechet
from pgu_app.delete.request import DeletionRequest
from pgu_app.events import Monitor


@dataclass(frozen=True)
class Query:
    """One way to ask for a target. A memorised prompt has an original and a modified form."""

    target: int
    prompt: str = ""


@dataclass(frozen=True)
class Probe:
    """The noise of a test, and for a recovery its timestep."""

    seed: object
    t: int


class Track(Protocol):
    cases: list[Query]
    measure: str
    threshold: float
    frechet: Frechet | None

    def measurable(self, case: int) -> bool:
        """Whether its similarity says anything of the target."""

    def memorised(self, case: int, similarity: float) -> bool:
        """Whether the original model, with this score, had the target to forget."""

    def request(
        self, model: Any, target: int, rng: torch.Generator, monitor: Monitor
    ) -> DeletionRequest: ...

    def test(
        self, model: Any, cases: Sequence[int], probe: Probe, monitor: Monitor
    ) -> tuple[list[float], Tensor]:
        """Each case's similarity, and the picture in [0, 1] that the model gave for it."""

    def survival(self, model: Any, monitor: Monitor) -> float:
        """The share of retained images, or of other prompts, that the model still gets right."""

    def quality(self, model: Any, monitor: Monitor) -> float | None: ...
