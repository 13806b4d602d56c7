"""The runs in the data folder: listed, opened, marked, packed and deleted."""

import json
import re
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from secrets import token_hex
from typing import Any

from pgu_app.cache import gigabytes, require_disk
from pgu_app.errors import Refusal
from pgu_app.files import is_litter, size_of, slug
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.run_types import RUN_TYPES, RunType, StoredRun, open_run, stored_type
from pgu_app.sources import uploads_folder

EARLIER_REQUESTS = ".earlier-requests"
"""In a deletion's folder: the settings of each request, which name its uploads."""
UNKNOWN = "unknown"
FRESH = 0.3
"""Seconds for which a listing serves every page."""


@dataclass(frozen=True)
class Viewer:
    """Whoever a request comes from. A visitor's name is a hash of their cookie."""

    name: str
    trusted: bool
    account: str = ""
    """What they are signed in as, if they are."""


OWNER = Viewer("owner", True)


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    subject: str
    status: str
    verdict: str
    changed: int
    size: int
    title: str = ""
    published: bool = False
    visitor: str = ""

    @property
    def when(self) -> str:
        return f"{datetime.fromtimestamp(self.changed / 1e9):%Y-%m-%d %H:%M}"

    @property
    def label(self) -> str:
        """No two runs have the same. The page names a folder after the time that it began."""
        begun = re.fullmatch(r"(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)-.*-(\w{4})", self.name)
        which = begun.expand(r"\1-\2-\3 \4:\5 #\7") if begun else self.name
        return " · ".join(filter(None, [f"{self.subject} ({self.kind})", self.title, which]))

    @property
    def type(self) -> RunType | None:
        return RUN_TYPES.get(self.kind)

    def belongs_to(self, viewer: Viewer) -> bool:
        return viewer.trusted or self.visitor == viewer.name


@lru_cache(maxsize=4096)
def _entry(path: Path, changed: int) -> Entry:
    """A folder that cannot be read is listed too, so that it can be downloaded or deleted."""
    title = ""
    try:
        data: dict[str, Any] = json.loads((path / "result.json").read_bytes())
        kind = run_type.name if (run_type := stored_type(data)) else UNKNOWN
        verdict = str(data["verdict"])
        with suppress(Refusal):
            title = RunFolder(path).read_settings(run_type.settings).title if run_type else ""
        if release := data.get("release"):
            verdict = " ".join([release["headline"], *release["caveats"], verdict])
        found = kind, str(data.get("concept", "images")), str(data["status"]), verdict
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        found = UNKNOWN, "", "unreadable", "Its result.json could not be read."
    return Entry(path.name, *found, changed, size_of(path), title)


@lru_cache(maxsize=3)
def _opened(path: Path, changed: int, status: str) -> StoredRun:
    """Few are kept, since a run at 512 px has a quarter of a gigabyte of pictures."""
    return open_run(path)


@lru_cache(maxsize=256)
def _shared(entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
    """Equal listings are one object, since a page tells news by identity."""
    return entries


class History:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._listed: tuple[float, tuple[Entry, ...]] = 0, ()

    def _scan(self) -> Iterator[Entry]:
        for file in self.root.glob("[!.]*/result.json"):
            with suppress(OSError):
                entry, mark = (
                    _entry(file.parent, file.stat().st_mtime_ns),
                    file.with_name(".visitor"),
                )
                if entry.status == "running" and not RunFolder(file.parent).busy:
                    entry = replace(entry, status="interrupted")
                visitor = mark.read_text(encoding="utf-8") if mark.exists() else ""
                yield replace(
                    entry, published=file.with_name(".published").exists(), visitor=visitor
                )

    def entries(self, viewer: Viewer = OWNER, fresh: bool = False) -> tuple[Entry, ...]:
        """What the viewer may see, newest first."""
        if fresh or time.monotonic() > self._listed[0]:
            found = sorted(self._scan(), key=lambda entry: entry.changed, reverse=True)
            self._listed = time.monotonic() + FRESH, _shared(tuple(found))
        every = self._listed[1]
        if viewer.trusted:
            return every
        return _shared(tuple(each for each in every if each.published or each.belongs_to(viewer)))

    def find(self, name: str, viewer: Viewer = OWNER) -> Entry:
        """Only a listed name is ever joined to a path."""
        for fresh in (False, True):
            if found := [each for each in self.entries(viewer, fresh) if each.name == name]:
                return found[0]
        raise Refusal("There is no such run. Choose one from the list.")

    def folder(self, name: str, viewer: Viewer = OWNER) -> RunFolder:
        return RunFolder(self.root / self.find(name, viewer).name)

    def open(self, name: str, viewer: Viewer = OWNER) -> StoredRun:
        entry = self.find(name, viewer)
        return _opened(self.root / entry.name, entry.changed, entry.status)

    @property
    def limit(self) -> int:
        return gigabytes("PGU_DATA_GB", 100)

    def require_room(self) -> None:
        used = sum(entry.size for entry in self.entries(fresh=True)) + size_of(uploads_folder())
        if used >= self.limit:
            raise Refusal(
                f"Runs and uploads take {used / 1e9:.1f} GB, and the limit is {self.limit / 1e9:g} "
                "GB. Delete some on the History tab, or raise PGU_DATA_GB."
            )

    def new_folder(self, subject: str) -> Path:
        self.require_room()
        return self.root / f"{datetime.now():%Y%m%d-%H%M%S}-{slug(subject)}-{token_hex(2)}"

    def publish(self, name: str, published: bool) -> None:
        mark = self.folder(name).path / ".published"
        mark.touch() if published else mark.unlink(missing_ok=True)
        self.entries(fresh=True)

    def delete(self, name: str, viewer: Viewer = OWNER, in_use: str = "") -> None:
        """With the uploads that only it used."""
        self.entries(fresh=True)
        if not (entry := self.find(name, viewer)).belongs_to(viewer):
            raise Refusal("This run is not yours to delete.")
        if entry.published and not viewer.trusted:
            raise Refusal("The owner has published this run, so only they can delete it.")
        with (folder := self.folder(name, viewer)).locked():
            # A link is removed, and the run that it points to stays.
            named = b"" if folder.path.is_symlink() else _naming_uploads(folder.path)
            (folder.path if folder.path.is_symlink() else folder.result).unlink()
        shutil.rmtree(folder.path, ignore_errors=True)
        self.drop_uploads(in_use, among=named)
        self.entries(fresh=True)

    def drop_uploads(self, in_use: str, among: bytes | None = None) -> None:
        """Delete the uploads that no stored run, saved preset or the text `in_use` names."""
        presets = (file.read_bytes() for file in uploads_folder().parent.glob("presets/*.yaml"))
        named = b"".join([in_use.encode(), *map(_naming_uploads, self.root.glob("*")), *presets])
        for folder in list(uploads_folder().glob("*")):
            if (name := folder.name.encode()) not in named and (among is None or name in among):
                shutil.rmtree(folder)

    def pack(self, name: str, part: str, file: Path, deleted_images: bool = False) -> None:
        run_type = self.find(name).type
        private = (run_type.private if run_type else True) and not deleted_images
        with (folder := self.folder(name)).locked():
            write_zip(folder.path / part, file, shows_images if private else lambda path: False)


def _naming_uploads(run: Path) -> bytes:
    files = run / "settings.yaml", run / EARLIER_REQUESTS
    return b"".join(file.read_bytes() for file in files if file.is_file())


def shows_images(path: Path) -> bool:
    """Of a deletion's files. The reports of release 0.2.0 have the pictures inside."""
    inside = path.name == "report.html" and b'<img src="data:' in path.read_bytes()
    return inside or path.suffix == ".png"


def write_zip(
    folder: Path, file: Path, left_out: Callable[[Path], bool] = lambda path: False
) -> None:
    """Weights and pictures hardly compress, so they are only stored."""
    require_disk(file, size_of(folder))
    with zipfile.ZipFile(file, "x", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            if not (is_litter(path.relative_to(folder)) or left_out(path)):
                archive.write(path, path.relative_to(folder.parent))
