"""Planning a study or a deletion before anything is fetched, and finding what would make it fit."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from pgu_app.attack.training_set import TrainingSet
from pgu_app.config.deletion_settings import TITLES, Deletion
from pgu_app.config.study_settings import UNDEFENDED, Study
from pgu_app.errors import Refusal
from pgu_app.estimate import Estimate, Memory
from pgu_app.hardware import HARDWARE
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime
from pgu_app.plan.inputs import SAFETY_CHECKER, Inputs, count_targets, inputs_of
from pgu_app.plan.machine import Machine
from pgu_app.plan.prices import Prices
from pgu_app.plan.table import Plan
from pgu_app.sequence.costs import DeletionCosts, fitted_for
from pgu_app.study.costs import Costs

NETWORK = 5e7
"""Assumed bytes a second from the hub."""
CAVEAT = "Memory is traced from the networks. Times are predicted, and can be half or double."


def _fitted(
    settings: Study | Deletion, machine: Machine, inputs: Inputs
) -> tuple[Footprint, Runtime]:
    if isinstance(settings, Study):
        footprint = machine.runtime.footprint(inputs.architecture, settings.sampler.size)
        return footprint, machine.runtime.fitted(footprint, settings.memory, settings.largest_batch)
    runtime = replace(machine.runtime, compute=torch.float32)
    footprint = runtime.footprint(inputs.architecture, settings.prompted.sampler.size)
    return footprint, fitted_for(settings, runtime, footprint)


def prices_for(
    settings: Study | Deletion, machine: Machine, inputs: Inputs
) -> tuple[Prices, Estimate]:
    """And the memory that is held throughout."""
    footprint, runtime = _fitted(settings, machine, inputs)
    aside = inputs.judges if runtime.low and isinstance(settings, Study) else 0
    device, ram = footprint.bytes + inputs.judges - aside, machine.program + aside
    prices = Prices(
        footprint, runtime, machine.timing(footprint, runtime), machine.room.device - device
    )
    return prices, Estimate(device=Memory(device, device), ram=Memory(ram, ram))


def _study_steps(study: Study, prices: Prices, inputs: Inputs) -> dict[str, Estimate]:
    costs, training, size = Costs(prices), TrainingSet(study), prices.footprint.bytes
    sizes, arms, steps = training.summary.sizes, len(study.defences), {}
    if study.model.erased is None:
        steps[f"Erase with {study.model.method}"] = costs.erasing(study)
    else:
        steps["Open the erased model"] = prices.writing(prices.footprint.unet_bytes)
    steps["Score the base and erased models"] = costs.judging(study, inputs.fits_a_head)
    steps["Prepare the attack's images"] = costs.training_set(study, sizes, training.drawn)
    for arm in study.defences:
        if arm != UNDEFENDED:
            steps[f"Defend: {arm.name}"] = prices.in_parallel(costs.defending(study, arm), arms)
        steps[f"Attack: {arm.name}"] = prices.in_parallel(costs.attacking(study, arm, sizes), arms)
    steps["On the page: measure the retain sets"] = costs.measuring(study)
    checker = SAFETY_CHECKER if inputs.from_the_hub else 0
    steps["On the page: export a folder"] = prices.writing(size + 2 * checker) + Estimate(
        scratch=size + checker
    )
    return steps


def _deletion_steps(settings: Deletion, prices: Prices) -> dict[str, Estimate]:
    costs = DeletionCosts(prices, settings, count := count_targets(settings))
    images = "1 image" if count == 1 else f"{count} images"
    return {"Test the original model": costs.original()} | {
        f"Delete {images}: {TITLES[method]}": prices.in_parallel(
            costs.deleting(method), len(settings.methods)
        )
        for method in settings.methods
    }


def _plan(settings: Study | Deletion, machine: Machine) -> Plan:
    inputs = inputs_of(settings, fresh=machine.hardware is not None)
    prices, loaded = prices_for(settings, machine, inputs)
    download = {"Download": Estimate(inputs.download / NETWORK, disk=inputs.download)}
    if isinstance(settings, Study):
        steps = _study_steps(settings, prices, inputs)
    else:
        steps = _deletion_steps(settings, prices)
    return Plan(
        f"{machine.name}: {prices.runtime}, in the {prices.runtime.memory} memory mode",
        download | steps if inputs.download else steps,
        loaded,
        machine.room,
        (
            *inputs.notes,
            CAVEAT,
        ),
    )


def resident_bytes(settings: Study | Deletion) -> float:
    """The most that a run adds to this process's resident size, which counts mapped weights too."""
    found = _plan(settings, machine := Machine.this(settings.device))
    total, mapped = found.total, 3 * found.loaded.device.least
    return mapped + total.ram.likely + (total.device.likely if machine.room.shared else 0)


def _savings(settings: Study | Deletion) -> Iterator[tuple[dict[str, Any], bool]]:
    """The gentlest first, each with whether it changes what is measured."""
    yield {"memory": "low"}, False
    if isinstance(settings, Deletion):
        training = settings.training
        yield {"recovery.batch": 1, "prompted.sampler.batch": 1}, False
        for batch in (
            size for size in range(training.batch - 1, 0, -1) if training.batch % size == 0
        ):
            more = training.accumulate * training.batch // batch
            yield {"training.batch": batch, "training.accumulate": more}, False
        yield {"methods": list(settings.methods[-1:])}, True
        return
    yield {"sampler.batch": 1, "esd.sampler.batch": 1}, False
    for batch in (5, 2, 1):
        smaller = {key: batch for key in ("attack", "meta") if getattr(settings, key).batch > batch}
        yield {f"{key}.batch": size for key, size in smaller.items()}, True
    yield {"redirect.batch": 1, "redirect.anchors": 1}, True
    yield {"attack.trains": "lora"}, True
    if settings.model.erased is None:
        yield {"model.eraser": "esd-x"}, True
    yield {"defences": ["none", "pgu"]}, True


def _excess(plan: Plan) -> float:
    """Summed over the steps, so that a change which mends only one of them counts."""
    steps = (replace(plan, steps={title: step}) for title, step in plan.steps.items())
    return sum(s.needed.likely - s.free for each in (plan, *steps) for s in each.shortages)


def _changes(settings: Study | Deletion, machine: Machine, excess: float) -> str | None:
    taken: dict[str, Any] = {}
    differs = False
    for values, changes_results in _savings(settings):
        with suppress(Refusal):
            if (left := _excess(_plan(settings.with_values(taken | values), machine))) < excess:
                taken, excess, differs = taken | values, left, differs or changes_results
        if not excess:
            lines = ", ".join(f"{key}={value}".replace("'", "") for key, value in taken.items())
            return f"It fits with {lines}.{' That changes what is measured.' if differs else ''}"
    return None


def plan(settings: Study | Deletion, hardware: str | None = None) -> Plan:
    """For the named hardware, or this machine."""
    machine = Machine.named(hardware) if hardware else Machine.this(settings.device)
    found = _plan(settings, machine)
    if not found.shortages:
        return found
    fitting = (name for name in HARDWARE if not _plan(settings, Machine.named(name)).shortages)
    larger = next((f"It fits as it is on {name}." for name in fitting), None)
    advice = tuple(filter(None, [_changes(settings, machine, _excess(found)), larger]))
    return replace(found, advice=advice or ("Use a smaller model or a smaller sampler.size.",))
