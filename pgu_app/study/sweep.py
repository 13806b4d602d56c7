"""Running a sweep of a study or a deletion, in this process or on a Dask cluster."""

from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

from pgu_app.deletion import Deletion
from pgu_app.events import Monitor, Progress
from pgu_app.settings import Study
from pgu_app.study.cell_runs import attack_cells, delete_cells
from pgu_app.study.cells import Cell, Grid
from pgu_app.study.cluster import on_cluster
from pgu_app.study.kinds import plan_sweep
from pgu_app.study.report import write_report
from pgu_app.study.requests import require_images
from pgu_app.study.store import RunFolder, ending, require_own


def run_sweep(
    settings: Study | Deletion,
    out: Path,
    monitor: Monitor | None = None,
    publish: Callable[[Grid[Any]], None] = lambda result: None,
    scheduler: str | None = None,
) -> Grid[Any]:
    """Run the grid of `settings.sweep`, then confirm its best setting on fresh seeds.

    A folder that holds this sweep keeps the cells that are done. Failed ones are tried again.
    """
    folder, outer, lock = RunFolder(out), monitor or Monitor(), Lock()
    result = plan_sweep(settings)
    require_own(folder, settings, "cells")
    if isinstance(settings, Deletion) and not scheduler:
        require_images(settings)

    def record(new: Grid[Any]) -> None:
        nonlocal result
        folder.write_result(result := new)
        publish(result)

    def ended(cell: Cell) -> None:
        with lock:
            record(result.with_cell(cell))

    def report(now: Progress) -> None:
        done = sum(cell.status != "waiting" for cell in result.cells)
        outer.listen(Progress("Sweeping", done, len(result.cells), detail=now.task))

    def run(planned: Sequence[Cell]) -> None:
        cells = [known.get(cell.name, cell) for cell in planned]
        kept = [cell for cell in result.cells if not cell.confirms] * any(c.confirms for c in cells)
        record(result.model_copy(update={"cells": (*kept, *cells)}))
        if not (waiting := [cell for cell in cells if cell.status != "done"]):
            return
        work = waiting, out / "cells", ended, Monitor(report, outer.stop)
        if scheduler:
            on_cluster(scheduler, settings, *work)
        elif isinstance(settings, Study):
            attack_cells(settings, *work)
        else:
            delete_cells(settings, *work)

    with folder.locked():
        require_own(folder, settings, "cells")
        stored = folder.read_result(type(result)).cells if folder.result.exists() else ()
        known = {cell.name: cell for cell in stored if cell.status == "done"}
        folder.write_settings(settings)

        def end(how: dict[str, str]) -> None:
            write_report(folder, result.model_copy(update=how), settings)
            record(result.model_copy(update=how))

        with ending(end):
            run(result.cells)
            if confirming := result.confirmation(settings.sweep.confirm):
                run(confirming)
    return result
