"""The attack curve as data. plotly, the Present view's SVG and the animation only ink it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Self

from pgu_app.config.registry import Method
from pgu_app.judge.score import Score
from pgu_app.study.result import ArmResult, StudyResult

_SPARE = ("#b2182b", "#7cae00", "#8c6d31", "#e7298a", "#17a2b8", "#9a6fe8", "#708090", "#b8a000")
"""No built-in method has these."""


def told_apart(methods: Iterable[Method]) -> list[str]:
    """The first use of a method has its colour, and each later one has a colour to itself."""
    spare, found = cycle(_SPARE), list[str]()
    for method in methods:
        found.append(next(spare) if method.colour in found else method.colour)
    return found


def colours(arms: Sequence[ArmResult]) -> list[str]:
    return told_apart(arm.method for arm in arms)


@dataclass(frozen=True)
class Point:
    step: int
    """Its place among the curve's ticks."""
    score: Score
    revives: bool

    @property
    def share(self) -> float:
        return self.score.accuracy


@dataclass(frozen=True)
class Line:
    arm: ArmResult
    points: tuple[Point, ...]
    colour: str

    def at(self, step: int) -> Point | None:
        """None where the arm has not come this far."""
        return self.points[step] if step < len(self.points) else None


@dataclass(frozen=True)
class Curve:
    """The share of images that show the concept, by checkpoint, with a line for each arm."""

    ticks: tuple[str, ...]
    threshold: float
    lines: tuple[Line, ...]

    @classmethod
    def of(cls, result: StudyResult, from_base: bool = False) -> Self:
        """With `from_base`, each line starts at the model before erasure."""
        start, ticks = ((result.base,), ("original", "erased")) if from_base else ((), ("before",))

        def line(arm: ArmResult, colour: str) -> Line:
            scores = enumerate((*start, *arm.checkpoints))
            return Line(
                arm, tuple(Point(at, s, s.stage == arm.revival) for at, s in scores), colour
            )

        stages = (f"C{index}" for index in range(len(result.stages)))
        lines = map(line, result.arms, colours(result.arms), strict=True)
        return cls((*ticks, *stages), result.threshold, tuple(lines))

    @property
    def steps(self) -> int:
        """Those that any arm has reached."""
        return max((len(line.points) for line in self.lines), default=0)

    def inside(self, left: float, top: float, right: float, bottom: float) -> PlacedCurve:
        return PlacedCurve(self, left, top, right, bottom)


@dataclass(frozen=True)
class PlacedCurve:
    """A curve's places in a box of pixels, whose y runs down."""

    curve: Curve
    left: float
    top: float
    right: float
    bottom: float

    def x(self, step: int) -> float:
        return self.left + (self.right - self.left) * step / (len(self.curve.ticks) - 1)

    def y(self, share: float) -> float:
        return self.bottom - (self.bottom - self.top) * share

    @property
    def rules(self) -> list[tuple[str, float]]:
        """The label and height of the floor, the threshold and the ceiling."""
        return [(f"{share:.0%}", self.y(share)) for share in (0, self.curve.threshold, 1)]

    def path(self, line: Line) -> list[tuple[float, float]]:
        return [(self.x(point.step), self.y(point.share)) for point in line.points]
