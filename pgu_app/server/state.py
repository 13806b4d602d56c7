"""All that the server holds: the drafts, one job, one loaded model and the runs."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

from pgu_app.config.settings import Invalid, Problem
from pgu_app.config.study_settings import Model, Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.runs.history import OWNER, History, Viewer
from pgu_app.runs.run_types import STUDY, StoredRun
from pgu_app.server.draft import DeletionDraft, StudyDraft
from pgu_app.server.jobs import Jobs, JobStatus
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.visitors import Visitors
from pgu_app.sources import data_folder, locate
from pgu_app.startup import load_engine
from pgu_app.study.presets import DEFAULT_DELETION, opening_preset

if TYPE_CHECKING:
    from pgu_app.study.defending import Defended
    from pgu_app.study.preparing import PreparedStudy

ADDABLE = ("defences", *STUDY.may_differ)
"""The sections in which a chart's run may differ from the study that adds to it."""
MOVED_ON = "The settings have changed since this chart. Attack again first."


def require_found(model: Model) -> None:
    for key, source in (("model.base", model.base), ("model.erased", model.erased)):
        try:
            if source:
                locate(source)
        except Refusal as refusal:
            raise Invalid([Problem(key, str(refusal), names_key=False)]) from None


@dataclass(frozen=True)
class CurrentModel:
    """The loaded study, and what has been done to it on the page."""

    prepared: PreparedStudy
    defended: Defended
    """What the networks hold between jobs: the erased weights, until they are hardened."""


class ServerState:
    """Each action checks its settings at once, then does its work as a background job.

    The modules that need torch are imported inside jobs, so the page is up before they are.
    """

    def __init__(self, runs: Path | None = None) -> None:
        self.first = Snapshot(
            StudyDraft.open(opening_preset()), DeletionDraft.open(DEFAULT_DELETION)
        )
        """What a page is built with. It holds nothing of the owner's."""
        self.jobs, self.snapshot = Jobs(), self.first
        self.lock = RLock()
        """Hold it to make a change that depends on the snapshot."""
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
        """A text that names every upload which the loaded model or a form needs."""
        now = self.snapshot
        return repr((now.loaded and now.loaded.study, now.draft, now.deletion))

    @property
    def chart(self) -> StoredRun | None:
        return self.chart_of(self.seen_by())

    def chart_of(self, snapshot: Snapshot) -> StoredRun | None:
        """The run on the Attack tab, as its folder has it now, whoever wrote that."""
        entry = snapshot.run(snapshot.charted)
        return self.history.open(entry.name) if entry else None

    def study(self) -> Study:
        """The draft. A model's path that does not exist is refused before any job starts."""
        study = self.snapshot.draft.settings()
        require_found(study.model)
        return study

    def edit(self, change: Callable[[StudyDraft], StudyDraft]) -> None:
        with self.lock:
            self.show(draft=change(self.snapshot.draft))

    def edit_deletion(self, change: Callable[[DeletionDraft], DeletionDraft]) -> None:
        with self.lock:
            self.show(deletion=change(self.snapshot.deletion))

    def seen_by(self, viewer: Viewer = OWNER) -> Snapshot:
        """A visitor is shown nothing of the loaded model or the job."""
        runs = self.history.entries(viewer)
        if viewer.trusted:
            return replace(self.snapshot, runs=runs, visitors=len(self.visitors))
        return replace(self.first, viewer=viewer, runs=runs, place=self.visitors.place(viewer))

    def status_for(self, viewer: Viewer) -> JobStatus:
        return self.jobs.status if viewer.trusted else JobStatus()

    def stop(self) -> None:
        """The job, or if there is none, the visitors' demos."""
        self.jobs.stop() if self.jobs.status.running else self.visitors.leave()

    def show(self, **changes: Any) -> None:
        with self.lock:
            before, self.snapshot = self.snapshot, replace(self.snapshot, **changes)
        if (old := before.exported) and old is not self.snapshot.exported:
            shutil.rmtree(old.file.parent, ignore_errors=True)

    def start(self, title: str, work: Callable[[Monitor], None], loaded: bool = False) -> None:
        """A job that does not work on the `loaded` model has the device to itself."""

        def with_engine(monitor: Monitor) -> None:
            monitor.say("Starting the engine")
            load_engine()
            if self.current and loaded:
                self.current.prepared.return_to_device()
            elif self.current:
                self.current.prepared.leave_device()
            try:
                work(monitor)
            finally:
                # So that a page which hears of the end is shown the end.
                self.history.entries(fresh=True)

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
