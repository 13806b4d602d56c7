"""The files of a folder or zip of images."""

import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from pgu_app.errors import Refusal, refusing
from pgu_app.files import is_litter

IMAGES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".webp",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".avif",
    ".heic",
    ".heif",
)
MOST_FILES, LARGEST_FILE = 500_000, 500 * 10**6
"""In a zip."""

Files = Mapping[PurePosixPath, Callable[[], bytes]]


@dataclass(frozen=True)
class Item:
    path: PurePosixPath
    caption: str
    read: Callable[[], bytes]
    source: str = ""
    """Of the caption."""


def folded(path: object) -> str:
    """macOS stores accents apart from their letters, and it and Windows ignore case."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _natural(path: PurePosixPath) -> list[object]:
    pieces = re.split(r"([0-9]+)", folded(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _bounded(path: PurePosixPath, size: int, read: Callable[[], bytes]) -> Callable[[], bytes]:
    """A large file that is never read, such as a video among the pictures, does no harm."""

    def refuse() -> bytes:
        raise Refusal(f"{path} unpacks to over {LARGEST_FILE // 10**6} MB. Make it smaller.")

    return read if size <= LARGEST_FILE else refuse


def list_files(source: Path) -> Files:
    """A zip is read where it is, so no name in it can place a file."""
    files: dict[PurePosixPath, Callable[[], bytes]] = {}
    if source.is_dir():
        for folder, _, names in os.walk(source, followlinks=True):
            for file in (Path(folder, name) for name in names):
                files[PurePosixPath(file.relative_to(source).as_posix())] = file.read_bytes
    else:
        with refusing(f"{source.name} is not a folder or a whole zip with UTF-8 file names."):
            archive = zipfile.ZipFile(source, metadata_encoding="utf-8")
        if len(archive.infolist()) > MOST_FILES:
            raise Refusal(f"{source.name} has over {MOST_FILES:,} files. Split it.")
        for entry in archive.infolist():
            if not entry.is_dir():
                path = PurePosixPath(entry.filename.replace("\\", "/"))
                files[path] = _bounded(path, entry.file_size, partial(archive.read, entry))
    return {path: files[path] for path in sorted(files, key=_natural) if not is_litter(path)}


def read_bytes(files: Files, path: PurePosixPath) -> bytes:
    with refusing(f"{path} could not be read."):
        return files[path]()
