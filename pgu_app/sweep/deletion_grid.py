"""A sweep of a deletion: method, J, ε, c, learning rate and seed."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import product
from operator import attrgetter
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from pgu_app.config.deletion_registry import BASELINE, DELETION_METHODS, DeletionMethod
from pgu_app.config.deletion_settings import Deletion
from pgu_app.files import slug
from pgu_app.sequence.result import DeletionResult
from pgu_app.sweep.cells import Cell, Grid, Setting

DAMAGE = 0.15
"""A ruined model recovers nothing, so one that loses more than this of the retained fails."""
AXES = {"j": "lasting.steps", "epsilon": "lasting.epsilon", "c": "siss.c", "lr": "training.lr"}
"""The setting that each one changes."""
Values = dict[str, int | float]


def _title(method: str, values: Values) -> str:
    named = (
        f"ε {value * 255:g}/255" if axis == "epsilon" else f"{axis.replace('j', 'J')} {value:g}"
        for axis, value in values.items()
    )
    return ", ".join([DELETION_METHODS.entry(method).title, *named])


class MethodCell(Cell):
    """One method's pass through all the targets. `utility` is the share of the retained kept."""

    method: str
    values: Values
    """Of the swept axes that the method reads."""
    targets_hash: str = Field(default="", alias="ledger")
    memorised: int = 0
    forgotten: int = 0
    final: int = 0
    transient: int = 0
    damaged: bool = False
    target: int = 0
    """The memorised one whose similarity is highest at the end."""
    quality: float | None = None
    seconds: float = 0

    @property
    def setting(self) -> str:
        return _title(self.method, self.values)

    @property
    def condition(self) -> str:
        return f"seed {self.seed}"

    @property
    def entry(self) -> DeletionMethod:
        return DELETION_METHODS.entry(self.method)

    @property
    def finding(self) -> str:
        if not self.memorised:
            return "none memorised"
        lapsed = self.memorised - self.forgotten + self.final + self.transient
        return "holds" if self.holds else f"{lapsed} of {self.memorised}" if lapsed else "damaged"

    @property
    def worst(self) -> int:
        return self.target

    def narrowed(self, swept: Deletion) -> Deletion:
        values = {AXES[axis]: value for axis, value in self.values.items()}
        own = {"seed": self.seed, "methods": [self.method], "sweep": {}}
        return swept.with_values({**values, **own})

    def found(self, result: DeletionResult) -> dict[str, Any]:
        (method,) = result.methods
        own = [i for i in range(len(result.targets)) if result.fate(method, i) != "never memorised"]
        # The paired test needs the same targets in every cell.
        fates = (result.fate(method, index) for index in range(len(result.targets)))
        lapses = "".join("0" if fate in ("gone", "never memorised") else "1" for fate in fates)
        retained = method.retained or 0
        damaged = round((result.retained or 0) - retained, 6) > DAMAGE
        targets = repr([(target.digest, target.caption) for target in result.targets])
        return {
            **method.model_dump(include={"forgotten", "final", "transient", "seconds"}),
            "targets_hash": sha256(targets.encode()).hexdigest()[:20],
            "memorised": len(own),
            "damaged": damaged,
            "holds": bool(own) and "1" not in lapses and not damaged,
            "peak": lapses.count("1") / max(len(own), 1),
            "utility": retained,
            "outcomes": (lapses,),
            "target": max(own, key=lambda index: method.similarity[index][-1], default=0),
            "quality": method.quality.get(method.stages),
        }


def _cells(
    start: int, seeds: Iterable[int], settings: Iterable[tuple[str, Values]], confirms: bool
) -> Iterator[MethodCell]:
    distinct = {_title(*each): each for each in settings}
    for number, (seed, title) in enumerate(product(dict.fromkeys(seeds), distinct), start + 1):
        name, (method, values) = f"{number}-" + slug(f"seed {seed} {title}"), distinct[title]
        yield MethodCell(name=name, method=method, values=values, seed=seed, confirms=confirms)


class DeletionSweep(Grid[MethodCell]):
    words: ClassVar = {
        "peak": "lapsed",
        "utility": "retained",
        "baseline": BASELINE.title,
        "lapse": "lets a target lapse",
        "map": "Targets that lapsed: not forgotten, or back",
        "x": "Retained at the end",
        "y": "Targets that stayed deleted",
    }
    kind: Literal["deletion sweep"] = "deletion sweep"
    baseline: Values
    """SISS at the preset's own values is always there, to compare against."""

    @classmethod
    def planned(cls, deletion: Deletion) -> Self:
        """A method is repeated only along the axes that it reads."""

        def swept(method: str) -> dict[str, tuple[float, ...]]:
            axes = DELETION_METHODS[method].axes
            return {axis: given for axis in axes if (given := getattr(deletion.sweep, axis))}

        baseline = {axis: attrgetter(AXES[axis])(deletion) for axis in swept(BASELINE.name)}
        settings: list[tuple[str, Values]] = [(BASELINE.name, baseline)]
        for method in deletion.methods:
            axes = swept(method)
            settings += [(method, dict(zip(axes, v, strict=True))) for v in product(*axes.values())]
        cells = _cells(0, deletion.sweep.seed or [deletion.seed], settings, False)
        return cls(model=deletion.label, baseline=baseline, cells=tuple(cells))

    @property
    def aim(self) -> str:
        return "all the targets"

    def with_cells(self, new: Sequence[MethodCell]) -> Self:
        first = next(
            (each.targets_hash for each in (*self.cells, *new) if each.status == "done"), ""
        )
        changed = "The targets have changed since this sweep began. Start a new one."
        return super().with_cells(
            [
                c.failed(changed) if c.status == "done" and c.targets_hash != first else c
                for c in new
            ]
        )

    def fresh(self, best: Setting[MethodCell], seeds: range, start: int) -> list[MethodCell]:
        first = best.cells[0]
        return list(
            _cells(
                start, seeds, [(BASELINE.name, self.baseline), (first.method, first.values)], True
            )
        )

    def shade(self, cell: MethodCell) -> float | None:
        return 1 if cell.holds else 0.9 * (1 - cell.peak) if cell.peak else None

    def rows(self) -> Iterator[dict[str, object]]:
        for cell in self.cells:
            counts = "memorised", "forgotten", "final", "transient", "holds", "quality", "seconds"
            found = {name: getattr(cell, name) for name in counts} | {"retained": cell.utility}
            yield {
                "setting": cell.setting,
                **{axis: cell.values.get(axis) for axis in AXES},
                **cell.model_dump(include={"method", "seed", "confirms", "status"}),
                **(found if cell.status == "done" else dict.fromkeys(found)),
                "error": cell.error,
            }
