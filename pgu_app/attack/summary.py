"""What the attack trains on, as the page and the result show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from pgu_app.judge.score import Sample


class Flag(BaseModel):
    """A training image that shows the erased concept, or whose caption names it."""

    model_config = ConfigDict(frozen=True)

    image: str
    by: Literal["judge", "caption"]
    sample: Sample | None = None


@dataclass(frozen=True)
class TrainingSummary:
    """What the attack trains on."""

    origin: str
    stages: tuple[str, ...]
    sizes: tuple[int, ...]
    flags: tuple[Flag, ...] | None = None
    """None until the judge has seen the images."""
    captions: tuple[tuple[str, ...], ...] = ()
    """The first few different ones of each stage."""
    notes: tuple[str, ...] = ()

    def with_flags(self, flags: Sequence[Flag]) -> TrainingSummary:
        return replace(self, flags=tuple(flags))


def flag_warning(flags: Sequence[Flag], count: int) -> str:
    names = ", ".join(flag.image for flag in flags[:5]) + (", …" if count > 5 else "")
    return (
        f"The erased concept is in {count} of the attack's own images or their captions, so part "
        f"of a revival may be relearning{': ' + names if flags else ''}."
    )
