"""What differs between kinds of device: their precision, their memory and how they are asked."""

import gc
from dataclasses import dataclass, field
from typing import Any

import psutil
import torch

from pgu_app.hardware import Hardware
from pgu_app.room import free_ram, return_ram, total_ram


@dataclass(frozen=True)
class Backend:
    """The CPU, and what the others fall back on."""

    device: torch.device = field(default=torch.device("cpu"))
    api: Any = torch.cpu
    kind: str = "cpu"

    @property
    def own_memory(self) -> bool:
        """Whether moving a tensor to the CPU frees any."""
        return self.kind == "cuda"

    @property
    def flash(self) -> bool:
        """Whether attention can be trained without keeping its n × n matrix."""
        return self.kind != "mps"

    def present(self) -> bool:
        return self.api.is_available()

    def title(self) -> str:
        return self.kind.upper()

    def precision(self) -> torch.dtype:
        return torch.float32

    def capacity(self) -> int:
        return total_ram()

    def free_bytes(self) -> int:
        """What a job can still take, counting what PyTorch holds but is not using."""
        return free_ram()

    def peak_bytes(self) -> int:
        """Since `reset_peak`. A device that keeps no record gives what it holds now."""
        return psutil.Process().memory_info().rss

    def reset_peak(self) -> None:
        pass

    def wait(self) -> None:
        """Until the device has done what it was asked, so that it can be timed."""
        self.api.synchronize()

    def release(self) -> None:
        """Give back what dropped models and optimisers still hold."""
        if self.kind != "cpu":
            gc.collect()
            self.api.empty_cache()
        return_ram()


class Cuda(Backend):
    def title(self) -> str:
        return self.api.get_device_name()

    def precision(self) -> torch.dtype:
        # A T4 emulates bf16, slowly.
        native = self.api.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16

    def capacity(self) -> int:
        return int(self.api.mem_get_info()[1] * self.api.get_per_process_memory_fraction())

    def free_bytes(self) -> int:
        reachable = self.api.mem_get_info()[0] + self.api.memory_reserved()
        return min(reachable, self.capacity()) - self.api.memory_allocated()

    def peak_bytes(self) -> int:
        return self.api.max_memory_allocated()

    def reset_peak(self) -> None:
        self.api.reset_peak_memory_stats()


class Mps(Backend):
    def capacity(self) -> int:
        return self.api.recommended_max_memory()

    def free_bytes(self) -> int:
        return self.capacity() - self.api.current_allocated_memory()

    def peak_bytes(self) -> int:
        return self.api.current_allocated_memory()


class Imagined(Backend):
    """Of the hardware that a plan is made for. Nothing runs on it."""

    def __init__(self, hardware: Hardware) -> None:
        super().__init__(torch.device("meta"), hardware.card, hardware.card.kind)

    def title(self) -> str:
        return self.api.title

    def precision(self) -> torch.dtype:
        return getattr(torch, self.api.precision)

    def capacity(self) -> int:
        return int(self.api.memory)

    free_bytes = capacity


BACKENDS = {
    "cuda": Cuda(torch.device("cuda"), torch.cuda, "cuda"),
    "mps": Mps(torch.device("mps"), torch.mps, "mps"),
    "cpu": Backend(),
}
"""`auto` takes the first that is present."""
