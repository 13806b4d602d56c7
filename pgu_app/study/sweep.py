"""Running a sweep's cells, in this process or on a Dask cluster."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from threading import Lock

from pgu_app.errors import Stopped, describe
from pgu_app.events import Monitor, Progress
from pgu_app.models.diffusion import Diffusion
from pgu_app.settings import Study
from pgu_app.study.cluster import on_cluster
from pgu_app.study.grid import Cell, SweepResult, grid
from pgu_app.study.lanes import side_by_side
from pgu_app.study.report import write_report
from pgu_app.study.result import Result
from pgu_app.study.runner import Run
from pgu_app.study.store import RunFolder, ending, require_own
from pgu_app.study.workbench import Workbench

Ended = Callable[[Cell, Result | BaseException], None]


def cell_folder(out: Path, cell: Cell) -> RunFolder:
    return RunFolder(out / "cells" / cell.name)


def _here(study: Study, cells: Sequence[Cell], out: Path, ended: Ended, monitor: Monitor) -> None:
    """Cells that differ only in their arm share one loaded model."""

    def attack(bench: Workbench, cell: Cell, model: Diffusion, own: Monitor) -> None:
        run = Run(bench.on(model), cell_folder(out, cell).path, lambda _: None, weights=False)
        try:
            run.attack([cell.arm], own)
        except Stopped:
            raise
        except Exception as error:
            ended(cell, error)
        else:
            ended(cell, run.result)

    def together(group: list[Cell]) -> None:
        try:
            bench = Workbench(group[0].study(study), monitor, [cell.arm for cell in group])
        except Stopped:
            raise
        except Exception as error:
            for cell in group:
                ended(cell, error)
        else:
            side_by_side(bench.model, [partial(attack, bench, cell) for cell in group], monitor)

    for _, group in groupby(cells, lambda cell: (cell.eraser, cell.condition)):
        together(list(group))


def run_sweep(
    study: Study,
    out: Path,
    monitor: Monitor | None = None,
    publish: Callable[[SweepResult], None] = lambda result: None,
    scheduler: str | None = None,
) -> SweepResult:
    """Run the grid of `study.sweep`, then confirm its best setting on fresh seeds.

    A folder that holds this sweep keeps the cells that are done. Failed ones are tried again.
    """
    folder, outer, lock = RunFolder(out), monitor or Monitor(), Lock()
    result = SweepResult(
        model=study.model.label,
        concept=study.concept.name,
        stages=len(study.attack.curriculum),
        cells=tuple(grid(study)),
    )
    require_own(folder, study, "cells")

    def record(new: SweepResult) -> None:
        nonlocal result
        folder.write_result(result := new)
        publish(result)

    def ended(cell: Cell, outcome: Result | BaseException) -> None:
        if isinstance(outcome, Result):
            cell = cell.measured(outcome)
        else:
            cell = cell.model_copy(update={"status": "failed", "error": describe(outcome)})
        with lock:
            record(result.with_cell(cell))

    def report(now: Progress) -> None:
        done = sum(cell.status != "waiting" for cell in result.cells)
        outer.listen(Progress("Sweeping", done, len(result.cells), detail=now.task))

    def run(planned: Sequence[Cell]) -> None:
        cells = [known.get(cell.name, cell) for cell in planned]
        kept = [cell for cell in result.cells if not cell.confirms] * any(c.confirms for c in cells)
        record(result.model_copy(update={"cells": (*kept, *cells)}))
        waiting, inner = (
            [cell for cell in cells if cell.status != "done"],
            Monitor(report, outer.stop),
        )
        if scheduler and waiting:
            places = {cell: cell_folder(out, cell) for cell in waiting}
            on_cluster(scheduler, study, places, ended, inner)
        else:
            _here(study, waiting, out, ended, inner)

    with folder.locked():
        require_own(folder, study, "cells")
        stored = folder.read_result(SweepResult).cells if folder.result.exists() else ()
        known = {cell.name: cell for cell in stored if cell.status == "done"}
        folder.write_settings(study)

        def end(how: dict[str, str]) -> None:
            write_report(folder, result.model_copy(update=how), study)
            record(result.model_copy(update=how))

        with ending(end):
            run(result.cells)
            if confirming := result.confirmation(study.sweep.confirm):
                run(confirming)
    return result
