"""From the work that a method lists to its time and memory on one device."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from weakref import WeakKeyDictionary

from pgu_app.cache import reachable_disk
from pgu_app.config.layer_sets import ALL_LAYERS
from pgu_app.estimate import Estimate, Memory, Room
from pgu_app.files import size_of
from pgu_app.harden.activations import find_inputs, group_inputs
from pgu_app.harden.eigen import EXACT
from pgu_app.harden.moments import Input
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.footprint import Footprint
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import Runtime
from pgu_app.plan.timing import Timing
from pgu_app.room import free_ram
from pgu_app.sources import data_folder
from pgu_app.train.work import Decodings, Predictions, Search, Steps, Work

EIGH, LANCZOS = 14, 1
"""Each way to decompose takes as long as about this many n³ of a matrix product's FLOP."""
BUS, DISK = 6e9, 5e8
"""Assumed bytes a second, to and from a card, and onto a disk."""

REPORT = 5.5e6
"""Bytes of a report, most of them plotly.js."""

_TIMED: WeakKeyDictionary[Footprint, dict[object, Timing]] = WeakKeyDictionary()


def protected_share(gamma: float) -> float:
    """The assumed k / d: 0.06 at γ 0.7 and 0.21 at γ 0.9, as in a small trained U-Net."""
    return min(0.06 * (0.3 / (1 - gamma)) ** 1.14, 1)


def room_for(runtime: Runtime, out: Path | None = None) -> Room:
    """What a run has already written into `out` need not be written again."""
    disk = reachable_disk(out) + size_of(out) if out else reachable_disk(data_folder())
    return Room(runtime.free_bytes(), free_ram(), disk, shared=not runtime.backend.own_memory)


@lru_cache(maxsize=16)
def _inputs(footprint: Footprint) -> list[Input]:
    """Of every layer, for one sample."""
    with footprint.tracing():
        return find_inputs(
            layers_of(footprint.unet, ALL_LAYERS), [(1, partial(footprint.predict, 1))]
        )


class Prices:
    def __init__(self, footprint: Footprint, runtime: Runtime, timing: Timing, free: float) -> None:
        """`free` is the device's memory beside the loaded model."""
        self.footprint, self.runtime, self._timing, self._free = footprint, runtime, timing, free
        self._searches: dict[Search, tuple[list[Input], Estimate]] = {}

    @classmethod
    def timed(cls, model: Denoiser, batch: int) -> Prices:
        """An architecture is timed once on a device, however often a sweep loads it."""
        runtime, known = model.runtime, _TIMED.setdefault(model.footprint, {})
        if (key := (str(runtime), runtime.parallel_jobs, batch)) not in known:
            with runtime.threads():
                known[key] = Timing.timed(model, batch)
        return cls(model.footprint, runtime, known[key], runtime.free_bytes())

    def of(self, work: Iterable[Work]) -> Estimate:
        """Projected steps come after the search for their CGS."""
        total, inputs = Estimate(), list[Input]()
        for each in work:
            match each:
                case Predictions(count, batch) if count:
                    seconds = count / batch * self._timing.forward(batch)
                    total += Estimate(seconds, Memory(0, self.footprint.forward.peak(batch)))
                case Decodings(count):
                    peak = self.footprint.decoding.peak(min(self.footprint.vae_batch, count))
                    total += Estimate(count * self._timing.decoding, Memory(0, peak))
                case Search():
                    if each not in self._searches:
                        self._searches[each] = self._search(each)
                    inputs, cost = self._searches[each]
                    total += cost
                case Steps():
                    total += self._projected(each, inputs) if each.gamma else self._steps(each)
        return total

    def writing(self, size: float) -> Estimate:
        return Estimate(size / DISK, disk=size)

    def in_parallel(self, estimate: Estimate, jobs: int) -> Estimate:
        """Of work that is shared out among so many jobs, which may run side by side."""
        cores = max(min(self.runtime.parallel_jobs - 1, jobs), 1)
        return replace(estimate, seconds=estimate.seconds / cores)

    def _steps(self, steps: Steps) -> Estimate:
        """Adam reads each weight's gradient and moments several times."""
        device, ram = steps.memory(self.footprint, self.runtime)
        passes = steps.passes * (3 if self.runtime.roomy else 4) * self._timing.forward(steps.batch)
        size = self.footprint.layer_bytes(steps.layers) if steps.layers else 0
        step = passes + 5 * size * self._timing.rates.byte + 2 * ram.least / BUS
        return Estimate(steps.count * step, device, ram)

    def _projected(self, steps: Steps, inputs: list[Input]) -> Estimate:
        assert steps.gamma
        share, plain = protected_share(steps.gamma), self._steps(steps)
        ranks = [min(math.ceil(share * each.width), each.rank) for each in inputs]
        bases = [4 * k * each.width for k, each in zip(ranks, inputs, strict=True)]
        outputs = [self._outputs(each) for each in inputs]
        anchors = 4 * sum(k * out for k, out in zip(ranks, outputs, strict=True))
        needed = plain.device.likely + anchors + max(bases, default=0)
        resting = max(sum(bases) - self.runtime.spare(self._free, needed), 0)
        flop = 2 * sum(size * out for size, out in zip(bases, outputs, strict=True))
        return replace(
            plain,
            seconds=plain.seconds
            + steps.count * (flop * self._timing.rates.flop + 2 * resting / BUS),
            device=Memory(plain.device.least, needed + sum(bases) - resting),
            ram=plain.ram + Memory(0, resting) | Memory(0, sum(bases)),
            scratch=sum(bases),
        )

    def _outputs(self, entry: Input) -> int:
        return sum(len(self.footprint.unet.get_submodule(name).weight) for name in entry.layers)

    def _search(self, search: Search) -> tuple[list[Input], Estimate]:
        footprint, sets = self.footprint, 2 if search.whole else 1
        n = search.samples
        inputs = [
            Input(layers, n * each.rows, each.width, n * each.values)
            for each in _inputs(footprint)
            if (layers := [name for name in each.layers if name in search.layers])
        ]
        if not inputs:  # Receler's adapters are not traced, and are narrow.
            return [], Estimate()
        groups, batch = group_inputs(inputs, self.runtime.budget), min(search.batch, search.samples)
        passes = (len(groups) + 1) / 2 * search.samples / batch * self._timing.forward(batch)
        flop = sum(
            (
                e.rows * e.width / 2
                + (EIGH if search.whole or e.rank <= EXACT else LANCZOS) * e.rank**2
            )
            * e.rank
            for e in inputs
        )
        held = sets * max(sum(each.bytes for each in group) for group in groups)
        square = 4 * max(each.rank * each.width for each in inputs)
        # A full decomposition has the matrix, its vectors and twice that of workspace.
        solving = (4 if search.whole else 1.5) * square
        likely = held + max(solving, footprint.forward.peak(batch))
        seconds = sets * (passes + flop * self._timing.rates.flop)
        return inputs, Estimate(seconds, Memory(held, likely))
