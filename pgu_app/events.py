"""How long work reports on itself and learns that it should stop."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace

from pgu_app.errors import Stopped


@dataclass(frozen=True)
class Progress:
    task: str
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    detail: str = ""
    """What is going on inside the current step of the task."""


@dataclass(frozen=True)
class Monitor:
    """Carries progress out and the stop flag in. The default one is silent."""

    listen: Callable[[Progress], None] = lambda progress: None
    stop: threading.Event = field(default_factory=threading.Event)
    tell: Callable[[str], None] = lambda note: None
    """Takes a sentence that should stay in view, such as an estimate or a warning."""
    _open: list[Progress] = field(default_factory=list, init=False)

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def say(self, task: str) -> None:
        self.check()
        self.listen(Progress(task))

    def track[T](self, task: str, items: Sequence[T]) -> Iterator[T]:
        """Yield the items, with a stop check and a report before each.

        When loops nest, the outermost is the task, so the time left covers all of it.
        """
        start, depth = time.monotonic(), len(self._open)
        try:
            for done, item in enumerate(items):
                self.check()
                left = (time.monotonic() - start) / done * (len(items) - done) if done else None
                self._open[depth:] = [Progress(task, done, len(items), left)]
                detail = f"{task} ({done + 1} of {len(items)})" if depth else ""
                self.listen(replace(self._open[0], detail=detail))
                yield item
        finally:
            del self._open[depth:]

    def awaiting[T](self, call: Callable[[], T]) -> T:
        """What a call returns that may block on the network. A stop leaves it behind."""
        self.check()
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        # A pool's thread would keep the program from ending.
        threading.Thread(target=run, daemon=True).start()
        while not wait([future], timeout=0.1).done:
            self.check()
        self.check()
        return future.result()

    def muted(self) -> Monitor:
        """Stops with this one and reports nothing."""
        return Monitor(stop=self.stop)
