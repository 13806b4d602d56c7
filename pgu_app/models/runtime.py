"""The one place that picks device and precision."""

import hashlib
from dataclasses import dataclass

import psutil
import torch

from pgu_app.errors import Refusal


@dataclass(frozen=True)
class Runtime:
    """Weights stay in fp32; forward passes run under autocast in `compute`."""

    device: torch.device
    compute: torch.dtype = torch.float32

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

    def __str__(self) -> str:
        cuda = self.device.type == "cuda"
        name = torch.cuda.get_device_name(self.device) if cuda else self.device.type.upper()
        return f"{name}, {str(self.compute).removeprefix('torch.')}"

    def free_bytes(self) -> int:
        """What a job can still take, counting what PyTorch holds but is not using."""
        if self.device.type == "cuda":
            idle = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
            return torch.cuda.mem_get_info()[0] + idle
        if self.device.type == "mps":
            return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
        return psutil.virtual_memory().available

    def wait(self) -> None:
        """Until the device has done what it was asked, so that it can be timed."""
        torch.get_device_module(self.device).synchronize()

    def autocast(self) -> torch.autocast:
        mixed = self.compute != torch.float32
        return torch.autocast(self.device.type, self.compute if mixed else None, enabled=mixed)

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.device.type, enabled=self.compute == torch.float16)


def derive_seed(*parts: object) -> int:
    """An independent seed for each purpose, so that no draw depends on what ran before it."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


def generator(*parts: object) -> torch.Generator:
    """A CPU generator, which gives the same numbers whatever device uses them."""
    return torch.Generator().manual_seed(derive_seed(*parts))
