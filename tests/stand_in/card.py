"""The stand-in's memory and counters, behind the calls of `torch.cuda` and `torch.mps`."""

import threading
from dataclasses import dataclass, field

import torch


@dataclass(eq=False)
class Card:
    kind: str = "cuda"
    """Or mps, which refuses float64, `foreach=True` and whatever has no kernel on a Mac."""
    capacity: float = 24e9
    half: torch.dtype = torch.bfloat16
    hollow: bool = False
    """Large tensors then have sizes and no values, so a card larger than the RAM can be counted."""
    live: int = 0
    peak: int = 0
    """Since the card was made. The product can reset only `recent_peak`."""
    recent_peak: int = 0
    uploaded: int = 0
    downloaded: int = 0
    waits: int = 0
    """The times that the host needed a result, and so had to wait for the device."""
    operations: int = 0
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def take(self, size):
        with self._lock:
            if self.live + size > self.capacity:
                raise torch.OutOfMemoryError(
                    f"The stand-in is out of memory: {size:,} bytes on top of {self.live:,}."
                )
            self.live += size
            self.peak, self.recent_peak = (max(p, self.live) for p in (self.peak, self.recent_peak))

    def give_back(self, size):
        with self._lock:
            self.live -= size

    def is_available(self):
        return True

    def synchronize(self):
        self.waits += 1

    def empty_cache(self):
        pass

    def get_device_name(self):
        return "Stand-in"

    def is_bf16_supported(self, including_emulation=True):
        return including_emulation or self.half == torch.bfloat16

    def mem_get_info(self):
        return int(self.capacity - self.live), int(self.capacity)

    def get_per_process_memory_fraction(self):
        return 1.0

    def recommended_max_memory(self):
        return int(self.capacity)

    def memory_allocated(self):
        return self.live

    memory_reserved = current_allocated_memory = memory_allocated

    def max_memory_allocated(self):
        return self.recent_peak

    def reset_peak_memory_stats(self):
        self.recent_peak = self.live
