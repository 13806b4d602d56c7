"""Running a sweep's cells in this process. A cell's folder keeps no weights."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.study_settings import Study
from pgu_app.errors import Diverged, Stopped, describe
from pgu_app.events import Monitor
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.parallel import side_by_side
from pgu_app.sequence.requests import load_model, requests_so_far, track_for
from pgu_app.sequence.runner import run_deletion
from pgu_app.study.runner import StudyRun
from pgu_app.study.workbench import Workbench
from pgu_app.sweep.cells import Cell
from pgu_app.sweep.deletion_grid import MethodCell
from pgu_app.sweep.study_grid import ArmCell

T = TypeVar("T")
Ended = Callable[[Any], None]
"""Takes a cell that is done or has failed."""


def attempt(
    cells: Sequence[Cell], ended: Ended, work: Callable[[], T], own: type[Exception] = Exception
) -> T | None:
    """An error of the kind that can be their `own` ends these cells, and not the sweep."""
    try:
        return work()
    except Stopped:
        raise
    except own as error:
        for cell in cells:
            ended(cell.failed(describe(error)))
        return None


def attack_cells(
    study: Study, cells: Sequence[ArmCell], out: Path, ended: Ended, monitor: Monitor
) -> None:
    """Cells that differ only in their arm share one loaded model."""

    def attack(bench: Workbench, cell: ArmCell, model: Diffusion, own: Monitor) -> None:
        def measure() -> ArmCell:
            run = StudyRun(bench.on(model), out / cell.name, lambda _: None, weights=False)
            run.attack([cell.arm], own)
            return cell.measured(run.result)

        if done := attempt([cell], ended, measure):
            ended(done)

    def together(group: list[ArmCell]) -> None:
        load = partial(Workbench, group[0].narrowed(study), monitor, out=out, weights=False)
        # An eraser may diverge on one seed. What else fails to load would fail for every cell.
        if bench := attempt(group, ended, load, Diverged):
            side_by_side(bench.model, [partial(attack, bench, cell) for cell in group], monitor)

    for _, group in groupby(cells, lambda cell: (cell.eraser, cell.condition)):
        together(list(group))


def delete_cells(
    deletion: Deletion, cells: Sequence[MethodCell], out: Path, ended: Ended, monitor: Monitor
) -> None:
    """All share one loaded model."""

    def delete(cell: MethodCell, model: Denoiser, own: Monitor) -> None:
        settings, folder = cell.narrowed(deletion), out / cell.name
        run = partial(run_deletion, settings, folder, own, weights=False, loaded=model)
        if result := attempt([cell], ended, run):
            ended(cell.measured(result))

    model, _ = load_model(deletion, monitor)
    # Images that cannot be read would fail every cell.
    with model.runtime.threads():
        first = cells[0].narrowed(deletion)
        track_for(first, requests_so_far(first, (), model, monitor), model, monitor)
    side_by_side(model, [partial(delete, cell) for cell in cells], monitor)
