"""What a sweep's cells will take, said before the first of them starts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgu_app.attack.training_set import TrainingSet
from pgu_app.cache import reachable_disk
from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.study_settings import Study
from pgu_app.errors import Refusal
from pgu_app.estimate import Estimate, size_text
from pgu_app.events import Monitor
from pgu_app.plan.inputs import Inputs, count_targets, inputs_of
from pgu_app.plan.machine import Machine
from pgu_app.plan.planner import prices_for
from pgu_app.plan.prices import Prices
from pgu_app.sequence.costs import DeletionCosts
from pgu_app.study.costs import Costs
from pgu_app.sweep.cells import Cell


def _attacking(study: Study, cells: Sequence[Any], prices: Prices, inputs: Inputs) -> Estimate:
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
        loading = costs.judging(own, inputs.fits_a_head)
        loading += costs.training_set(own, sizes, training.drawn)
        loading += Estimate() if own.model.erased else costs.erasing(own)
        loading = replace(loading, disk=0, scratch=loading.disk)
        total += loading.times(loads.pop(cell.eraser, 0))
    return total


def _deleting(deletion: Deletion, cells: Sequence[Any], prices: Prices) -> Estimate:
    total, targets = Estimate(), count_targets(deletion)
    # Of the axes, only J changes the cost.
    kinds = [(cell.method, cell.values.get("j")) for cell in cells]
    examples = dict(zip(kinds, cells, strict=True))
    for kind, count in Counter(kinds).items():
        costs = DeletionCosts(prices, examples[kind].narrowed(deletion), targets, weights=False)
        total += (costs.original() + costs.deleting(kind[0])).times(count)
    return prices.in_parallel(total, len(cells))


def announce_sweep(
    settings: Study | Deletion, cells: Sequence[Cell], out: Path, monitor: Monitor, here: bool
) -> None:
    """Unless the cells run `here`, only the disk is checked, and their files may not be at hand."""
    job = f"The sweep's {len(cells):,} cells" if len(cells) > 1 else "The sweep's one cell"
    try:
        first = cells[0].narrowed(settings)
        machine = Machine.this(settings.device if here else "auto")
        prices, loaded = prices_for(first, machine, inputs := inputs_of(first, fresh=False))
        if isinstance(settings, Study):
            total = _attacking(settings, cells, prices, inputs)
        else:
            total = _deleting(settings, cells, prices)
    except Refusal:
        if here:
            raise
        monitor.tell(f"{job} cannot be estimated here, where their files are not.")
        return
    room = replace(machine.room, disk=reachable_disk(out))
    if here:
        total = replace(total, device=total.device + loaded.device, ram=total.ram + loaded.ram)
        monitor.tell(total.checked(job, room))
    else:
        Estimate(disk=total.disk).checked(job, room)
        monitor.tell(
            f"{job} would take about {total.duration} on this machine alone, "
            f"and write {size_text(total.disk)} here."
        )
