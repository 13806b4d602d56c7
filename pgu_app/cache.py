"""Files that can be made again, kept by a key of everything they depend on."""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path
from pydantic import BaseModel

from pgu_app.errors import refusing
from pgu_app.files import replacing

M = TypeVar("M", bound=BaseModel)
_SUFFIX = ".pgu-cache"


def gigabytes(variable: str, default: float) -> int:
    """A limit that the environment sets, in bytes."""
    with refusing(f"{variable} must be a number of gigabytes, such as {default}."):
        return int(float(os.environ.get(variable) or default) * 1e9)


def cache_limit() -> int:
    """Past it, the files used longest ago go."""
    return gigabytes("PGU_CACHE_GB", 20)


def cache_folder() -> Path:
    return Path(os.environ.get("PGU_CACHE") or user_cache_path("pgu-studio"))


@cache
def _program() -> str:
    """Another version of the code could compute something else from the same key."""
    digest = hashlib.sha256(f"{version('torch')} {version('diffusers')}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _path(key: object) -> Path:
    return cache_folder() / (
        hashlib.sha256(repr((_program(), key)).encode()).hexdigest()[:32] + _SUFFIX
    )


def recall(key: object) -> Path | None:
    with suppress(OSError):
        os.utime(path := _path(key))
        return path
    return None


def remember(key: object, write: Callable[[Path], object], size: int = 0) -> None:
    """A cache that cannot be written costs time later, and must not end a job now.

    It leaves the disk room for the run's own copy of `size` bytes, and that run's moments.
    """
    room = cache_limit()
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        if size > room or 5 * size > shutil.disk_usage(cache_folder()).free:
            return
        with replacing(_path(key)) as draft:
            write(draft)
        for file in sorted(cache_folder().glob(f"*{_SUFFIX}"), key=os.path.getmtime, reverse=True):
            if (room := room - file.stat().st_size) < 0:
                file.unlink()


def recall_model(key: object, kind: type[M]) -> M | None:
    if path := recall(key):
        with suppress(OSError, ValueError):
            return kind.model_validate_json(path.read_bytes())
    return None


def remember_model(key: object, value: BaseModel) -> None:
    remember(key, lambda draft: draft.write_bytes(value.model_dump_json().encode()))
