"""One background job at a time. The job owns its status; others only read it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pgu_app.errors import Refusal, Stopped, describe, log_fault
from pgu_app.events import Monitor, Progress
from pgu_app.startup import release_memory


@dataclass(frozen=True)
class JobStatus:
    state: Literal["idle", "running", "done", "stopped", "failed"] = "idle"
    title: str = ""
    progress: Progress | None = None
    error: str = ""
    notes: tuple[str, ...] = ()

    @property
    def running(self) -> bool:
        return self.state == "running"


class Jobs:
    def __init__(self) -> None:
        self.status = JobStatus()
        self._lock = threading.Lock()
        self._monitor = Monitor()
        self._thread: threading.Thread | None = None

    def require_idle(self) -> None:
        if (status := self.status).running:
            raise Refusal(f"“{status.title}” is still running. Wait for it, or stop it.")

    def start(self, title: str, work: Callable[[Monitor], None]) -> None:
        with self._lock:
            self.require_idle()
            self.status = JobStatus("running", title)
            self._monitor = Monitor(self._report, tell=self._note)
            self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._monitor.stop.set()

    def wait(self) -> JobStatus:
        if self._thread:
            self._thread.join()
        return self.status

    def _report(self, progress: Progress) -> None:
        self.status = replace(self.status, progress=progress)

    def _note(self, note: str) -> None:
        self.status = replace(self.status, notes=(*self.status.notes, note))

    def _run(self, work: Callable[[Monitor], None]) -> None:
        title = self.status.title
        try:
            work(self._monitor)
            ending = JobStatus("done", title)
        except Stopped:
            ending = JobStatus("stopped", title)
        except BaseException as error:
            log_fault(title, error)
            ending = JobStatus("failed", title, error=describe(error))
        release_memory()
        self.status = ending
