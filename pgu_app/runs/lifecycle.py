"""The life of every run: it locks its folder, records its result as it grows, reports and ends."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import RLock
from typing import Any

from pgu_app.config.registry import resolve
from pgu_app.config.settings import RunSettings
from pgu_app.errors import Stopped, describe
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.result import RunResult, RunStatus

WRITE_REPORT = "pgu_app.report.documents:write_report"
"""Imported when a run ends, so that no runner depends on how a result is drawn."""


@dataclass
class Record[R: RunResult]:
    """A run's result. Each change is on disk before anyone hears of it."""

    folder: RunFolder
    settings: RunSettings
    result: R
    publish: Callable[[R], None]
    derive: Callable[[R], R]
    lock: RLock = field(default_factory=RLock)
    """Hold it to make a change that depends on the result."""

    def _changed(self, changes: Mapping[str, Any]) -> R:
        return self.derive(self.result.model_copy(update=changes))

    def update(self, **changes: Any) -> None:
        with self.lock:
            self.result = self._changed(changes)
            self.folder.write_result(self.result)
            self.publish(self.result)

    def end(self, status: RunStatus, error: str | None = None) -> None:
        """The report comes first, so that a run which says it has ended has one."""
        with self.lock:
            self.result = self._changed({"status": status, "error": error})
            resolve(WRITE_REPORT)(self.folder, self.result, self.settings)
            self.update()


@contextmanager
def recording[R: RunResult](
    folder: RunFolder,
    begin: Callable[[], tuple[RunSettings, R]],
    publish: Callable[[R], None] = lambda result: None,
    derive: Callable[[R], R] = lambda result: result,
) -> Iterator[Record[R]]:
    """However the block ends, the folder says so and has a report.

    `begin` gives the settings and the result to go on from. It runs once the folder is locked,
    since another process may have added to it. `derive` fills in what follows from each change.
    """
    with folder.locked():
        record = Record(folder, *begin(), publish, derive)
        folder.write_settings(record.settings)
        record.update(status="running", error=None)
        try:
            yield record
        except Stopped, KeyboardInterrupt:
            record.end("stopped")
            raise
        except Exception as error:
            # On a full disk this fails too, and the run is left to show as interrupted.
            with suppress(OSError):
                record.end("failed", describe(error))
            raise
        record.end("done")


def write_run(folder: RunFolder, settings: RunSettings, result: RunResult) -> None:
    """Store a run that has ended elsewhere."""
    with recording(folder, lambda: (settings, result)):
        pass
