"""A sweep's cells, what they found, and the setting that they recommend."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, computed_field

from pgu_app.files import slug
from pgu_app.judge.verdict import Case
from pgu_app.settings import UNDEFENDED, Arm, Study, Trains
from pgu_app.study.decision import holds
from pgu_app.study.paired import Difference, compare
from pgu_app.study.result import Result, Status

UTILITY_LOSS = 0.05
"""A setting that loses more than this against the best one comes after those that do not."""


class Cell(BaseModel):
    """One arm under one attack and seed. Its run folder is cells/NAME."""

    model_config = ConfigDict(frozen=True)

    name: str
    eraser: str | None
    """None for the study's own erased model."""
    arm: Arm
    attack: Trains
    seed: int
    confirms: bool = False
    status: Literal["waiting", "done", "failed"] = "waiting"
    error: str | None = None
    case: Case | None = None
    revival: str | None = None
    holds: bool = False
    peak: float = 0
    peak_stage: str = ""
    utility: float = 0
    outcomes: tuple[str, ...] = ()
    reused: bool = False

    @property
    def setting(self) -> str:
        return f"{self.eraser}: {self.arm.name}" if self.eraser else self.arm.name

    @property
    def condition(self) -> str:
        return f"{self.attack}, seed {self.seed}"

    def study(self, swept: Study) -> Study:
        values: dict[str, Any] = {"seed": self.seed, "attack.trains": self.attack}
        if self.eraser:
            values |= {"model.erased": None, "model.eraser": self.eraser}
        return swept.with_values(values).with_arms(self.arm)

    def measured(self, result: Result) -> Self:
        (arm,) = result.arms
        found = {"case": arm.case, "revival": arm.revival, "holds": holds(arm)}
        peak = {"peak": arm.peak.accuracy, "peak_stage": arm.peak.stage}
        more = {"utility": arm.checkpoints[0].utility, "outcomes": arm.outcomes}
        ended = {"status": "done", "error": None, "reused": bool(result.reused)}
        return self.model_copy(update={**found, **peak, **more, **ended})


def _cells(start: int, axes: Iterable[tuple[Any, ...]], confirms: bool) -> Iterator[Cell]:
    for number, (eraser, seed, attack, arm) in enumerate(axes, start + 1):
        name = f"{number}-" + slug(f"{eraser or ''} {attack} seed {seed} {arm.name}")
        yield Cell(name=name, eraser=eraser, arm=arm, attack=attack, seed=seed, confirms=confirms)


def grid(study: Study) -> list[Cell]:
    """The undefended arm is always there, to compare against."""
    axes, arms = study.sweep, {UNDEFENDED.name: UNDEFENDED}
    substitutes = {arm.defence: arm.substitute for arm in study.defences}
    for defence, retain, gamma in product(axes.defence or substitutes, axes.retain, axes.gamma):
        values = {"retain": retain, "gamma": gamma, "substitute": substitutes.get(defence)}
        arm = Arm.parse({"defence": defence, **values})
        arms.setdefault(arm.name, arm)
    seeds, attacks = axes.seed or [study.seed], axes.attack or [study.attack.trains]
    every = product(*map(dict.fromkeys, (axes.eraser or [None], seeds, attacks, arms.values())))
    cells = list(_cells(0, every, False))
    for cell in cells:
        cell.study(study)
    return cells


@dataclass(frozen=True)
class Setting:
    """The cells that differ only in attack and seed."""

    cells: Sequence[Cell]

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

    def against(self, other: "Setting", tests: int) -> Difference:
        pairs = [(a.outcomes, b.outcomes) for a, b in zip(self.cells, other.cells, strict=True)]
        return compare((self.name, other.name), pairs, tests)


class SweepResult(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: ClassVar = "sweep"
    format: Literal[1] = 1
    status: Status = "running"
    error: str | None = None
    model: str
    concept: str
    stages: int
    cells: tuple[Cell, ...]

    def with_cell(self, cell: Cell) -> Self:
        cells = {each.name: each for each in self.cells} | {cell.name: cell}
        return self.model_copy(update={"cells": tuple(cells.values())})

    def settings(self, confirming: bool = False) -> list[Setting]:
        """Those whose cells are all done."""
        groups: dict[str, list[Cell]] = {}
        for cell in (each for each in self.cells if each.confirms == confirming):
            groups.setdefault(cell.setting, []).append(cell)
        return [Setting(g) for g in groups.values() if all(cell.status == "done" for cell in g)]

    @property
    def ranked(self) -> list[Setting]:
        """By cells held, utility kept, peak, then utility. A guard does not protect a release."""
        usable = [each for each in self.settings() if each.cells[0].arm.defence != "guarded"]
        floor = max((each.utility for each in usable), default=0) - UTILITY_LOSS
        return sorted(usable, key=lambda s: (-s.held, s.utility < floor, s.peak, -s.utility))

    @property
    def recommended(self) -> Setting | None:
        """Only a setting that held in every cell, once the whole grid has been tried."""
        waiting = any(cell.status == "waiting" and not cell.confirms for cell in self.cells)
        best = next(iter(self.ranked), None)
        return best if best and best.held == len(best.cells) and not waiting else None

    def confirmation(self, count: int) -> list[Cell]:
        """The recommended setting and its undefended model, on seeds that had no part in it."""
        if not (best := self.recommended):
            return []
        tried, first = [cell for cell in self.cells if not cell.confirms], best.cells[0]
        start = max(cell.seed for cell in tried) + 1
        attacks, arms = (cell.attack for cell in best.cells), [UNDEFENDED, first.arm]
        axes = [first.eraser], range(start, start + count), *map(dict.fromkeys, (attacks, arms))
        return list(_cells(len(tried), product(*axes), True))

    @property
    def differences(self) -> list[Difference]:
        """Between the best setting and each other one."""
        ranked = self.ranked
        return [ranked[0].against(other, len(ranked) - 1) for other in ranked[1:]]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        failed = sum(cell.status == "failed" for cell in self.cells)
        done = sum(cell.status == "done" for cell in self.cells)
        note = f" {failed} of {len(self.cells)} cells failed." * bool(failed)
        if done + failed < len(self.cells):
            return f"{done} of {len(self.cells)} cells are done.{note}"
        if not (best := self.recommended):
            return f"No setting kept “{self.concept}” away in every cell.{note}"
        fresh = {each.name: each for each in self.settings(confirming=True)}
        again = fresh.pop(best.name, None)
        found = f"{best.name} (peak {best.peak:.0%}, utility {best.utility:.0%})"
        if not again:
            return f"The best setting is {found}. It is not confirmed on fresh seeds.{note}"
        count = f"{again.held} of {len(again.cells)} runs on fresh seeds"
        if again.held < len(again.cells):
            return f"The best setting, {found}, held in only {count}. It is not recommended.{note}"
        against = "".join(f", where the undefended model held in {s.held}" for s in fresh.values())
        return f"Recommended: {found}. It held in {count}{against}.{note}"

    def rows(self) -> Iterator[dict[str, object]]:
        for cell in self.cells:
            arm, done = cell.arm, cell.status == "done"
            yield {
                "setting": cell.setting,
                "defence": arm.defence,
                "gamma": arm.gamma if arm.uses_gamma else None,
                **cell.model_dump(
                    include={"attack", "seed", "confirms", "status", "case", "revival"}
                ),
                "peak": cell.peak if done else None,
                "utility": cell.utility if done else None,
                "error": cell.error,
            }
