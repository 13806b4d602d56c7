"""A hash of what a model's files hold, wherever they lie and whatever lies beside them."""

import hashlib
from functools import lru_cache
from pathlib import Path, PurePosixPath

from pgu_app.checkpoints.folders import files_near
from pgu_app.checkpoints.hub import CHECKER, fetch
from pgu_app.checkpoints.layout import model_files, model_root
from pgu_app.events import Monitor
from pgu_app.files import sha256_of


@lru_cache(maxsize=256)
def _hashed(file: Path, state: tuple[int, ...]) -> str:
    return sha256_of(file)


def file_hash(file: Path) -> str:
    """A large file is read again only once the system says that it has been written."""
    if (stat := file.stat()).st_size <= 10**8:
        return sha256_of(file)
    return _hashed(file.absolute(), (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def model_hash(source: str, monitor: Monitor, prefix: str = "") -> str:
    """A file's own SHA-256, or one of all the files that loading a folder reads."""
    if not (path := fetch(source, monitor, prefix=prefix)).is_dir():
        return file_hash(path)
    root = model_root(files := files_near(path), PurePosixPath(), source)
    read = monitor.muted().track("", sorted(model_files(files, root, CHECKER, prefix, source)))
    hashes = [(str(file.relative_to(root)), file_hash(path / file)) for file in read]
    return hashlib.sha256(repr(hashes).encode()).hexdigest()
