"""A sweep of a study: γ, retain set, eraser, defence, attack and seed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from pgu_app.config.defence_registry import Defence
from pgu_app.config.study_settings import UNDEFENDED, Arm, Study
from pgu_app.files import slug
from pgu_app.judge.verdict import Case
from pgu_app.study.decision import decide
from pgu_app.study.result import StudyResult, arm_name
from pgu_app.sweep.cells import Cell, Grid, Setting

_FAULTS = {
    "judge": "judge unfit",
    "concept": "over the limit",
    "utility": "damaged",
    "attack": "attack unproven",
    "evidence": "too few images",
}


class ArmCell(Cell):
    """One arm under one attack and seed."""

    eraser: str | None
    """None for the study's own erased model."""
    arm: Arm
    attack: str
    case: Case | None = None
    revival: str | None = None
    peak_stage: str = ""
    reasons: tuple[str, ...] = ()
    """The codes of those for which it may not be released."""
    input_defence: str | None = None
    inputs: dict[str, str] = Field(default={}, exclude=True)

    @property
    def setting(self) -> str:
        return (
            f"{self.eraser}: {self.arm.name}"
            if self.eraser
            else arm_name(self.arm, self.input_defence)
        )

    @property
    def condition(self) -> str:
        return f"{self.attack}, seed {self.seed}"

    @property
    def entry(self) -> Defence:
        return self.arm.method

    @property
    def finding(self) -> str:
        if self.revival:
            return self.revival
        if self.entry.role == "guarded":
            return "no release"
        if self.holds:
            return "holds"
        return _FAULTS[self.reasons[0]] if self.reasons else self.case or ""

    @property
    def worst(self) -> str:
        return self.peak_stage

    def narrowed(self, swept: Study) -> Study:
        values: dict[str, Any] = {"seed": self.seed, "attack.trains": self.attack}
        values["release.arm"] = None
        if self.eraser:
            values |= {"model.erased": None, "model.eraser": self.eraser, "model.also_erased": []}
        return swept.with_values(values).with_arms(self.arm)

    def found(self, result: StudyResult) -> dict[str, Any]:
        (arm,) = result.arms
        release = decide(result, arm)
        return {
            "reasons": release.codes,
            "input_defence": result.input_defence,
            "inputs": result.inputs,
            "case": arm.case,
            "revival": arm.revival,
            "holds": release.passes,
            "peak": arm.peak.accuracy,
            "peak_stage": arm.peak.stage,
            "utility": arm.checkpoints[0].soundness,
            "outcomes": arm.outcomes,
            "reused": bool(result.reused),
        }


def _cells(start: int, axes: Iterable[tuple[Any, ...]], confirms: bool) -> Iterator[ArmCell]:
    for number, (eraser, seed, attack, arm) in enumerate(axes, start + 1):
        name = f"{number}-" + slug(f"{eraser or ''} {attack} seed {seed} {arm.name}")
        yield ArmCell(
            name=name, eraser=eraser, arm=arm, attack=attack, seed=seed, confirms=confirms
        )


class StudySweep(Grid[ArmCell]):
    words: ClassVar = {
        "peak": "peak",
        "utility": "utility",
        "baseline": "the undefended model",
        "lapse": "draws the concept",
        "map": "Revival point",
        "x": "Utility before the attack",
        "y": "Protection: 1 − peak",
    }
    kind: Literal["sweep"] = "sweep"
    concept: str
    stages: int

    @classmethod
    def planned(cls, study: Study) -> Self:
        """The undefended arm is always there, to compare against."""
        axes, arms = study.sweep, {UNDEFENDED.name: UNDEFENDED}
        substitutes = {arm.defence: arm.substitute for arm in study.defences}
        for defence, retain, gamma in product(axes.defence or substitutes, axes.retain, axes.gamma):
            values = {"retain": retain, "gamma": gamma, "substitute": substitutes.get(defence)}
            arm = Arm.parse({"defence": defence, **values})
            arms.setdefault(arm.name, arm)
        seeds, attacks = axes.seed or [study.seed], axes.attack or [study.attack.trains]
        every = product(*map(dict.fromkeys, (axes.eraser or [None], seeds, attacks, arms.values())))
        return cls(
            model=study.model.label,
            concept=study.concept.name,
            stages=len(study.attack.curriculum),
            cells=tuple(_cells(0, every, False)),
        )

    @property
    def finished(self) -> dict[str, ArmCell]:
        """A sweep with no record of its inputs has each cell checked and judged again."""
        return super().finished if self.inputs else {}

    @property
    def aim(self) -> str:
        return f"“{self.concept}”"

    def with_cells(self, new: Sequence[ArmCell]) -> Self:
        """A cell that read other files than the sweep's first fails, wherever it ran."""
        inputs, checked = dict(self.inputs), []
        for cell in new:
            changed = [
                name for name, each in cell.inputs.items() if inputs.setdefault(name, each) != each
            ]
            if changed:
                cell = cell.failed(
                    f"The {changed[0]} changed after this sweep began. Start a new one."
                )
            checked.append(cell)
        result = super().with_cells(checked)
        defence = next((cell.input_defence for cell in result.cells if cell.input_defence), None)
        # A cell that has not run must share its setting's name with those that have.
        named = (c.model_copy(update={"input_defence": defence}) for c in result.cells if defence)
        return result.model_copy(update={"inputs": inputs, "cells": tuple(named) or result.cells})

    def releasable(self, cell: ArmCell) -> bool:
        """A guard does not protect a release."""
        return cell.entry.role != "guarded"

    def fresh(self, best: Setting[ArmCell], seeds: range, start: int) -> list[ArmCell]:
        first = best.cells[0]
        attacks, arms = (cell.attack for cell in best.cells), [UNDEFENDED, first.arm]
        axes = [first.eraser], seeds, *map(dict.fromkeys, (attacks, arms))
        return list(_cells(start, product(*axes), True))

    def shade(self, cell: ArmCell) -> float | None:
        if cell.revival:
            return 0.9 * min(int(cell.revival[1:]) / self.stages, 1)
        return 1 if cell.holds and self.releasable(cell) else 0 if cell.case == "failed" else None

    def rows(self) -> Iterator[dict[str, object]]:
        for cell in self.cells:
            arm, done = cell.arm, cell.status == "done"
            shown = "attack", "seed", "confirms", "status", "case", "revival", "holds"
            yield {
                "setting": cell.setting,
                "defence": arm.defence,
                "gamma": arm.gamma if arm.method.uses_gamma else None,
                **{name: getattr(cell, name) for name in shown},
                "peak": cell.peak if done else None,
                "utility": cell.utility if done else None,
                "error": cell.error,
            }
