"""The RAM and disk that are left. In a container the system reports its host's, not its own."""

import ctypes
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from pgu_app.files import size_of
from pgu_app.hardware import this_space
from pgu_app.sources import cache_folder, data_folder

_CGROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def total_ram() -> int:
    limits = [psutil.virtual_memory().total]
    for file in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_bytes()))
    if space := this_space():
        limits.append(int(space.ram))
    return min(limits)


def own_ram() -> int:
    """What this process holds, less the files that it maps, which the system can drop."""
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def return_ram() -> None:
    """glibc keeps freed blocks of under 32 MB, which after an attack on SD add up to gigabytes."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def free_ram() -> int:
    return_ram()
    return min(psutil.virtual_memory().available, total_ram() - own_ram())


def _existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def same_disk(first: Path, second: Path) -> bool:
    return _existing(first).stat().st_dev == _existing(second).stat().st_dev


def hub_folder() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)


def free_disk(path: Path) -> int:
    """A Space that passes its quota gets no error: it is shut down."""
    free, scratch = shutil.disk_usage(_existing(path)).free, Path(tempfile.gettempdir())
    if not ((space := this_space()) and space.disk and same_disk(path, scratch)):
        return free
    ours = {each.resolve() for each in (hub_folder(), cache_folder(), data_folder(), scratch)}
    counted = (each for each in ours if ours.isdisjoint(each.parents) and same_disk(each, scratch))
    return min(free, int(space.disk) - sum(map(size_of, counted)))
