"""Files that can be made again, kept by a key of everything they depend on."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from pgu_app.files import replacing

LIMIT = 10 * 10**9
"""Bytes. Past it, the files used longest ago go."""
_SUFFIX = ".pgu-cache"


def _path(key: object) -> Path:
    folder = Path(os.environ.get("PGU_CACHE") or user_cache_path("pgu-studio"))
    return folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}{_SUFFIX}"


def recall(key: object) -> Path | None:
    with suppress(OSError):
        os.utime(path := _path(key))
        return path
    return None


def remember(key: object, write: Callable[[Path], object]) -> None:
    """A cache that cannot be written costs time later, and must not end a job now."""
    with suppress(OSError):
        with replacing(path := _path(key)) as draft:
            write(draft)
        used = 0
        for file in sorted(path.parent.glob(f"*{_SUFFIX}"), key=os.path.getmtime, reverse=True):
            used += file.stat().st_size
            if used > LIMIT:
                file.unlink()
