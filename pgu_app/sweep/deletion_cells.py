"""Running and estimating a deletion's cells in this process. Their folders keep no weights."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pgu_app.config.deletion_settings import Deletion
from pgu_app.estimate import Estimate
from pgu_app.events import Monitor
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.parallel import side_by_side
from pgu_app.plan.prices import Prices
from pgu_app.sequence.costs import DeletionCosts
from pgu_app.sequence.requests import load_model, requests_so_far, track_for
from pgu_app.sequence.runner import run_deletion
from pgu_app.sequence.workload import count_targets
from pgu_app.sweep.cells import Ended, attempt
from pgu_app.sweep.deletion_grid import MethodCell


def run_cells(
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


def estimate(deletion: Deletion, cells: Sequence[MethodCell], prices: Prices) -> Estimate:
    total, targets = Estimate(), count_targets(deletion)
    # Of the axes, only J changes the cost.
    methods = [(cell.method, cell.values.get("j")) for cell in cells]
    examples = dict(zip(methods, cells, strict=True))
    for kind, count in Counter(methods).items():
        costs = DeletionCosts(prices, examples[kind].narrowed(deletion), targets, weights=False)
        total += (costs.original() + costs.deleting(kind[0])).times(count)
    return prices.in_parallel(total, len(cells))
