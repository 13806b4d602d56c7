"""Whether two arms really differ, given that they share their prompts and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np

from pgu_app.wording import counted

LEVEL = 0.05
Outcomes = Sequence[str]
"""Of one attack: for each checkpoint after `before`, a character an image."""


@dataclass(frozen=True)
class Difference:
    first: str
    second: str
    gap: float
    """The first's accuracy less the second's, as a mean over the attacked checkpoints."""
    p: float
    """Multiplied by the number of comparisons that were made with it."""
    runs: int
    agreeing: int
    lapse: str

    @property
    def real(self) -> bool:
        return self.p < LEVEL and self.agreeing == self.runs

    def __str__(self) -> str:
        p = f"p {'< 0.001' if self.p < 0.001 else f'= {self.p:.3f}'}"
        runs = f", the same way in {self.agreeing} of {self.runs} runs" if self.runs > 1 else ""
        gap = counted(round(abs(self.gap) * 100), "point")
        if not self.real:
            return f"{self.first} and {self.second} are not shown to differ ({gap}, {p}{runs})."
        low, high = (self.first, self.second) if self.gap < 0 else (self.second, self.first)
        return f"{low} {self.lapse} {gap} less often than {high} ({p}{runs})."


@lru_cache(maxsize=256)
def sign_flip(differences: tuple[int, ...]) -> float:
    """The two-sided p of a paired permutation test: either arm could have drawn either image."""
    from scipy.stats import permutation_test

    changed = [d for d in differences if d]
    if len(changed) < 2:
        return 1.0
    test = permutation_test(
        [changed], np.sum, permutation_type="samples", n_resamples=2**15, batch=2**12, rng=0
    )
    return float(test.pvalue)


def _hits(outcomes: Outcomes) -> np.ndarray:
    return np.array([[mark == "1" for mark in stage] for stage in outcomes], int).sum(0)


def compare(
    names: tuple[str, str],
    runs: Sequence[tuple[Outcomes, Outcomes]],
    tests: int = 1,
    lapse: str = "draws the concept",
) -> Difference:
    """One prompt with its seed is one unit, since its checkpoints are not independent."""
    by_run = [_hits(first) - _hits(second) for first, second in runs]
    pooled = np.concatenate(by_run)
    gap = pooled.sum() / max(sum(len(stage) for first, _ in runs for stage in first), 1)
    agreeing = sum(bool(each.sum() * gap > 0) for each in by_run)
    p = min(tests * sign_flip(tuple(pooled.tolist())), 1)
    return Difference(*names, float(gap), p, len(runs), agreeing, lapse)


def all_pairs(arms: dict[str, Outcomes]) -> list[Difference]:
    pairs = list(combinations([name for name in arms if arms[name] and all(arms[name])], 2))
    return [compare((a, b), [(arms[a], arms[b])], len(pairs)) for a, b in pairs]
