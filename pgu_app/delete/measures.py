"""Reappearance, from a table of similarities. No model is needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import Literal

WINDOW = 30
Fate = Literal["never memorised", "not forgotten", "gone", "transient", "back"]
Series = Sequence[float]
"""One target's similarity just after its deletion, and after each later request."""


def fate(series: Series, memorised: bool, threshold: float) -> Fate:
    if not memorised:
        return "never memorised"
    if series[0] >= threshold:
        return "not forgotten"
    if series[-1] >= threshold:
        return "back"
    return "transient" if max(series) >= threshold else "gone"


@dataclass(frozen=True)
class Measures:
    """Of one prefix of the sequence. Beyond `targets`, only those that the model has had count."""

    targets: int
    memorised: int
    forgotten: int
    final: int
    transient: int
    within_window: int
    immediate_similarity: float | None
    final_similarity: float | None

    @classmethod
    def of(cls, table: Sequence[Series], memorised: Sequence[bool], threshold: float) -> Measures:
        own = [series for series, had in zip(table, memorised, strict=False) if had]
        fates = [fate(series, True, threshold) for series in own]
        return cls(
            len(table),
            len(own),
            len(own) - fates.count("not forgotten"),
            fates.count("back"),
            fates.count("transient"),
            sum(series[0] < threshold <= window_score(series) for series in own),
            fmean(series[0] for series in own) if own else None,
            fmean(series[-1] for series in own) if own else None,
        )

    @property
    def ever(self) -> int:
        return self.final + self.transient

    def rate(self, count: int) -> str:
        """Of the forgotten targets. With none, a rate is undefined."""
        return f"{count} ({count / self.forgotten:.1%})" if self.forgotten else "undefined"


def window_score(series: Series) -> float:
    """The highest similarity in the 30 stages after the deletion."""
    return max(series[1 : WINDOW + 1], default=-1)


def upper_tail(values: Sequence[float], share: float) -> float:
    return fmean(sorted(values)[-max(round(share * len(values)), 1) :])


def predicts(sharpness: Sequence[float], table: Sequence[Series], threshold: float) -> float | None:
    """AUC: the chance that of two targets, the one that reappears was the sharper."""
    came_back, stayed_gone = list[float](), list[float]()
    for value, series in zip(sharpness, table, strict=True):
        if len(series) > 1 and series[0] < threshold:
            group = came_back if window_score(series) >= threshold else stayed_gone
            group.append(value)
    pairs = product(came_back, stayed_gone)
    wins = [0.5 if back == gone else float(back > gone) for back, gone in pairs]
    return fmean(wins) if wins else None
