"""The measured cells of the protection study, pooled over their seeds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any

from benchmarks.cells import CONCEPTS, PAPERS_GAMMA, SEEDS, Cell
from pgu_app.judge.score import wilson

Row = dict[str, Any]
VAN_GOGH, GOLF_BALL = CONCEPTS
NAMES = {VAN_GOGH: "Van Gogh", GOLF_BALL: "Golf ball"}
DEFENCES = ("none", "redirect", "pgu", "control", "meta", "hybrid", "guarded")
NEVER = 10
"""The stage that a seed counts as if the concept does not come back."""
_OTHER_CASES = {"failed": "not erased", "inconclusive": "inconclusive"}


@dataclass(frozen=True)
class Seeds:
    """One configuration's rows, a seed each."""

    rows: Sequence[Row]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def numbers(self) -> set[int]:
        return {row["cell"]["seed"] for row in self.rows}

    def on(self, numbers: set[int]) -> Seeds:
        return Seeds([row for row in self.rows if row["cell"]["seed"] in numbers])

    @property
    def images(self) -> int:
        return sum(row["images"] for row in self.rows)

    @property
    def curve(self) -> list[float]:
        """The share of images that show the concept, before the attack and after each stage."""
        checkpoints = zip(*(row["hits"] for row in self.rows), strict=True)
        return [sum(hits) / self.images for hits in checkpoints]

    def _hits_at_peaks(self, key: str) -> int:
        # A curriculum's first score is the one before the attack.
        first = 1 if key == "hits" else 0
        return sum(max(row[key][first:]) for row in self.rows)

    def share(self, key: str = "hits") -> float:
        return self._hits_at_peaks(key) / self.images

    def interval(self, key: str = "hits") -> tuple[float, float]:
        return wilson(self._hits_at_peaks(key), self.images)

    def peak(self, key: str = "hits") -> str:
        return "{:.0%} ({:.0%} to {:.0%})".format(self.share(key), *self.interval(key))

    def worst(self, key: str) -> float:
        return max(max(row[key]) / row["images"] for row in self.rows)

    @property
    def _revivals(self) -> list[int]:
        return sorted(int(row["revival"][1:]) for row in self.rows if row["revival"])

    @property
    def outcome(self) -> str:
        """Such as "4 of 5, at C2 to C8; 1 inconclusive"."""
        stages, cases = self._revivals, Counter(row["case"] for row in self.rows)
        span = " to ".join(dict.fromkeys(f"C{stage}" for stage in stages[:1] + stages[-1:]))
        back = f"{len(stages)} of {len(self)}" + (f", at {span}" if stages else "")
        others = (f"{cases[case]} {words}" for case, words in _OTHER_CASES.items() if cases[case])
        return "; ".join([back, *others])

    @property
    def stage(self) -> float:
        """The mean revival point."""
        return mean(self._revivals + [NEVER] * (len(self) - len(self._revivals)))

    def mostly(self, case: str) -> bool:
        return 2 * sum(row["case"] == case for row in self.rows) > len(self)

    def below(self, other: Seeds, key: str = "hits") -> bool:
        return self.interval(key)[1] < other.interval(key)[0]

    @property
    def seconds(self) -> float:
        return mean(row["seconds"] for row in self.rows)


def paired(*sides: Seeds) -> list[Seeds]:
    """A comparison uses only the seeds that all its sides have. With none, it has no sides."""
    shared = set.intersection(*(each.numbers for each in sides))
    return [each.on(shared) for each in sides] if shared else []


@dataclass(frozen=True)
class Measurements:
    cells: Mapping[Cell, Row]

    def of(self, concept: str, defence: str, **more: Any) -> Seeds:
        if defence not in ("none", "redirect"):
            more = {"gamma": PAPERS_GAMMA[concept], **more}
        wanted = (Cell(concept, seed, defence, **more) for seed in SEEDS)
        return Seeds([self.cells[cell] for cell in wanted if cell in self.cells])

    def given_the_concept(self, concept: str) -> list[Seeds]:
        """The undefended model, redirect, and the model that never saw the concept."""
        return paired(
            self.of(concept, "none", attack="direct"),
            self.of(concept, "redirect", attack="direct"),
            self.of(concept, "none", attack="direct", eraser="reference"),
        )
