"""A job's expected time, memory and disk, and whether they fit. Sizes are in bytes."""

from dataclasses import dataclass, field, replace

from pgu_app.errors import Refusal


def size_text(size: float) -> str:
    return f"{max(size / 1e9, 0.1 if size > 0 else 0):.1f} GB"


@dataclass(frozen=True)
class Memory:
    least: float = 0
    """Gradients, moments and the like: the job cannot run in less."""
    likely: float = 0
    """With activations, workspace and the CGS."""

    def __add__(self, other: Memory) -> Memory:
        return Memory(self.least + other.least, self.likely + other.likely)

    def __or__(self, other: Memory) -> Memory:
        return Memory(max(self.least, other.least), max(self.likely, other.likely))


@dataclass(frozen=True)
class Room:
    """What is free."""

    device: float
    ram: float
    disk: float
    shared: bool
    """Whether the device's memory is part of the RAM."""


@dataclass(frozen=True)
class Shortage:
    of: str
    needed: Memory
    free: float

    @property
    def certain(self) -> bool:
        return self.needed.least > self.free


@dataclass(frozen=True)
class Estimate:
    """Memory is on top of the loaded model."""

    seconds: float = 0
    device: Memory = field(default_factory=Memory)
    ram: Memory = field(default_factory=Memory)
    disk: float = 0
    """What stays written."""
    scratch: float = 0
    """What is on disk only while the job runs."""

    def __add__(self, other: Estimate) -> Estimate:
        """One job after the other."""
        return Estimate(
            self.seconds + other.seconds,
            self.device | other.device,
            self.ram | other.ram,
            self.disk + other.disk,
            max(self.scratch, other.scratch),
        )

    def times(self, count: float) -> Estimate:
        return replace(self, seconds=count * self.seconds, disk=count * self.disk)

    @property
    def duration(self) -> str:
        if self.seconds < 90:
            return f"{max(1, round(self.seconds))} s"
        if self.seconds < 90 * 60:
            return f"{self.seconds / 60:.0f} min"
        hours = self.seconds / 3600
        return f"{hours:.1f} h" if hours < 48 else f"{hours / 24:,.0f} days"

    def shortages(self, room: Room) -> list[Shortage]:
        every = (
            Shortage("device memory", self.device, room.device),
            Shortage("RAM", self.ram + self.device if room.shared else self.ram, room.ram),
            Shortage("disk", Memory(self.disk, self.disk + self.scratch), room.disk),
        )
        return [each for each in every if each.needed.likely > max(each.free, 0)]

    def describe(self, job: str, room: Room) -> str:
        memory = (
            f"{size_text(self.device.likely or 1)} of the {size_text(room.device)} that are free"
        )
        disk = f", and write {size_text(self.disk)}" if self.disk > 1e8 else ""
        warnings = (
            f" It {'cannot' if each.certain else 'may not'} fit: it needs "
            f"{size_text(each.needed.likely)} of {each.of}, and {size_text(each.free)} are free."
            for each in self.shortages(room)
        )
        return f"{job} should take about {self.duration} and {memory}{disk}.{next(warnings, '')}"

    def checked(self, job: str, room: Room) -> str:
        """Its description, or a refusal if it cannot fit."""
        if short := next((each for each in self.shortages(room) if each.certain), None):
            raise Refusal(
                f"{job} cannot fit this machine: it needs at least {size_text(short.needed.least)} "
                f"more of {short.of}, and {size_text(short.free)} are free. Free some, or see what "
                "to change with `pgu plan` (Plan on the Model tab)."
            )
        return self.describe(job, room)
