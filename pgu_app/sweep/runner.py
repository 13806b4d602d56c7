"""Running a sweep of a study or a deletion, in this process or on a Dask cluster."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.registry import resolve
from pgu_app.config.settings import RunSettings
from pgu_app.config.study_settings import Study
from pgu_app.events import Monitor, Progress
from pgu_app.plan.workload import workload_of
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.lifecycle import Record, recording
from pgu_app.runs.resuming import earlier_result, require_same
from pgu_app.runs.run_types import sweep_type_of
from pgu_app.sweep.cells import Cell, Grid, plan_sweep
from pgu_app.sweep.cluster import on_cluster
from pgu_app.sweep.costs import announce_sweep

WRITES, LONGEST_WAIT = 100, 30
"""result.json has every cell, so it is written about this often in all, or after these seconds."""
Publish = Callable[[Grid[Any]], None]


class _Progress:
    """Takes the cells that have ended into the sweep's record, some at a time."""

    def __init__(self, record: Record[Grid[Any]]) -> None:
        self._record, self._pending = record, list[Cell]()
        self._written, self._ended = time.monotonic(), 0

    def write(self, cells: Sequence[Cell] = ()) -> None:
        """With `cells`, which take the place of those that the record has."""
        with self._record.lock:
            cells = tuple(cells) or self._record.result.cells
            result = self._record.result.model_copy(update={"cells": cells})
            result, self._pending = result.with_cells(self._pending), []
            self._record.update(cells=result.cells, inputs=result.inputs)
            self._ended = sum(cell.status != "waiting" for cell in result.cells)
            self._written = time.monotonic()

    def add(self, *cells: Cell) -> None:
        with self._record.lock:
            self._pending += cells
            many = len(self._pending) * WRITES >= len(self._record.result.cells)
            if many or (self._pending and time.monotonic() - self._written > LONGEST_WAIT):
                self.write()

    def of(self, now: Progress) -> Progress:
        self.add()
        ended = self._ended + len(self._pending)
        return Progress("Sweeping", ended, len(self._record.result.cells), detail=now.task)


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
    run_type = sweep_type_of(settings)
    run_cells = partial(on_cluster, scheduler) if scheduler else resolve(run_type.cells).run_cells
    earlier = earlier_result(folder, settings, run_type) or planned
    inputs, known = earlier.inputs, earlier.finished
    if not scheduler:
        first = workload_of(planned.cells[0].narrowed(settings))
        first.require_inputs(outer)
        require_same(inputs, now := first.identify(outer), f"{out} began")
        inputs = now | inputs
    if left := [cell for cell in planned.cells if cell.name not in known]:
        announce_sweep(settings, left, out, outer, here=not scheduler)

    def resumed(cells: Sequence[Cell]) -> tuple[Cell, ...]:
        return tuple(known.get(cell.name, cell) for cell in cells)

    def begin() -> tuple[RunSettings, Grid[Any]]:
        known.update((earlier_result(folder, settings, run_type) or planned).finished)
        return settings, planned.model_copy(
            update={"inputs": inputs, "cells": resumed(planned.cells)}
        )

    def run(cells: Sequence[Cell]) -> None:
        progress.write(cells)
        if waiting := [cell for cell in cells if cell.status == "waiting"]:
            own = Monitor(lambda now: outer.listen(progress.of(now)), outer.stop)
            try:
                run_cells(settings, waiting, out / "cells", progress.add, own)
            finally:
                progress.write()

    with recording(folder, begin, publish) as record:
        progress = _Progress(record)
        run(record.result.cells)
        if confirming := record.result.confirmation(settings.sweep.confirm):
            run([*record.result.cells, *resumed(confirming)])
    return record.result
