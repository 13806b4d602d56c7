"""`python -m benchmarks.protection` measures the missing cells and writes docs/protection.md.

Each cell is added to protection.jsonl as it ends, so the command can be stopped and run again.
Delete that file after changing a method or a demo preset.
"""

import json
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from benchmarks.cells import SEEDS, Cell, cells, measure
from benchmarks.tables import render

PAGE = Path(__file__).parents[1] / "docs" / "protection.md"
RESULTS = Path(__file__).with_suffix(".jsonl")


def measured() -> dict[Cell, dict[str, Any]]:
    lines = RESULTS.read_bytes().splitlines() if RESULTS.exists() else []
    return {Cell(**row["cell"]): row for row in map(json.loads, lines)}


def _work(group: list[Cell]) -> None:
    torch.set_num_threads(1)
    for row in measure(group):
        with RESULTS.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        print(*row["cell"].values(), row.get("case", ""), flush=True)


def main(
    workers: Annotated[int, typer.Option(help="One core each. 0 only writes the page.")] = (
        os.cpu_count() or 1
    ),
) -> None:
    """The two main groups of every seed come first, and then the rest, seed by seed."""
    groups = [(i > 1, seed, i, group) for seed in SEEDS for i, group in enumerate(cells(seed))]
    taken, missing = set(measured()), []
    for *_, group in sorted(groups):
        if new := [cell for cell in group if cell not in taken]:
            missing.append(new)
            taken.update(new)
    if workers:
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            list(pool.map(_work, missing))
    PAGE.write_text(render(measured()), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
