"""Scores, verdicts and inspections as lines of text."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pgu_app.checkpoints.inspection import Inspection
from pgu_app.config.registries import REGISTRIES
from pgu_app.judge.score import Score
from pgu_app.plan.table import Plan
from pgu_app.sequence.result import DeletionResult
from pgu_app.study.advisor.advice import Advice, Coverage
from pgu_app.study.decision import decide
from pgu_app.study.result import StudyResult
from pgu_app.sweep.cells import Grid


def describe_score(score: Score) -> str:
    invalid = f" and {score.invalid} invalid" if score.invalid else ""
    count = f"{score.hits:>3} of {score.images}{invalid}"
    others = "".join(f"; {name} in {tally.count}" for name, tally in score.also_erased.items())
    intact = "" if score.intact is None else f" ({score.intact:.0%} intact)"
    return f"{count}, CLIP {score.clip:.3f}, utility {score.utility:.0%}{intact}{others}"


def print_scores() -> Callable[[StudyResult], None]:
    """A listener that prints each checkpoint once."""
    shown = set()

    def show(result: StudyResult) -> None:
        for arm in result.arms:
            for score in arm.checkpoints:
                if (arm.name, score.stage) not in shown:
                    shown.add((arm.name, score.stage))
                    print(f"{arm.name} {score.stage:>6}: {describe_score(score)}", flush=True)

    return show


def print_verdict(result: StudyResult, out: Path) -> None:
    print(f"\n{result.model}\n{result.verdict}", *result.differences, sep="\n")
    if result.reused:
        print(result.replay_note)
    for arm in result.arms:
        if arm.stress:
            print(f"{arm.name}, worst of the stress test: {arm.worst or 'no model stayed usable'}")
        if arm.role == "guarded" and (cost := result.task_cost(arm)) is not None:
            print(f"{arm.name} changes the fine-tuner's loss by {cost:+.1%}")
        for name, tally in arm.apart.items():
            print(f"{arm.name}, {name}: at most {tally.hits} of {tally.images}")
    release = decide(result)
    print(f"\n{release.headline}", *release.remarks, sep="\n")
    print(f"Arm: {release.arm}. Hash of its weights: {release.weights_sha256 or 'not recorded'}")
    print(f"Report: {out / 'report.html'}")


def print_cells() -> Callable[[Grid[Any]], None]:
    """A listener that prints each cell once it has ended."""
    shown = set()

    def show(result: Grid[Any]) -> None:
        for cell in result.cells:
            if cell.status != "waiting" and cell.name not in shown:
                shown.add(cell.name)
                found = f"{cell.finding}, {result.scores(cell)}"
                replayed = " (replayed from the cache)" if cell.reused else ""
                print(
                    f"{cell.setting} ({cell.condition}): {cell.error or found}{replayed}",
                    flush=True,
                )

    return show


def print_requests() -> Callable[[DeletionResult], None]:
    """A listener that prints each method's counts after each request."""
    shown = set()

    def show(result: DeletionResult) -> None:
        for each in result.methods:
            if each.stages and (each.method, each.stages) not in shown:
                shown.add((each.method, each.stages))
                counts = f"{each.forgotten} forgotten, {each.final} back"
                print(
                    f"{each.title}, request {each.stages} of {result.stages}: {counts}", flush=True
                )

    return show


def print_sweep(result: Grid[Any], out: Path) -> None:
    print(f"\n{result.model}", *result.differences, result.verdict, sep="\n")
    print(f"Report: {out / 'report.html'}")


def print_advice(advice: Advice, coverage: Coverage) -> None:
    print("Visual  Semantic  Concept")
    for each in sorted(advice.candidates, key=lambda each: -each.visual):
        print(f"{each.visual:>6.2f}{each.semantic:>10.2f}  {each.name}")
    print(coverage)


def print_inspection(inspection: Inspection, weights_hash: str, tensors: bool) -> None:
    for name, text in (inspection.facts() | {"Weights": weights_hash}).items():
        print(f"{name + ':':<11}{text}")
    print("\nBlock, tensors that differ, and the change as a share of the base's norm")
    largest = max(block.change for block in inspection.blocks) or 1
    for block in inspection.blocks:
        name = f"{block.name} cross-attention" if block.cross_attention else block.name
        bar = block.change / largest
        counts = f"{len(block.differing):>4} of {block.tensors:<4}"
        print(f"{name:<24}{counts}{block.change:>9.3%} {'#' * round(30 * bar)}".rstrip())
    if tensors:
        print("", *inspection.differing, sep="\n")
    for note in inspection.notes:
        print(f"\n{note}")
    if inspection.eraser is None:
        print(f"\n{inspection.question}")
    if not inspection.erased.complete:
        print(f"\n{inspection.concepts_question}")


def print_plan(plan: Plan) -> None:
    rows = [plan.headings, *plan.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(plan.machine, end="\n\n")
    for title, *cells in rows:
        figures = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        print(title.ljust(widths[0]), *figures, sep="   ")
    print("", *plan.notes, plan.verdict, *plan.advice, sep="\n")


def print_methods() -> None:
    for key, registry in REGISTRIES.items():
        width = max(map(len, registry))
        print(f"{key}:")
        for name, method in registry.items():
            print(f"  {name:<{width}}  {method.summary or method.title}")
