"""Running a sweep of a study or a deletion, in this process or on a Dask cluster."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import RLock
from typing import Any

from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.study_settings import Study
from pgu_app.events import Monitor, Progress
from pgu_app.plan.inputs import require_inputs
from pgu_app.report.documents import write_report
from pgu_app.runs.folder import RunFolder, ending, require_own
from pgu_app.runs.run_types import plan_sweep
from pgu_app.study.identity import identify_all, require_same
from pgu_app.sweep.cell_runs import attack_cells, delete_cells
from pgu_app.sweep.cells import Cell, Grid
from pgu_app.sweep.cluster import on_cluster
from pgu_app.sweep.costs import announce_sweep

WRITES, LONGEST_WAIT = 100, 30
"""result.json has every cell, so it is written about this often in all, or after these seconds."""
Publish = Callable[[Grid[Any]], None]


class _Record:
    """The sweep's result, which takes in the cells that have ended some at a time."""

    def __init__(self, result: Grid[Any], folder: RunFolder, publish: Publish) -> None:
        self.result, self._folder, self._publish = result, folder, publish
        self._pending: list[Cell] = []
        self._lock, self._written, self._ended = RLock(), time.monotonic(), 0

    def current(self, **changes: object) -> Grid[Any]:
        return self.result.with_cells(self._pending).model_copy(update=changes)

    def write(self, **changes: object) -> None:
        with self._lock:
            self.result, self._pending = self.current(**changes), []
            self._folder.write_result(self.result)
            self._ended = sum(cell.status != "waiting" for cell in self.result.cells)
            self._written = time.monotonic()
            self._publish(self.result)

    def add(self, *cells: Cell) -> None:
        with self._lock:
            self._pending += cells
            many = len(self._pending) * WRITES >= len(self.result.cells)
            if many or (self._pending and time.monotonic() - self._written > LONGEST_WAIT):
                self.write()

    def progress(self, now: Progress) -> Progress:
        self.add()
        ended = self._ended + len(self._pending)
        return Progress("Sweeping", ended, len(self.result.cells), detail=now.task)


def run_sweep(
    settings: Study | Deletion,
    out: Path,
    monitor: Monitor | None = None,
    publish: Publish = lambda result: None,
    scheduler: str | None = None,
) -> Grid[Any]:
    """Run the grid of `settings.sweep`, then confirm its best setting on fresh seeds.

    A folder that holds this sweep keeps the cells that are done. Failed ones are tried again.
    """
    folder, outer, planned = RunFolder(out), monitor or Monitor(), plan_sweep(settings)

    def done() -> tuple[dict[str, Cell], dict[str, str]]:
        """A sweep with no record of its inputs has each cell checked and judged again."""
        require_own(folder, settings, "cells")
        stored = folder.read_result(type(planned)) if folder.result.exists() else planned
        trusted = stored.inputs or isinstance(settings, Deletion)
        return {c.name: c for c in stored.cells if c.status == "done" and trusted}, stored.inputs

    known, inputs = done()
    if not scheduler:
        require_inputs(first := planned.cells[0].narrowed(settings), outer)
        require_same(inputs, now := identify_all(first, outer), f"{out} began")
        inputs = now | inputs
    record = _Record(planned.model_copy(update={"inputs": inputs}), folder, publish)
    if left := [cell for cell in planned.cells if cell.name not in known]:
        announce_sweep(settings, left, out, outer, here=not scheduler)

    def run(cells: Sequence[Any], after: Sequence[Cell] = ()) -> None:
        cells = [known.get(cell.name, cell) for cell in cells]
        record.write(cells=(*after, *cells))
        if not (waiting := [cell for cell in cells if cell.status != "done"]):
            return
        own = Monitor(lambda now: outer.listen(record.progress(now)), outer.stop)
        work = waiting, out / "cells", record.add, own
        if scheduler:
            on_cluster(scheduler, settings, *work)
        elif isinstance(settings, Study):
            attack_cells(settings, *work)
        else:
            delete_cells(settings, *work)

    def end(how: dict[str, str]) -> None:
        write_report(folder, record.current(**how), settings)
        record.write(**how)

    with folder.locked():
        known, _ = done()
        folder.write_settings(settings)
        with ending(end):
            run(planned.cells)
            if confirming := (tried := record.current()).confirmation(settings.sweep.confirm):
                run(confirming, after=tried.cells)
    return record.result
