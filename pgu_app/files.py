"""Writing files so that none is seen half written and none of the user's is replaced."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from pgu_app.errors import Refusal

_SCRATCH = ".pgu-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write a file or folder at the path this yields. It becomes `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=_SCRATCH, dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        yield draft
        draft.replace(path)


def sweep_up(folder: Path) -> None:
    """Remove the drafts of a process that was killed. No other may be writing there."""
    for depth in ("", "*/", "samples/*/"):
        for scratch in list(folder.glob(f"{depth}{_SCRATCH}*")):
            shutil.rmtree(scratch, ignore_errors=True)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def size_of(folder: Path) -> int:
    total = 0
    for place, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # A running job replaces its files.
                total += Path(place, name).lstat().st_size
    return total


def require_unused(path: Path, folder: bool = True) -> None:
    empty = folder and path.is_dir() and not any(path.iterdir())
    if not empty and (path.exists() or path.is_symlink()):
        other = "new or empty folder" if folder else "new file"
        raise Refusal(f"{path} is already in use, and is never overwritten. Name a {other}.")


def slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+(?:\.\d+)?", text.lower()))[:60]


def is_litter(path: PurePath) -> bool:
    """What operating systems and notebooks leave in a folder. `path` is relative to it."""
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
