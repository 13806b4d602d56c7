"""The time and the peak memory of a piece of work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Self

from pgu_app.models.runtime import Runtime


class Meter:
    """Both add up over several blocks.

    `peak` is in bytes: all that PyTorch holds on a GPU, or else the process's resident size.
    """

    def __init__(self, runtime: Runtime, alone: bool = True) -> None:
        """Work that may share the cores with other jobs is timed by its own thread's clock."""
        self._clock = time.thread_time if runtime.parallel_jobs and not alone else time.perf_counter
        self._backend = runtime.backend
        self.seconds, self.peak = 0.0, 0

    def _now(self) -> float:
        self._backend.wait()
        return self._clock()

    def _watch(self) -> None:
        while True:
            self.peak = max(self.peak, self._backend.peak_bytes())
            if self._ended.wait(0.05):
                return

    def __enter__(self) -> Self:
        self._backend.reset_peak()
        self._ended, self._watcher = Event(), Thread(target=self._watch, daemon=True)
        self._watcher.start()
        self._start = self._now()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += self._now() - self._start
        self._ended.set()
        self._watcher.join()
        self.peak = max(self.peak, self._backend.peak_bytes())

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = self._now()
        yield
        self.seconds -= self._now() - start
