"""Planning a study or a deletion before anything is fetched, and finding what would make it fit."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from pgu_app.config.settings import RunSettings
from pgu_app.errors import Refusal
from pgu_app.estimate import Estimate, Memory
from pgu_app.hardware import HARDWARE
from pgu_app.plan.inputs import Inputs, inputs_of
from pgu_app.plan.machine import Machine
from pgu_app.plan.prices import Prices
from pgu_app.plan.table import Plan
from pgu_app.plan.workload import workload_of

NETWORK = 5e7
"""Assumed bytes a second from the hub."""
CAVEAT = "Memory is traced from the networks. Times are predicted, and can be half or double."


def prices_for(settings: RunSettings, machine: Machine, inputs: Inputs) -> tuple[Prices, Estimate]:
    """And the memory that is held throughout."""
    workload = workload_of(settings)
    footprint, runtime = workload.fitted(machine.runtime, inputs.architecture)
    aside = inputs.judges if runtime.low and workload.judges_rest else 0
    device, ram = footprint.bytes + inputs.judges - aside, machine.program + aside
    prices = Prices(
        footprint, runtime, machine.timing(footprint, runtime), machine.room.device - device
    )
    return prices, Estimate(device=Memory(device, device), ram=Memory(ram, ram))


def _plan(settings: RunSettings, machine: Machine) -> Plan:
    workload = workload_of(settings)
    inputs = inputs_of(workload.sources, fresh=machine.hardware is not None)
    prices, loaded = prices_for(settings, machine, inputs)
    download = {"Download": Estimate(inputs.download / NETWORK, disk=inputs.download)}
    steps = workload.steps(prices, inputs)
    return Plan(
        f"{machine.name}: {prices.runtime}, in the {prices.runtime.memory} memory mode",
        download | steps if inputs.download else steps,
        loaded,
        machine.room,
        (*inputs.notes, CAVEAT),
    )


def resident_bytes(settings: RunSettings) -> float:
    """The most that a run adds to this process's resident size, which counts mapped weights too."""
    found = _plan(settings, machine := Machine.this(settings.device))
    total, mapped = found.total, 3 * found.loaded.device.least
    return mapped + total.ram.likely + (total.device.likely if machine.room.shared else 0)


def _excess(plan: Plan) -> float:
    """Summed over the steps, so that a change which mends only one of them counts."""
    steps = (replace(plan, steps={title: step}) for title, step in plan.steps.items())
    return sum(s.needed.likely - s.free for each in (plan, *steps) for s in each.shortages)


def _changes(settings: RunSettings, machine: Machine, excess: float) -> str | None:
    taken: dict[str, Any] = {}
    differs = False
    for values, changes_results in workload_of(settings).savings():
        with suppress(Refusal):
            if (left := _excess(_plan(settings.with_values(taken | values), machine))) < excess:
                taken, excess, differs = taken | values, left, differs or changes_results
        if not excess:
            lines = ", ".join(f"{key}={value}".replace("'", "") for key, value in taken.items())
            return f"It fits with {lines}.{' That changes what is measured.' if differs else ''}"
    return None


def plan(settings: RunSettings, hardware: str | None = None) -> Plan:
    """For the named hardware, or this machine."""
    machine = Machine.named(hardware) if hardware else Machine.this(settings.device)
    found = _plan(settings, machine)
    if not found.shortages:
        return found
    fitting = (name for name in HARDWARE if not _plan(settings, Machine.named(name)).shortages)
    larger = next((f"It fits as it is on {name}." for name in fitting), None)
    advice = tuple(filter(None, [_changes(settings, machine, _excess(found)), larger]))
    return replace(found, advice=advice or ("Use a smaller model or a smaller sampler.size.",))
