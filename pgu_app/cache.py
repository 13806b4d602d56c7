"""Files that can be made again, kept by a key of everything they depend on."""

import hashlib
import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel

from pgu_app.errors import Refusal, refusing
from pgu_app.files import replacing, sha256_of
from pgu_app.room import free_disk, same_disk
from pgu_app.sources import cache_folder

Key = tuple[Any, ...]
"""The kind of entry, then what it is computed from: JSON's values and settings."""

REVISIONS = {
    "images": 1,
    "latents": 1,
    "encoded": 1,
    "targets": 1,
    "subspace": 1,
    "spectrum": 1,
    "comparison": 1,
    "opened": 1,
    "erased": 1,
    "hardened": 2,
    "references": 1,
    "score": 2,
    "attack": 2,
    "attacked": 1,
}
"""Raise a kind's number when the same key comes to give another result. Any other change to the
program leaves the cache in use. tests/test_revisions.py notices one that needs a new number."""
HEADROOM = 2 * 10**9
"""Bytes that the cache leaves free on its disk, for the small files of a run."""
_SUFFIX, _CHECKSUM = ".pgu-cache", ".pgu-checksum"
_readers: dict[Path, WeakValueDictionary[int, Any]] = defaultdict(WeakValueDictionary)
_unchecked = math.inf
"""Bytes written since the cache was last held to its limit."""


def gigabytes(variable: str, default: float) -> int:
    """A limit that the environment sets, in bytes."""
    with refusing(f"{variable} must be a number of gigabytes, such as {default}."):
        return int(float(os.environ.get(variable) or default) * 1e9)


def cache_limit() -> int:
    """Past it, the files used longest ago go."""
    return gigabytes("PGU_CACHE_GB", 20)


def _path(key: Key) -> Path:
    text = json.dumps([REVISIONS[key[0]], key], default=lambda each: each.deciding, sort_keys=True)
    return cache_folder() / f"{key[0]}-{hashlib.sha256(text.encode()).hexdigest()[:32]}{_SUFFIX}"


def recall(key: Key) -> Path | None:
    """An entry that is not what was written is no entry."""
    with suppress(OSError):
        os.utime(path := _path(key))
        if path.with_suffix(_CHECKSUM).read_bytes() == sha256_of(path).encode():
            return path
    return None


def hold(path: Path, readers: Iterable[object]) -> None:
    """Keep an entry for as long as any of these maps it. Deleting it would free no space."""
    _readers[path].update((id(each), each) for each in readers)


def _entries() -> list[tuple[Path, int]]:
    """With their sizes, those used longest ago first."""
    found = []
    for file in cache_folder().glob(f"*{_SUFFIX}"):
        with suppress(OSError):  # Another process may be trimming too.
            found.append((file.stat(), file))
    return [(file, stat.st_size) for stat, file in sorted(found, key=lambda f: f[0].st_mtime_ns)]


def _drop(size: float) -> None:
    for file, own in _entries():
        if size > 0 and not _readers.get(file):
            with suppress(OSError):
                file.unlink()
                size -= own
                file.with_suffix(_CHECKSUM).unlink()


def reachable_disk(path: Path) -> int:
    """What is free there, and what the cache would give up."""
    ours = _entries() if same_disk(path, cache_folder()) else []
    return free_disk(path) + sum(size for file, size in ours if not _readers.get(file))


def _make_room(path: Path, size: int) -> int:
    """Returns what is then free."""
    if (short := size + HEADROOM - free_disk(path)) > 0 and same_disk(path, cache_folder()):
        _drop(short)
    return free_disk(path)


def require_disk(path: Path, size: int) -> None:
    """Before a large file is written. The cache gives way to it."""
    if size > (free := _make_room(path, size)):
        raise Refusal(
            f"The disk is full: {path.name} needs {size / 1e9:.1f} GB, and "
            f"{max(free, 0) / 1e9:.1f} GB are free. Free some space and start again. "
            "A run resumes from its last stage."
        )


def remember(key: Key, write: Callable[[Path], object], size: int = 0) -> Path | None:
    """A cache that cannot be written costs time later, and must not end a job now."""
    global _unchecked
    limit, path = cache_limit(), _path(key)
    with suppress(OSError):
        if size > limit or (size and _make_room(path, size) < size + HEADROOM):
            return None
        with replacing(path) as draft:
            write(draft)
            path.with_suffix(_CHECKSUM).write_bytes(sha256_of(draft).encode())
        # Listing the entries after every write would make a long sweep quadratic.
        if (_unchecked := _unchecked + path.stat().st_size) > limit / 100:
            _unchecked = 0
            _drop(sum(own for _, own in _entries()) - limit)
        return path
    return None


def recall_model[M: BaseModel](key: Key, kind: type[M]) -> M | None:
    if path := recall(key):
        with suppress(OSError, ValueError):
            return kind.model_validate_json(path.read_bytes())
    return None


def remember_model(key: Key, value: BaseModel) -> None:
    remember(key, lambda draft: draft.write_bytes(value.model_dump_json().encode()))
