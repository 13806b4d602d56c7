"""All that the server holds: one job, one loaded model, what the page shows, and the runs."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.harden.spectrum import Spectrum
from pgu_app.runs.history import OWNER, History, Viewer
from pgu_app.server.jobs import Jobs, JobStatus
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.visitors import Visitors
from pgu_app.sources import data_folder
from pgu_app.startup import load_engine

if TYPE_CHECKING:
    from pgu_app.study.defending import Defended
    from pgu_app.study.preparing import PreparedStudy
    from pgu_app.study.runner import StudyRun

_NOTHING = Snapshot()


@dataclass
class CurrentModel:
    """The loaded study, and what has been done to it on the page."""

    prepared: PreparedStudy
    defended: Defended
    """What the networks hold between jobs: the erased weights, until they are hardened."""
    spectra: dict[tuple[str, ...], Spectrum] = field(default_factory=dict)
    """Of the retain sets that the user has typed."""
    run: StudyRun | None = None
    """The arms on the chart."""


class ServerState:
    """Each action checks its settings at once, then does its work as a background job.

    The modules that need torch are imported inside jobs, so the page is up before they are.
    """

    def __init__(self, runs: Path | None = None) -> None:
        self.jobs, self.snapshot, self._showing = Jobs(), Snapshot(), Lock()
        self.history = History(runs or data_folder() / "runs")
        self.visitors = Visitors(self.history)
        self.served = Path(tempfile.gettempdir())
        """Where files are put for download, so that the runs need not be opened to the server."""
        self._downloads: list[Path] = []
        self.current: CurrentModel | None = None

    def require_model(self) -> CurrentModel:
        if self.current is None:
            raise Refusal("No model is loaded. Load one on the Model tab.")
        return self.current

    @property
    def uploads_in_use(self) -> str:
        """A text that names every upload which the loaded model needs."""
        return repr((self.snapshot.loaded and self.snapshot.loaded.study, self.snapshot.form))

    def seen_by(self, viewer: Viewer = OWNER) -> Snapshot:
        """A visitor is shown nothing of the loaded model or the job."""
        runs = self.history.entries(viewer)
        if viewer.trusted:
            return replace(self.snapshot, runs=runs, visitors=len(self.visitors))
        return replace(_NOTHING, viewer=viewer, runs=runs, place=self.visitors.place(viewer))

    def status_for(self, viewer: Viewer) -> JobStatus:
        return self.jobs.status if viewer.trusted else JobStatus()

    def stop(self) -> None:
        """The job, or if there is none, the visitors' demos."""
        self.jobs.stop() if self.jobs.status.running else self.visitors.leave()

    def show(self, **changes: Any) -> None:
        with self._showing:
            before, self.snapshot = self.snapshot, replace(self.snapshot, **changes)
        if (old := before.exported) and old is not self.snapshot.exported:
            shutil.rmtree(old.file.parent, ignore_errors=True)

    def start(self, title: str, work: Callable[[Monitor], None], loaded: bool = False) -> None:
        """A job that does not work on the `loaded` model has the device to itself."""
        if loaded:
            self.require_model()

        def with_engine(monitor: Monitor) -> None:
            monitor.say("Starting the engine")
            load_engine()
            if loaded:
                self.require_model().prepared.return_to_device()
            elif self.current:
                self.current.prepared.leave_device()
            work(monitor)

        self.jobs.start(title, with_engine)

    def download(self, name: str) -> Path:
        self.served.mkdir(parents=True, exist_ok=True)
        self._downloads.append(folder := Path(tempfile.mkdtemp(prefix="pgu-", dir=self.served)))
        return folder / name

    def close(self) -> None:
        self.jobs.stop()
        self.jobs.wait()
        self.visitors.close()
        for folder in self._downloads:
            shutil.rmtree(folder, ignore_errors=True)
