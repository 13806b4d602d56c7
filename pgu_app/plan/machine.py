"""The machine that a plan is for: this one, or one that is only named."""

import math
from dataclasses import dataclass, field
from typing import Self

from pgu_app.estimate import Room
from pgu_app.hardware import Hardware, named
from pgu_app.models.backends import Imagined
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime
from pgu_app.plan.prices import room_for
from pgu_app.plan.timing import Rates, Timing

PROGRAM = 2.5e9
"""Assumed bytes of RAM for Python, PyTorch and a GPU's libraries."""


@dataclass(frozen=True)
class Machine:
    name: str
    runtime: Runtime
    room: Room
    hardware: Hardware | None = None
    _rates: dict[object, Rates] = field(default_factory=dict)

    @classmethod
    def this(cls, device: str) -> Self:
        runtime = Runtime.pick(device)
        runtime.backend.release()
        return cls("This machine", runtime, room_for(runtime))

    @classmethod
    def named(cls, name: str) -> Self:
        backend = Imagined(hardware := named(name))
        room = Room(
            backend.capacity(), hardware.ram, hardware.disk or math.inf, not backend.own_memory
        )
        return cls(name, Runtime(backend, backend.precision()), room, hardware)

    @property
    def program(self) -> float:
        """This machine's free RAM is what the program has left."""
        return PROGRAM if self.hardware else 0

    def timing(self, footprint: Footprint, runtime: Runtime) -> Timing:
        if (key := (runtime.compute, runtime.parallel_jobs)) not in self._rates:
            with runtime.threads():
                rates = (
                    Rates.of(self.hardware.card, runtime.compute)
                    if self.hardware
                    else Rates.timed(runtime)
                )
            self._rates[key] = rates
        return Timing.predicted(footprint, self._rates[key])
