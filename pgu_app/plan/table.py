"""What a study or a deletion will take on one machine. Importing this loads no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from pgu_app.estimate import Estimate, Memory, Room, Shortage, size_text


@dataclass(frozen=True)
class Plan:
    headings: ClassVar = "Step", "Time", "Device memory", "RAM", "Disk"
    machine: str
    steps: Mapping[str, Estimate]
    loaded: Estimate
    """The memory that the model, the judges and the program hold throughout."""
    room: Room
    notes: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()

    def _on_top(self, step: Estimate) -> Estimate:
        return replace(
            step, device=step.device + self.loaded.device, ram=step.ram + self.loaded.ram
        )

    @property
    def total(self) -> Estimate:
        return self._on_top(sum(self.steps.values(), Estimate()))

    @property
    def shortages(self) -> list[Shortage]:
        """Where the device shares the RAM, one step's two peaks count together."""
        steps = map(self._on_top, self.steps.values())
        every = [*(short for step in steps for short in step.shortages(self.room))]
        every += replace(self.total, device=Memory(), ram=Memory()).shortages(self.room)
        return list({s.of: s for s in sorted(every, key=lambda s: s.needed.likely)}.values())

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """Under `headings`. The total's disk is the most that is in use at once."""

        def row(title: str, step: Estimate, disk: float) -> tuple[str, ...]:
            return (
                title,
                step.duration,
                *map(size_text, (step.device.likely, step.ram.likely, disk)),
            )

        total, room = self.total, self.room
        free = (
            "" if size == float("inf") else size_text(size)
            for size in (room.device, room.ram, room.disk)
        )
        return [
            *(row(title, self._on_top(step), step.disk) for title, step in self.steps.items()),
            row("In all", total, total.disk + total.scratch),
            ("Available", "", *free),
        ]

    @property
    def verdict(self) -> str:
        if not (shortages := self.shortages):
            return "It fits."
        needs = " and ".join(f"{size_text(s.needed.likely)} of {s.of}" for s in shortages)
        certain = any(each.certain for each in shortages)
        return f"It {'does' if certain else 'may'} not fit: it needs {needs}."
