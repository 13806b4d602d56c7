"""What a sweep's cells will take, said before the first of them starts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pgu_app.cache import reachable_disk
from pgu_app.config.registry import resolve
from pgu_app.config.settings import RunSettings
from pgu_app.errors import Refusal
from pgu_app.estimate import Estimate, size_text
from pgu_app.events import Monitor
from pgu_app.plan.inputs import inputs_of
from pgu_app.plan.machine import Machine
from pgu_app.plan.planner import prices_for
from pgu_app.plan.workload import workload_of
from pgu_app.runs.run_types import sweep_type_of
from pgu_app.sweep.cells import Cell
from pgu_app.wording import counted


def announce_sweep(
    settings: RunSettings, cells: Sequence[Cell], out: Path, monitor: Monitor, here: bool
) -> None:
    """Unless the cells run `here`, only the disk is checked, and their files may not be at hand."""
    job = f"The sweep's {counted(len(cells), 'cell')}"
    try:
        first = cells[0].narrowed(settings)
        machine = Machine.this(settings.device if here else "auto")
        prices, loaded = prices_for(
            first, machine, inputs_of(workload_of(first).sources, fresh=False)
        )
        total = resolve(sweep_type_of(settings).cells).estimate(settings, cells, prices)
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
