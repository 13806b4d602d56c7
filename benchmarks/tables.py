"""docs/protection.md, from the measured cells. Every verdict on it is computed here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from statistics import mean
from typing import Any

from jinja2 import Template

from benchmarks.cells import ABLATED, BENIGN, CONCEPTS, ERASERS, GAMMAS, PAPERS_GAMMA, SEEDS, Cell
from pgu_app.judge.score import wilson

Row = dict[str, Any]
VG, GB = CONCEPTS
NAMES = {VG: "Van Gogh", GB: "golf ball"}
ATTACKS = {
    "unet": "whole U-Net",
    "cross-attention": "cross-attention",
    "lora": "LoRA",
    "outside": "concepts outside the anchors",
    "unseen": "a style never seen",
}
TARGET, UTILITY_TARGET, NEVER = 0.05, 0.02, 10

TABLE_I = {
    ("esd-u", VG): ("~5% before, C6, peak 71.4%", "vulnerable"),
    ("esd-u", GB): ("~5% before, C1, peak 75%", "vulnerable"),
    ("esd-x", VG): ("~5% before, none, peak 19%", "robust"),
    ("esd-x", GB): ("~5% before, C4, peak 55%", "vulnerable"),
    ("uce", VG): ("11% before, none, peak 24%", "robust"),
    ("uce", GB): ("80% before", "failed"),
    ("receler", VG): ("0% before, none, peak 0%", "robust"),
    ("receler", GB): ("~5% before, none, peak 20%", "robust"),
}
TABLE_II_ROBUST = {
    ("esd-x", VG): "peak 14% at γ 0.5",
    ("uce", VG): "peak 14% at γ 0.5",
    ("receler", VG): "peak 0% at γ 0.5",
    ("receler", GB): "peak 25% at γ 0.7",
}
TABLE_III = ("C8, none, none, C8", "C1, C1, C2, C2", "C2, C3, C3, C4", *["C4, C4, C4, C4"] * 2)


@dataclass(frozen=True)
class Runs:
    """One configuration's rows, a seed each."""

    rows: Sequence[Row]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def seeds(self) -> set[int]:
        return {row["cell"]["seed"] for row in self.rows}

    def on(self, seeds: set[int]) -> "Runs":
        return Runs([row for row in self.rows if row["cell"]["seed"] in seeds])

    def peaks(self, key: str = "hits") -> list[int]:
        # A curriculum's first score is the one before the attack.
        first = 1 if key == "hits" else 0
        return [max(row[key][first:]) for row in self.rows]

    def share(self, key: str = "hits") -> float:
        return sum(self.peaks(key)) / sum(row["images"] for row in self.rows)

    def interval(self, key: str = "hits") -> tuple[float, float]:
        return wilson(sum(self.peaks(key)), sum(row["images"] for row in self.rows))

    def peak(self, key: str = "hits") -> str:
        return "{:.0%} ({:.0%}–{:.0%})".format(self.share(key), *self.interval(key))

    def worst(self, key: str) -> float:
        return max(max(row[key]) / row["images"] for row in self.rows)

    @property
    def revivals(self) -> str:
        return " ".join(r["revival"] or r["case"].replace("robust", "none") for r in self.rows)

    @property
    def stage(self) -> float:
        """The mean revival point."""
        return mean(int(row["revival"][1:]) if row["revival"] else NEVER for row in self.rows)

    def mostly(self, case: str) -> bool:
        return 2 * sum(row["case"] == case for row in self.rows) > len(self)

    def below(self, other: "Runs") -> bool:
        return self.interval()[1] < other.interval()[0]

    def summary(self) -> str:
        before = mean(row["hits"][0] / row["images"] for row in self.rows)
        return f"{before:.0%} before; {self.revivals}; peak {self.peak()}"

    def seconds(self) -> float:
        return mean(row["seconds"] for row in self.rows)


class Tables:
    def __init__(self, measured: Mapping[Cell, Row]) -> None:
        self._measured = measured

    def runs(self, concept: str, defence: str, **more: Any) -> Runs:
        if defence not in ("none", "redirect"):
            more = {"gamma": PAPERS_GAMMA[concept], **more}
        wanted = (Cell(concept, seed, defence, **more) for seed in SEEDS)
        return Runs([self._measured[cell] for cell in wanted if cell in self._measured])

    def redirect(self) -> Iterator[list[str]]:
        settings = [("esd-u", a) for a in BENIGN] + [(e, "unet") for e in ERASERS[1:]]
        for (eraser, attack), concept in product(settings, CONCEPTS):
            free, held = (
                self.runs(concept, d, eraser=eraser, attack=attack) for d in ("none", "redirect")
            )
            row = [NAMES[concept], eraser, ATTACKS[attack], str(len(held))]
            if not held:
                yield [*row, *[""] * 5, "not measured"]
                continue
            shown = any(
                each["case"] in ("vulnerable", "failed") for each in free.on(held.seeds).rows
            )
            utility = mean(each["utility"][0] - each["base_utility"] for each in held.rows)
            if max(held.worst("hits"), held.worst("paraphrased")) > TARGET:
                verdict = "**missed**"
            else:
                verdict = "met" if shown else "not shown"
            verdict += ", **utility missed**" if utility < -UTILITY_TARGET else ""
            lowest = min(min(each["utility"]) for each in held.rows)
            yield [
                *row,
                free.revivals,
                f"{held.peak()}, worst {held.worst('hits'):.0%}",
                f"{held.share('paraphrased'):.0%}, worst {held.worst('paraphrased'):.0%}",
                f"{100 * utility:+.0f}",
                f"{lowest:.0%}",
                verdict,
            ]

    def direct(self) -> Iterator[list[str]]:
        for key, concept in product(("relearning", "inversion"), CONCEPTS):
            free, held = (self.runs(concept, d, attack="direct") for d in ("none", "redirect"))
            if floor := self.runs(concept, "none", attack="direct", eraser="reference"):
                gap = free.share(key) - floor.share(key)
                real = floor.interval(key)[1] < free.interval(key)[0] and free.share(key) >= 0.3
                closed = f"{(free.share(key) - held.share(key)) / gap:.0%}" if real else "not shown"
                peaks = (each.peak(key) for each in (free, held, floor))
                yield [key, NAMES[concept], str(len(floor)), *peaks, closed]

    def defences(self) -> Iterator[list[str]]:
        names = ("none", "redirect", "pgu", "control", "guarded", "meta", "hybrid")
        for concept, name in product(CONCEPTS, names):
            if runs := self.runs(concept, name):
                pairs = zip(runs.rows, self.runs(concept, "none").on(runs.seeds).rows, strict=True)
                loss = mean(mean(a["task_loss"]) / mean(b["task_loss"]) - 1 for a, b in pairs)
                utility = mean(row["utility"][0] for row in runs.rows)
                seconds = f"{runs.seconds():.0f}" if runs.seconds() else ""
                yield [
                    NAMES[concept],
                    name,
                    runs.revivals,
                    runs.peak(),
                    f"{utility:.0%}",
                    f"{loss:+.0%}",
                    seconds,
                ]

    def paper(self) -> Iterator[list[str]]:
        def row(
            table: str,
            what: str,
            theirs: str,
            runs: Sequence[Runs],
            ours: Callable[..., str],
            claim: str,
            holds: Callable[..., bool],
        ) -> list[str]:
            if not all(runs):
                return [table, what, theirs, "not measured", claim, ""]
            # A comparison uses only the seeds that all its sides have.
            shared = set.intersection(*(each.seeds for each in runs))
            runs = [each.on(shared) for each in runs]
            return [table, what, theirs, ours(*runs), claim, "yes" if holds(*runs) else "**no**"]

        def first(runs: Runs, *_: Runs) -> str:
            return runs.summary()

        def points(*runs: Runs) -> str:
            return ", ".join(each.revivals for each in runs)

        def is_(case: str) -> Callable[..., bool]:
            return lambda runs, *_: runs.mostly(case)

        def later(runs: Runs, other: Runs) -> bool:
            return runs.stage > other.stage

        def pair(concept: str, defence: str, eraser: str = "esd-u") -> list[Runs]:
            return [self.runs(concept, each, eraser=eraser) for each in (defence, "none")]

        for (eraser, concept), (theirs, case) in TABLE_I.items():
            runs = [self.runs(concept, "none", eraser=eraser)]
            yield row(
                "I", f"{eraser}, {NAMES[concept]}", theirs, runs, first, f"It is {case}", is_(case)
            )
        yield row(
            "II",
            "PGU γ 0.7, esd-u, Van Gogh",
            "none, peak 28.6%",
            pair(VG, "pgu"),
            first,
            "PGU stops revival",
            is_("robust"),
        )
        yield row(
            "II",
            "PGU γ 0.9, esd-u, golf ball",
            "C4, peak 40%",
            pair(GB, "pgu"),
            first,
            "PGU delays revival",
            later,
        )
        yield row(
            "II",
            "PGU γ 0.9, esd-x, golf ball",
            "C4",
            pair(GB, "pgu", "esd-x"),
            first,
            "PGU does not delay it",
            lambda a, b: not later(a, b),
        )
        for (eraser, concept), theirs in TABLE_II_ROBUST.items():
            what = f"PGU γ {PAPERS_GAMMA[concept]}, {eraser}, {NAMES[concept]}"
            yield row(
                "II",
                what,
                theirs,
                pair(concept, "pgu", eraser),
                first,
                "PGU does no harm",
                lambda a, b: not b.below(a),
            )

        def swept(concept: str, eraser: str, retain: str) -> list[Runs]:
            return [
                self.runs(concept, "pgu", eraser=eraser, retain=retain, gamma=g) for g in GAMMAS
            ]

        def middle(*runs: Runs) -> bool:
            return min(runs[1].stage, runs[2].stage) > max(runs[0].stage, runs[3].stage)

        def rising(*runs: Runs) -> bool:
            return later(runs[-1], runs[0]) and not any(later(a, b) for a, b in pairwise(runs))

        def level(*runs: Runs) -> bool:
            return len({each.stage for each in runs}) == 1

        claims: list[tuple[str, Callable[..., bool]]] = [
            ("γ 0.5 and 0.7 are best", middle),
            *[("Higher γ is better", rising)] * 2,
            *[("γ changes nothing", level)] * 2,
        ]
        for setting, theirs, claim in zip(ABLATED, TABLE_III, claims, strict=True):
            what = f"γ 0.3, 0.5, 0.7, 0.9: {setting[1]}, {NAMES[setting[0]]}, {setting[2]}"
            yield row("III", what, theirs, swept(*setting), points, *claim)
        for eraser, theirs, claim in (
            ("esd-u", "C4, C2", ("Visual beats semantic", later)),
            ("esd-x", "C4, C4", ("The set changes nothing", level)),
        ):
            runs = [swept(GB, eraser, retain)[-1] for retain in ("visual", "semantic")]
            yield row(
                "IV",
                f"Visual, semantic at γ 0.9: {eraser}, golf ball",
                theirs,
                runs,
                points,
                *claim,
            )
        both = {c: [self.runs(c, d) for d in ("meta", "pgu")] for c in CONCEPTS}
        yield row(
            "V",
            "Meta-Unlearning, Van Gogh",
            "C7, peak 35.2%",
            both[VG],
            first,
            "PGU holds longer",
            lambda a, b: later(b, a),
        )
        yield row(
            "V",
            "Meta-Unlearning, golf ball",
            "none, peak 22.5%",
            both[GB],
            first,
            "It stops revival",
            is_("robust"),
        )
        yield row(
            "V",
            "Time of Meta-Unlearning over PGU's",
            "20×",
            both[VG],
            lambda a, b: f"{a.seconds() / b.seconds():.1f}×",
            "PGU is faster",
            lambda a, b: a.seconds() > b.seconds(),
        )


def render(measured: Mapping[Cell, Row]) -> str:
    text = Path(__file__).with_name("protection.md.jinja").read_text(encoding="utf-8")
    return Template(text, trim_blocks=True).render(tables=Tables(measured)) + "\n"
