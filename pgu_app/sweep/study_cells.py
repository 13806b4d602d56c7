"""Running and estimating a study's cells in this process. Their folders keep no weights."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from pgu_app.attack.training_set import TrainingSet
from pgu_app.config.study_settings import Study
from pgu_app.errors import Diverged
from pgu_app.estimate import Estimate
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.parallel import side_by_side
from pgu_app.plan.prices import Prices
from pgu_app.study.costs import Costs
from pgu_app.study.loading import load_study
from pgu_app.study.preparing import PreparedStudy, prepare
from pgu_app.study.runner import StudyRun
from pgu_app.study.workload import StudyWorkload
from pgu_app.sweep.cells import Ended, attempt
from pgu_app.sweep.study_grid import ArmCell


def run_cells(
    study: Study, cells: Sequence[ArmCell], out: Path, ended: Ended, monitor: Monitor
) -> None:
    """Cells that differ only in their arm share one loaded model."""

    def attack(prepared: PreparedStudy, cell: ArmCell, model: Diffusion, own: Monitor) -> None:
        def measure() -> ArmCell:
            run = StudyRun(prepared.using(model), out / cell.name, weights=False)
            run.attack([cell.arm], own)
            return cell.measured(run.result)

        if done := attempt([cell], ended, measure):
            ended(done)

    def together(group: list[ArmCell]) -> None:
        def load() -> PreparedStudy:
            return prepare(
                load_study(group[0].narrowed(study), monitor, out=out, weights=False), monitor
            )

        # An eraser may diverge on one seed. What else fails to load would fail for every cell.
        if prepared := attempt(group, ended, load, Diverged):
            side_by_side(
                prepared.model, [partial(attack, prepared, cell) for cell in group], monitor
            )

    for _, group in groupby(cells, lambda cell: (cell.eraser, cell.condition)):
        together(list(group))


def estimate(study: Study, cells: Sequence[ArmCell], prices: Prices) -> Estimate:
    """The cells of one eraser, attack and seed share their loading."""
    costs, training, total = Costs(prices, weights=False), TrainingSet(study), Estimate()
    sizes = training.summary.sizes
    # γ changes the cost little, and a sweep may have thousands: the highest stands for all.
    counts = Counter((cell.eraser, cell.attack, cell.arm.defence) for cell in cells)
    loads = Counter(eraser for eraser, _ in {(cell.eraser, cell.condition) for cell in cells})
    for cell in sorted(cells, key=lambda cell: -cell.arm.gamma):
        if not (count := counts.pop((cell.eraser, cell.attack, cell.arm.defence), 0)):
            continue
        own = cell.narrowed(study)
        each = costs.defending(own, cell.arm) + costs.attacking(own, cell.arm, sizes)
        total += prices.in_parallel(each.times(count), len(cells))
        loading = costs.judging(own, StudyWorkload(own).fits_a_head)
        loading += costs.training_set(own, sizes, training.drawn)
        loading += Estimate() if own.model.erased else costs.erasing(own)
        loading = replace(loading, disk=0, scratch=loading.disk)
        total += loading.times(loads.pop(cell.eraser, 0))
    return total
