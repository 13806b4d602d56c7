"""The time and the peak memory of a piece of work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Self

import psutil
import torch

from pgu_app.models.runtime import Runtime


class Meter:
    """Both add up over several blocks.

    `peak` is in bytes: all that PyTorch holds on a CUDA card, or else the process's resident size.
    """

    def __init__(self, runtime: Runtime, alone: bool = True) -> None:
        """Work that may share the cores with other lanes is timed by its own thread's clock."""
        self._clock = time.thread_time if runtime.lanes and not alone else time.perf_counter
        self._runtime, self._cuda = runtime, runtime.device.type == "cuda"
        self.seconds, self.peak = 0.0, 0

    def _now(self) -> float:
        self._runtime.wait()
        return self._clock()

    def _watch(self) -> None:
        process = psutil.Process()
        while True:
            held = torch.cuda.max_memory_allocated() if self._cuda else process.memory_info().rss
            self.peak = max(self.peak, held)
            if self._ended.wait(0.05):
                return

    def __enter__(self) -> Self:
        if self._cuda:
            torch.cuda.reset_peak_memory_stats()
        self._ended, self._watcher = Event(), Thread(target=self._watch, daemon=True)
        self._watcher.start()
        self._start = self._now()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += self._now() - self._start
        self._ended.set()
        self._watcher.join()
        if self._cuda:
            self.peak = max(self.peak, torch.cuda.max_memory_allocated())

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = self._now()
        yield
        self.seconds -= self._now() - start
