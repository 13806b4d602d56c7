"""Visitors' runs of the demo: a short queue, each run on the CPU in a process of its own."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread

from pgu_app.errors import Refusal
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.history import History, Viewer
from pgu_app.study.presets import DEFAULT

QUEUE, STORED_DEMOS = 4, 10
"""Visitors who can wait or run at once, and their runs that stay on disk."""
SETTINGS = ["device=cpu", "reuse=false"]


class Visitors:
    def __init__(self, history: History) -> None:
        self._history, self._lock = history, Lock()
        self._queue: list[str] = []
        self._running: tuple[str, subprocess.Popen[bytes]] | None = None
        self._thread: Thread | None = None

    def place(self, viewer: Viewer) -> int | None:
        """How many are ahead of this visitor, or None if they are not in the queue."""
        queue = self._queue.copy()
        return queue.index(viewer.name) if viewer.name in queue else None

    def join(self, viewer: Viewer) -> None:
        with self._lock:
            if viewer.name in self._queue:
                raise Refusal("Your demo is already on its way.")
            if len(self._queue) >= QUEUE:
                raise Refusal("The queue is full. Try again in a few minutes.")
            self._history.require_room()
            self._queue.append(viewer.name)
            if not self._thread:
                self._thread = Thread(target=self._serve, daemon=True)
                self._thread.start()

    def leave(self, viewer: Viewer | None = None) -> None:
        """Stop this visitor's demo. With none named, stop them all."""
        with self._lock:
            self._queue = [name for name in self._queue if viewer and name != viewer.name]
            if self._running and self._running[0] not in self._queue:
                self._running[1].kill()
                self._running = None

    def forget(self, viewer: Viewer) -> None:
        """Delete the runs that this visitor started."""
        if self.place(viewer) is not None:
            raise Refusal("Stop your demo first.")
        for entry in self._history.entries(viewer, fresh=True):
            if entry.visitor == viewer.name and entry.status != "running" and not entry.published:
                self._history.delete(entry.name, viewer)
        if any(entry.visitor == viewer.name for entry in self._history.entries(viewer)):
            raise Refusal("The owner has published a run of yours, so that one stays.")

    def __len__(self) -> int:
        return len(self._queue)

    def close(self) -> None:
        self.leave()
        if thread := self._thread:
            thread.join()

    def _launch(self, visitor: str) -> tuple[Path, subprocess.Popen[bytes]]:
        demos = [e for e in self._history.entries(fresh=True) if e.visitor and not e.published]
        for old in demos[STORED_DEMOS - 1 :]:
            with suppress(Refusal):
                self._history.delete(old.name)
        (out := self._history.new_folder("visitor demo").absolute()).mkdir(parents=True)
        (out / ".visitor").write_text(visitor, encoding="utf-8")
        changes = (word for setting in SETTINGS for word in ("--set", setting))
        arguments = "run", DEFAULT, *changes, "--out", str(out)
        command = [sys.executable, "-m", "pgu_app.tethered", *arguments]
        # A Space does not install the package, which is found from the folder around it.
        around = Path(__file__).parents[2]
        return out, subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, cwd=around
        )

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._thread = None
                    return
                visitor = self._queue[0]
                try:
                    out, process = self._launch(visitor)
                    self._running = visitor, process
                except Refusal, OSError:
                    self._queue.remove(visitor)
                    continue
            with process:
                process.wait()
            if not RunFolder(out).result.exists():
                shutil.rmtree(out, ignore_errors=True)
            with self._lock:
                # One who stopped their demo has left already, and may have joined again.
                if self._running:
                    self._queue.remove(visitor)
                self._running = None
