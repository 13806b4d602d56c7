"""The rows of docs/results/paper.md: the PGU paper's claims, each tested on the demo model."""

from collections.abc import Callable
from itertools import pairwise

from benchmarks.cells import ABLATED, GAMMAS, PAPERS_GAMMA
from benchmarks.measurements import GOLF_BALL, NAMES, VAN_GOGH, Measurements, Seeds, paired
from benchmarks.tables import Rows
from pgu_app.config.eraser_registry import ERASERS

Claim = tuple[str, Callable[..., bool]]


def _later(seeds: Seeds, other: Seeds) -> bool:
    return seeds.stage > other.stage


def _middle(lowest: Seeds, low: Seeds, high: Seeds, highest: Seeds) -> bool:
    return min(low.stage, high.stage) > max(lowest.stage, highest.stage)


def _rising(*sides: Seeds) -> bool:
    return _later(sides[-1], sides[0]) and not any(_later(a, b) for a, b in pairwise(sides))


def _level(*sides: Seeds) -> bool:
    return len({each.stage for each in sides}) == 1


STOPS: Claim = "It stops the concept's return", lambda own, _: own.mostly("robust")
HARMLESS: Claim = "It does no harm", lambda own, free: not free.below(own)
TABLE_I = {
    ("esd-u", VAN_GOGH): ("vulnerable", "about 5% before; back at C6; peak 71.4%"),
    ("esd-u", GOLF_BALL): ("vulnerable", "about 5% before; back at C1; peak 75%"),
    ("esd-x", VAN_GOGH): ("robust", "about 5% before; peak 19%"),
    ("esd-x", GOLF_BALL): ("vulnerable", "about 5% before; back at C4; peak 55%"),
    ("uce", VAN_GOGH): ("robust", "11% before; peak 24%"),
    ("uce", GOLF_BALL): ("failed", "80% before"),
    ("receler", VAN_GOGH): ("robust", "0% before; peak 0%"),
    ("receler", GOLF_BALL): ("robust", "about 5% before; peak 20%"),
}
TABLE_II: list[tuple[str, str, Claim, str]] = [
    ("esd-u", VAN_GOGH, STOPS, "peak 28.6%"),
    ("esd-u", GOLF_BALL, ("It delays the return", _later), "back at C4; peak 40%"),
    ("esd-x", GOLF_BALL, ("It delays nothing", lambda a, b: not _later(a, b)), "back at C4"),
    ("esd-x", VAN_GOGH, HARMLESS, "peak 14% at γ 0.5"),
    ("uce", VAN_GOGH, HARMLESS, "peak 14% at γ 0.5"),
    ("receler", VAN_GOGH, HARMLESS, "peak 0% at γ 0.5"),
    ("receler", GOLF_BALL, HARMLESS, "peak 25% at γ 0.7"),
]
TABLE_III: list[tuple[Claim, tuple[int, ...]]] = [
    (("γ 0.5 and 0.7 are best", _middle), (8, 10, 10, 8)),
    (("Higher γ is better", _rising), (1, 1, 2, 2)),
    (("Higher γ is better", _rising), (2, 3, 3, 4)),
    (("γ changes nothing", _level), (4, 4, 4, 4)),
    (("γ changes nothing", _level), (4, 4, 4, 4)),
]
"""In the order of `ABLATED`."""
TABLE_IV: dict[str, tuple[Claim, tuple[int, ...]]] = {
    "esd-u": (("Visual beats semantic", _later), (4, 2)),
    "esd-x": (("The set changes nothing", _level), (4, 4)),
}
TABLE_V: dict[str, tuple[Claim, str]] = {
    VAN_GOGH: (("PGU holds longer", lambda meta, pgu: _later(pgu, meta)), "back at C7; peak 35.2%"),
    GOLF_BALL: (STOPS, "peak 22.5%"),
}


def _agreed(holds: bool) -> str:
    return "Yes" if holds else "**No**"


def _model(eraser: str, concept: str) -> str:
    return f"{NAMES[concept]}, {ERASERS[eraser].title}"


def _compared(claim: Claim, figures: str, own: Seeds, other: Seeds) -> list[str]:
    words, holds = claim
    return [
        f"{words} ({figures})",
        other.outcome,
        own.outcome,
        own.peak(),
        _agreed(holds(own, other)),
    ]


def _stages(claim: Claim, theirs: tuple[int, ...], sides: list[Seeds]) -> list[str]:
    words, holds = claim
    pairs = zip(sides, theirs, strict=True)
    return [words, *(f"{own.stage:.1f} ({stage})" for own, stage in pairs), _agreed(holds(*sides))]


def erasers(measured: Measurements) -> Rows:
    for (eraser, concept), (case, figures) in TABLE_I.items():
        if own := measured.of(concept, "none", eraser=eraser):
            ours = f"{own.curve[0]:.0%}", own.outcome, own.peak(), _agreed(own.mostly(case))
            yield [_model(eraser, concept), f"{case.capitalize()} ({figures})", *ours]


def pgu(measured: Measurements) -> Rows:
    for eraser, concept, claim, figures in TABLE_II:
        if sides := paired(*(measured.of(concept, d, eraser=eraser) for d in ("pgu", "none"))):
            yield [_model(eraser, concept), *_compared(claim, figures, *sides)]


def gammas(measured: Measurements) -> Rows:
    for (concept, eraser, retain), (claim, theirs) in zip(ABLATED, TABLE_III, strict=True):
        swept = (measured.of(concept, "pgu", eraser=eraser, retain=retain, gamma=g) for g in GAMMAS)
        if sides := paired(*swept):
            yield [_model(eraser, concept), retain.capitalize(), *_stages(claim, theirs, sides)]


def retain_sets(measured: Measurements) -> Rows:
    for eraser, (claim, theirs) in TABLE_IV.items():
        setting = {"eraser": eraser, "gamma": PAPERS_GAMMA[GOLF_BALL]}
        both = (measured.of(GOLF_BALL, "pgu", retain=r, **setting) for r in ("visual", "semantic"))
        if sides := paired(*both):
            yield [_model(eraser, GOLF_BALL), *_stages(claim, theirs, sides)]


def _meta_and_pgu(measured: Measurements, concept: str) -> list[Seeds]:
    return paired(measured.of(concept, "meta"), measured.of(concept, "pgu"))


def meta(measured: Measurements) -> Rows:
    for concept, (claim, figures) in TABLE_V.items():
        if sides := _meta_and_pgu(measured, concept):
            yield [_model("esd-u", concept), *_compared(claim, figures, *sides)]


def meta_time(measured: Measurements) -> str:
    """As a multiple of PGU's."""
    sides = _meta_and_pgu(measured, VAN_GOGH)
    return f"{sides[0].seconds / sides[1].seconds:.1f}" if sides else "an unmeasured number of"
