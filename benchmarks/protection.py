"""`python -m benchmarks.protection` measures the missing cells and writes their pages in docs/.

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
from jinja2 import Environment, FileSystemLoader

from benchmarks import paper, tables
from benchmarks.cells import SEEDS, Cell, cells, measure
from benchmarks.charts import write_charts
from benchmarks.measurements import NAMES, Measurements

DOCS = Path(__file__).parents[1] / "docs"
RESULTS = Path(__file__).with_suffix(".jsonl")


def measured() -> dict[Cell, dict[str, Any]]:
    lines = RESULTS.read_bytes().splitlines() if RESULTS.exists() else []
    return {Cell(**row["cell"]): row for row in map(json.loads, lines)}


def pages(found: Measurements) -> dict[Path, str]:
    loader = FileSystemLoader(Path(__file__).with_name("pages"))
    templates = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    values = {"measured": found, "names": NAMES, "tables": tables, "paper": paper}
    return {
        DOCS / "results" / name: templates.get_template(f"{name}.jinja").render(values)
        for name in ("protection.md", "paper.md")
    }


def _work(group: list[Cell]) -> None:
    torch.set_num_threads(1)
    for row in measure(group):
        with RESULTS.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        print(*row["cell"].values(), row.get("case", ""), flush=True)


def main(
    workers: Annotated[int, typer.Option(help="One core each. 0 only writes the pages.")] = (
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
    found = Measurements(measured())
    for path, text in pages(found).items():
        path.write_text(text, encoding="utf-8")
    write_charts(found, DOCS / "images")


if __name__ == "__main__":
    typer.run(main)
