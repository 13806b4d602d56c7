"""The user's own training images: a folder or zip, its captions and its stages."""

import math
import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from pgu_app.attack.captions import TABLES, decode, read_table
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
SIDECARS = (".txt", ".caption")
MOST_FILES, LARGEST_FILE = 500_000, 500 * 10**6
"""In a zip."""
_HELD_BACK = ("test", "val", "valid", "validation")

Files = Mapping[PurePosixPath, Callable[[], bytes]]


@dataclass(frozen=True)
class Item:
    path: PurePosixPath
    caption: str
    read: Callable[[], bytes]


def _key(path: object) -> str:
    """macOS stores accents apart from their letters, and it and Windows ignore case."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _natural(path: PurePosixPath) -> list[object]:
    pieces = re.split(r"([0-9]+)", _key(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _bounded(path: PurePosixPath, size: int, read: Callable[[], bytes]) -> Callable[[], bytes]:
    """A large file that is never read, such as a video among the pictures, does no harm."""

    def refuse() -> bytes:
        raise Refusal(f"{path} unpacks to over {LARGEST_FILE // 10**6} MB. Make it smaller.")

    return read if size <= LARGEST_FILE else refuse


def _list(source: Path) -> Files:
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


def _text(files: Files, path: PurePosixPath) -> bytes:
    with refusing(f"{path} could not be read."):
        return files[path]()


def _from_tables(files: Files, images: list[PurePosixPath]) -> list[Item]:
    known = {_key(path): path for path in images} | {str(path): path for path in images}
    tables = [path for path in files if path.name.lower() in TABLES]
    if len({table.parent for table in tables}) < len(tables):
        raise Refusal("A folder has both metadata.jsonl and metadata.csv. Keep one.")
    items = []
    for table in tables:
        for where, name, caption in read_table(_text(files, table), str(table)):
            named = table.parent / name.replace("\\", "/")
            if not (path := known.get(str(named)) or known.get(_key(named))):
                raise Refusal(f"{where} names {name}, which is not among the images.")
            items.append(Item(path, caption, files[path]))
    return items


def _caption(
    path: PurePosixPath, files: Files, sidecars: Mapping[str, PurePosixPath], top: int
) -> str:
    """The first line of the image's sidecar, or else the name of its stage's folder."""
    for name in (_key(stem) + end for stem in (path.with_suffix(""), path) for end in SIDECARS):
        if sidecar := sidecars.get(name):
            if not (text := decode(_text(files, sidecar), str(sidecar)).strip()):
                raise Refusal(f"{sidecar} is empty. Write the image's caption in it.")
            return " ".join(text.splitlines()[0].split())
    # Stage numbers and kohya's repeat counts are no part of a caption.
    label, numbered = re.subn(r"(?i)^(stage|step|c)?[ _-]*[0-9]+([ _.-]+|$)", "", path.parent.name)
    if label and (numbered or len(path.parent.parts) > top):
        return label.replace("_", " ")
    raise Refusal(
        f"{path} has no caption. Add a metadata.csv with file_name and text columns, put "
        f"{path.stem}.txt beside it, or sort the images into folders named for what they show."
    )


def _images(source: Path, files: Files) -> list[PurePosixPath]:
    if not (images := [path for path in files if path.suffix.lower() in IMAGES]):
        raise Refusal(f"{source.name} holds no images. Give PNG, JPEG, WebP, TIFF or AVIF files.")
    return images


def read_images(source: Path) -> list[Item]:
    """A single image, or all of a folder's or zip's, in the order of their names."""
    if source.suffix.lower() in IMAGES and source.is_file():
        return [Item(PurePosixPath(source.name), "", source.read_bytes)]
    files = _list(source)
    return [Item(path, "", files[path]) for path in _images(source, files)]


def read_stages(source: Path, per_stage: int, most: int) -> dict[str, list[Item]]:
    """A folder a stage, or else runs of `per_stage` images, longer if that makes over `most`."""
    files = _list(source)
    splits = {
        path.parents[-1 - i] / part
        for path in files
        for i, part in enumerate(path.parts[:-1])
        if part == "train"
    }
    unused = {split.with_name(name) for split in splits for name in _HELD_BACK}
    files = {path: read for path, read in files.items() if unused.isdisjoint(path.parents)}
    images = _images(source, files)
    if any(path.name == "metadata.parquet" for path in files):
        raise Refusal("metadata.parquet is not read. Save it as metadata.csv or metadata.jsonl.")
    top = len(PurePosixPath(os.path.commonpath([path.parent for path in images])).parts)
    items = _from_tables(files, images)
    listed, sidecars = {item.path for item in items}, {_key(path): path for path in files}
    items += [
        Item(path, _caption(path, files, sidecars, top), files[path])
        for path in images
        if path not in listed
    ]
    stages: dict[str, list[Item]] = {}
    for item in items:
        stages.setdefault(
            "/".join(item.path.parent.parts[top : top + 1]) or "top folder", []
        ).append(item)
    if len(stages) > 1:
        return stages
    size = max(per_stage, math.ceil(len(items) / most))
    runs = {at: items[at : at + size] for at in range(0, len(items), size)}
    return {f"images {at + 1}–{at + len(run)}": run for at, run in runs.items()}
