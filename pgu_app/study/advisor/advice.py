"""What the retain advisor found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from pgu_app.config.study_settings import RetainName, Stage
from pgu_app.judge.score import Sample


@dataclass(frozen=True)
class Candidate:
    name: str
    visual: float
    semantic: float
    sample: Sample


@dataclass(frozen=True)
class Advice:
    concept: str
    candidates: tuple[Candidate, ...]

    def nearest(self, by: RetainName) -> list[str]:
        return [c.name for c in sorted(self.candidates, key=lambda c: -getattr(c, by))]

    def ordered(self, stages: Sequence[Stage], by: RetainName) -> list[Stage]:
        """The curriculum, nearest concept first."""
        order = self.nearest(by)
        return sorted(stages, key=lambda stage: [*order, stage.concept].index(stage.concept))


@dataclass(frozen=True)
class Coverage:
    """For each layer, the share of the erased concept's activation energy inside a set's CGS."""

    retain: tuple[str, ...]
    gamma: float
    shares: Mapping[str, float]

    @property
    def mean(self) -> float:
        return fmean(self.shares.values())

    def __str__(self) -> str:
        return (
            f"At γ {self.gamma:g}, the CGS of {', '.join(self.retain)} holds {self.mean:.1%} "
            "of the erased concept's activation energy, as a mean over layers."
        )
