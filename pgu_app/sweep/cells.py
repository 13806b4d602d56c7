"""What every sweep has: cells, the settings that they form, and the one that it recommends."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from pgu_app.config.registry import Method, resolve
from pgu_app.config.settings import RunSettings
from pgu_app.errors import Stopped, describe
from pgu_app.judge.paired import Difference, compare
from pgu_app.runs.result import RunResult
from pgu_app.runs.run_types import sweep_type_of
from pgu_app.wording import counted

UTILITY_LOSS = 0.05
"""A setting that loses more than this against the best one comes after those that do not."""


class Cell(BaseModel):
    """One setting under one condition. Its run folder is cells/NAME."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True)

    name: str
    seed: int
    confirms: bool = False
    status: Literal["waiting", "done", "failed"] = "waiting"
    error: str | None = None
    holds: bool = False
    peak: float = 0
    """The most of what should be gone that was there."""
    utility: float = 0
    outcomes: tuple[str, ...] = ()
    reused: bool = False

    @property
    @abstractmethod
    def setting(self) -> str: ...

    @property
    @abstractmethod
    def condition(self) -> str: ...

    @property
    @abstractmethod
    def entry(self) -> Method:
        """Its defence or method."""

    @property
    @abstractmethod
    def finding(self) -> str:
        """A word or two, once it is done."""

    @property
    @abstractmethod
    def worst(self) -> str | int:
        """The checkpoint or target whose pictures a click on it shows."""

    @abstractmethod
    def narrowed(self, swept: Any) -> Any:
        """The settings of its own run."""

    @abstractmethod
    def found(self, result: Any) -> dict[str, Any]:
        """Its fields, from its own run's result."""

    def measured(self, result: Any) -> Self:
        return self.model_copy(update=self.found(result) | {"status": "done", "error": None})

    def failed(self, error: str) -> Self:
        return self.model_copy(update={"status": "failed", "error": error})


@dataclass(frozen=True)
class Setting[C: Cell]:
    """The cells that differ only in their condition."""

    cells: Sequence[C]

    @property
    def name(self) -> str:
        return self.cells[0].setting

    @property
    def held(self) -> int:
        return sum(cell.holds for cell in self.cells)

    @property
    def peak(self) -> float:
        return fmean(cell.peak for cell in self.cells)

    @property
    def utility(self) -> float:
        return fmean(cell.utility for cell in self.cells)


class Grid[C: Cell](RunResult):
    """A sweep's result.json."""

    words: ClassVar[Mapping[str, str]]
    """What this kind of sweep calls `peak`, `utility` and the rest, in its text and charts."""
    inputs: dict[str, str] = Field(default_factory=dict)
    """A hash of each file or folder that the cells read."""
    cells: tuple[C, ...]

    @classmethod
    @abstractmethod
    def planned(cls, swept: Any) -> Self:
        """With every cell waiting."""

    @property
    def complete(self) -> bool:
        return self.status == "done" and not any(cell.error for cell in self.cells)

    @property
    def finished(self) -> dict[str, C]:
        """The cells that resuming keeps, by name."""
        return {cell.name: cell for cell in self.cells if cell.status == "done"}

    @property
    @abstractmethod
    def aim(self) -> str:
        """What a good setting keeps away."""

    @abstractmethod
    def fresh(self, best: Setting[C], seeds: range, start: int) -> list[C]:
        """The setting and its baseline on these seeds, numbered after `start`."""

    @abstractmethod
    def shade(self, cell: C) -> float | None:
        """From 0 for the worst to 0.9 for a near miss, and 1 if it holds. None if unclear."""

    @abstractmethod
    def rows(self) -> Iterator[dict[str, object]]: ...

    def releasable(self, cell: C) -> bool:
        return True

    def with_cells(self, new: Sequence[C]) -> Self:
        cells = {each.name: each for each in (*self.cells, *new)}
        return self.model_copy(update={"cells": tuple(cells.values())})

    def settings(self, confirming: bool = False) -> list[Setting[C]]:
        """Those whose cells are all done."""
        groups: dict[str, list[C]] = {}
        for cell in (each for each in self.cells if each.confirms == confirming):
            groups.setdefault(cell.setting, []).append(cell)
        return [Setting(g) for g in groups.values() if all(cell.status == "done" for cell in g)]

    @property
    def ranked(self) -> list[Setting[C]]:
        """By cells held, utility kept, peak, then utility."""
        usable = [each for each in self.settings() if self.releasable(each.cells[0])]
        floor = max((each.utility for each in usable), default=0) - UTILITY_LOSS
        return sorted(usable, key=lambda s: (-s.held, s.utility < floor, s.peak, -s.utility))

    @property
    def recommended(self) -> Setting[C] | None:
        """Only a setting that held in every cell, once the whole grid has been tried."""
        waiting = any(cell.status == "waiting" and not cell.confirms for cell in self.cells)
        best = next(iter(self.ranked), None)
        return best if best and best.held == len(best.cells) and not waiting else None

    def confirmation(self, count: int) -> list[C]:
        """The recommended setting and its baseline, on seeds that had no part in choosing it."""
        if not (best := self.recommended):
            return []
        tried = [cell for cell in self.cells if not cell.confirms]
        start = max(cell.seed for cell in tried) + 1
        return self.fresh(best, range(start, start + count), len(tried))

    @property
    def differences(self) -> list[Difference]:
        """Between the best setting and each other one."""
        ranked = self.ranked
        return [
            compare(
                (ranked[0].name, other.name),
                [
                    (a.outcomes, b.outcomes)
                    for a, b in zip(ranked[0].cells, other.cells, strict=True)
                ],
                len(ranked) - 1,
                self.words["lapse"],
            )
            for other in ranked[1:]
        ]

    def scores(self, of: Setting[C] | C) -> str:
        return f"{self.words['peak']} {of.peak:.0%}, {self.words['utility']} {of.utility:.0%}"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        failed = sum(cell.status == "failed" for cell in self.cells)
        done = sum(cell.status == "done" for cell in self.cells)
        cells = counted(len(self.cells), "cell")
        note = f" {failed} of {cells} failed." if failed else ""
        if done + failed < len(self.cells):
            return f"Done: {done} of {cells}.{note}"
        if not done:
            return f"Nothing was measured.{note}"
        if not (best := self.recommended):
            return f"No setting kept {self.aim} away in every cell.{note}"
        fresh = {each.name: each for each in self.settings(confirming=True)}
        again = fresh.pop(best.name, None)
        found = f"{best.name} ({self.scores(best)})"
        if not again:
            return f"The best setting is {found}. It is not confirmed on fresh seeds.{note}"
        count = f"{again.held} of {counted(len(again.cells), 'run')} on fresh seeds"
        if again.held < len(again.cells):
            return f"The best setting, {found}, held in only {count}. It is not recommended.{note}"
        against = "".join(
            f", where {self.words['baseline']} held in {each.held}" for each in fresh.values()
        )
        return f"Recommended: {found}. It held in {count}{against}.{note}"


def plan_sweep(settings: RunSettings) -> Grid[Any]:
    """A cell whose settings are at fault is refused now."""
    planned: Grid[Any] = resolve(sweep_type_of(settings).result).planned(settings)
    for cell in planned.cells:
        cell.narrowed(settings)
    return planned


Ended = Callable[[Any], None]
"""Takes a cell that is done or has failed."""


def attempt[T](
    cells: Sequence[Cell], ended: Ended, work: Callable[[], T], own: type[Exception] = Exception
) -> T | None:
    """An error of the kind that can be their `own` ends these cells, and not the sweep."""
    try:
        return work()
    except Stopped:
        raise
    except own as error:
        for cell in cells:
            ended(cell.failed(describe(error)))
        return None
