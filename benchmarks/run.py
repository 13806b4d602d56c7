"""`python benchmarks/run.py` times us beside plain baselines. docs/results/speed.md explains it."""

import json
import os
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer


class Case(StrEnum):
    CGS = "cgs"
    HARDEN = "harden"
    ATTACK = "attack"
    CGS_TRAINED = "cgs-trained"
    DEMO = "demo"


def measure(
    cases: list[Case], full: bool, memory: str, stages: int, scratch: Path
) -> Iterator[tuple[str, dict[str, Any]]]:
    from benchmarks import speed
    from benchmarks.pipelines import save_pipeline

    if {Case.CGS, Case.HARDEN, Case.ATTACK} & set(cases):
        folder = save_pipeline(scratch / "base", full)
        if {Case.CGS, Case.HARDEN} & set(cases):
            yield from speed.hardening(
                speed.study_of(folder, {"memory": memory}), Case.HARDEN in cases
            )
        if Case.ATTACK in cases:
            yield Case.ATTACK, speed.random_attack(folder, full)
    if Case.CGS_TRAINED in cases:
        yield Case.CGS_TRAINED, speed.trained_spectrum()
    if Case.DEMO in cases:
        yield Case.DEMO, speed.demo_attack(stages)


def main(
    case: Annotated[list[Case] | None, typer.Option(help="Default: all but demo.")] = None,
    full: Annotated[
        bool, typer.Option(help="The whole architecture at 512 px, for a GPU.")
    ] = False,
    low: Annotated[bool, typer.Option(help="Harden in the low-memory mode.")] = False,
    stages: Annotated[int, typer.Option(min=1, max=10, help="Of the demo case.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Time each case and its baseline, with each one's peak memory."""
    rows, cases = {}, case or list(Case)[:-1]
    with TemporaryDirectory(prefix="pgu-") as scratch:
        os.environ["PGU_CACHE"] = f"{scratch}/cache"
        for name, row in measure(cases, full, "low" if low else "auto", stages, Path(scratch)):
            rows[name] = row
            line = ", ".join(f"{key} {value}" for key, value in row.items())
            print(f"{name}: {line}", file=sys.stderr if as_json else sys.stdout, flush=True)
    if as_json:
        print(json.dumps(rows))


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    typer.run(main)
