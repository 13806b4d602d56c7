"""The one place that picks device, precision, memory mode and threads."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import psutil
import torch

from pgu_app.errors import Refusal

BUDGET = 3 * 2**30
"""Bytes of Phase 1's activations held at once, outside the low-memory mode."""
TIGHT, ROOMY = 5, 11
"""Device memory, in multiples of the model's size: 21 and 47 GB for SD v1.4."""
SMALL = 40 * 10**6
"""Bytes. The operations of a model under this size are too short to share between cores."""


@dataclass(frozen=True)
class Runtime:
    """Weights stay in fp32; forward passes run under autocast in `compute`."""

    device: torch.device
    compute: torch.dtype = torch.float32
    low: bool = False
    """The low-memory mode: Adam's moments, the CGS and the judges stay on the CPU."""
    roomy: bool = True
    """Whether training can keep its activations, and need not compute them twice."""
    lanes: int = 0
    """For a small model on a CPU, the jobs that run side by side, on one thread each."""

    @classmethod
    def pick(cls, name: str = "auto") -> "Runtime":
        present = {
            "cuda": torch.cuda.is_available(),
            "mps": torch.backends.mps.is_available(),
            "cpu": True,
        }
        usable = [kind for kind, there in present.items() if there]
        if name == "auto":
            name = usable[0]
        if name not in usable:
            raise Refusal(f"This machine has no {name} device. Use {' or '.join(usable)}.")
        if name != "cuda":
            return cls(torch.device(name))
        # A T4 emulates bf16, slowly.
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return cls(torch.device(name), torch.bfloat16 if native else torch.float16)

    def fitted(self, model_bytes: int, memory: str = "auto") -> "Runtime":
        """For a model of this size. No choice made here changes what is computed."""
        cpu, room, cores = self.device.type == "cpu", self.capacity(), torch.get_num_threads()
        # Only a card with memory of its own gains from moving things to the CPU.
        short = self.device.type == "cuda" and room < TIGHT * model_bytes
        low = memory == "low" or (memory == "auto" and short)
        # One lane more than there are cores keeps them busy while another waits for Python's lock.
        lanes = (cores + (cores > 1)) * (cpu and model_bytes < SMALL)
        return replace(self, low=low, roomy=not low and room >= ROOMY * model_bytes, lanes=lanes)

    def __str__(self) -> str:
        cuda = self.device.type == "cuda"
        name = torch.cuda.get_device_name(self.device) if cuda else self.device.type.upper()
        return f"{name}, {str(self.compute).removeprefix('torch.')}"

    @property
    def memory(self) -> str:
        return "low" if self.low else "full"

    @property
    def aside(self) -> torch.device:
        """The place of what the low-memory mode keeps off the device."""
        return torch.device("cpu") if self.low else self.device

    def place_for(self, size: int) -> torch.device:
        """Of a CGS of so many bytes, which at a high γ is larger than the model."""
        return self.aside if 10 * size < self.capacity() else torch.device("cpu")

    @property
    def budget(self) -> int:
        return BUDGET // 6 if self.low else BUDGET

    def capacity(self) -> int:
        if self.device.type == "cuda":
            return int(torch.cuda.mem_get_info()[1] * torch.cuda.get_per_process_memory_fraction())
        if self.device.type == "mps":
            return torch.mps.recommended_max_memory()
        return psutil.virtual_memory().total

    def free_bytes(self) -> int:
        """What a job can still take, counting what PyTorch holds but is not using."""
        if self.device.type == "cuda":
            used = torch.cuda.memory_allocated()
            reachable = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
            return min(reachable, self.capacity()) - used
        if self.device.type == "mps":
            return self.capacity() - torch.mps.current_allocated_memory()
        return psutil.virtual_memory().available

    def wait(self) -> None:
        """Until the device has done what it was asked, so that it can be timed."""
        torch.get_device_module(self.device).synchronize()

    @contextmanager
    def threads(self) -> Iterator[None]:
        """A small model computes on one thread, so its results do not depend on the core count."""
        before = torch.get_num_threads()
        torch.set_num_threads(1 if self.lanes else before)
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
