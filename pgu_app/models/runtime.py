"""The one place that picks device, precision, memory mode and threads."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch

from pgu_app.errors import Refusal
from pgu_app.models.architecture import Architecture
from pgu_app.models.backends import BACKENDS, Backend
from pgu_app.models.footprint import Footprint, Pass, footprint_of

BUDGET = 3 * 2**30
"""Bytes of Phase 1's activations held at once, outside the low-memory mode."""
USABLE = 0.85
"""Of a device's memory. The rest is for the judges, a projector and the allocator's slack."""
SMALL = 40 * 10**6
"""Bytes. The operations of a model under this size are too short to share between cores."""


@dataclass(frozen=True)
class Runtime:
    """Weights stay in fp32; forward passes run under autocast in `compute`."""

    backend: Backend = BACKENDS["cpu"]
    compute: torch.dtype = torch.float32
    low: bool = False
    """The low-memory mode: Adam's moments and the judges stay on the CPU."""
    sparing: bool = False
    """Whether that mode was asked for, so that even free device memory is left alone."""
    roomy: bool = True
    """Whether training can keep its activations, and need not compute them twice."""
    parallel_jobs: int = 0
    """For a small model on a CPU, the jobs that run side by side, on one thread each."""

    @classmethod
    def pick(cls, name: str = "auto") -> Runtime:
        usable = [kind for kind, backend in BACKENDS.items() if backend.present()]
        if name == "auto":
            name = usable[0]
        if name not in usable:
            raise Refusal(f"This machine has no {name} device. Use {' or '.join(usable)}.")
        return cls(BACKENDS[name], BACKENDS[name].precision())

    def footprint(self, architecture: Architecture, size: int | None) -> Footprint:
        return footprint_of(architecture, size, self.compute, self.backend.flash)

    def fitted(
        self, footprint: Footprint, memory: str = "auto", batch: int = 1, copies: int = 3
    ) -> Runtime:
        """The fastest way to train on `batch` samples at once, with so many `copies` of the U-Net
        in gradients and moments. No choice made here changes what is computed."""
        backend, cores = self.backend, torch.get_num_threads()
        room = USABLE * backend.capacity() - footprint.bytes - copies * footprint.unet_bytes
        # Only a card with memory of its own gains from moving things to the CPU.
        short = backend.own_memory and room < footprint.recomputing.peak(batch)
        low = memory == "low" or (memory == "auto" and short)
        # Meta-Unlearning then holds its saved weights and its own moments on the device too, and
        # a deletion goes back through activations that it keeps for a second gradient.
        more = max(3 * footprint.unet_bytes, footprint.recomputing.peak(batch))
        roomy = not low and room >= footprint.keeping.peak(batch) + more
        small = backend.kind == "cpu" and footprint.bytes < SMALL
        # One job more than there are cores keeps them busy while another waits for Python's lock.
        parallel_jobs = (cores + 1 if cores > 1 else 1) if small else 0
        return replace(
            self, low=low, sparing=memory == "low", roomy=roomy, parallel_jobs=parallel_jobs
        )

    def __str__(self) -> str:
        return f"{self.backend.title()}, {str(self.compute).removeprefix('torch.')}"

    @property
    def device(self) -> torch.device:
        return self.backend.device

    @property
    def memory(self) -> str:
        return "low" if self.low else "full"

    @property
    def aside(self) -> torch.device:
        """The place of what the low-memory mode keeps off the device."""
        return torch.device("cpu") if self.low else self.device

    def training(self, footprint: Footprint) -> Pass:
        return footprint.keeping if self.roomy else footprint.recomputing

    def spare(self, free: float, needed: float) -> float:
        """The device's bytes for a CGS, beside what training needs. The rest stays in RAM."""
        slack = (1 - USABLE) / 2 * self.backend.capacity()
        return 0 if self.sparing else max(free - needed - slack, 0)

    @property
    def budget(self) -> int:
        return BUDGET // 6 if self.low else BUDGET

    def free_bytes(self) -> int:
        return self.backend.free_bytes()

    @contextmanager
    def threads(self) -> Iterator[None]:
        """A small model computes on one thread, so its results do not depend on the core count."""
        before = torch.get_num_threads()
        torch.set_num_threads(1 if self.parallel_jobs else before)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def autocast(self) -> torch.autocast:
        """A pass uses each weight once, so keeping its half-precision copy would only take room."""
        mixed, kind = self.compute != torch.float32, self.device.type
        return torch.autocast(kind, self.compute if mixed else None, mixed, cache_enabled=False)

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.device.type, enabled=self.compute == torch.float16)


def derive_seed(*parts: object) -> int:
    """An independent seed for each purpose, so that no draw depends on what ran before it."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


def generator(*parts: object) -> torch.Generator:
    """A CPU generator, which gives the same numbers whatever device uses them."""
    return torch.Generator().manual_seed(derive_seed(*parts))
