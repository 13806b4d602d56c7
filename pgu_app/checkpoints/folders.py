"""Reading the tensors of a pipeline, of one network's folder, or of a zip of either."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from pgu_app.checkpoints.layout import INDEX, model_root, weight_files
from pgu_app.checkpoints.tensor_files import AGAIN, Contents, is_archive, read_file
from pgu_app.checkpoints.weights import PARTS
from pgu_app.errors import Refusal, refusing
from pgu_app.files import is_litter

LARGEST_ARCHIVE, MOST_FILES = 50 * 10**9, 100_000


@dataclass(frozen=True)
class Source:
    """What a path holds, under the names that it uses."""

    contents: Contents
    files: list[Path]
    folder: Path | None = None

    @property
    def pipeline(self) -> Path | None:
        return self.folder if self.folder and (self.folder / INDEX).exists() else None


def read_config(path: Path) -> dict[str, Any]:
    with refusing(f"{path} could not be read. {AGAIN}"):
        return dict(json.loads(path.read_bytes()))


def configuration(folder: Path) -> str:
    """A hash of what a model's folder holds beside its weights: configs and vocabularies."""
    files = sorted(f for depth in ("*", "*/*") for f in folder.glob(depth))
    texts = (f for f in files if f.suffix in (".json", ".txt") and not f.name.startswith("."))
    return hashlib.sha256(b"".join(f.read_bytes() for f in texts)).hexdigest()


def prediction_type(pipeline: Path) -> str:
    scheduler = read_config(pipeline / "scheduler" / "scheduler_config.json")
    return scheduler.get("prediction_type", "epsilon")


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The path itself, or for a zip a folder of its files that lasts as long as the block."""
    if path.is_dir() or not is_archive(path):
        yield path
        return
    with TemporaryDirectory(prefix="pgu-", ignore_cleanup_errors=True) as folder:
        with refusing(f"{path.name} could not be unpacked."), zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            if size > LARGEST_ARCHIVE or len(archive.infolist()) > MOST_FILES:
                limits = f"{LARGEST_ARCHIVE // 10**9} GB or {MOST_FILES:,} files"
                raise Refusal(f"{path.name} unpacks to over {limits}. Zip the model alone.")
            if size > shutil.disk_usage(folder).free:
                raise Refusal(f"{path.name} unpacks to {size / 1e9:.1f} GB, more than is free.")
            archive.extractall(folder)
        yield Path(folder)


def files_near(path: Path) -> list[PurePosixPath]:
    """Three levels reach a pipeline's weights from the folder around it."""
    found = (
        file.relative_to(path) for depth in (1, 2, 3) for file in path.glob("/".join("*" * depth))
    )
    return [PurePosixPath(file.as_posix()) for file in found if not is_litter(file)]


def pipeline_root(path: Path, name: str) -> Path:
    """The model's own folder."""
    return path / model_root(files_near(path), PurePosixPath(), name)


def read_source(path: Path, name: str) -> Source:
    if not path.is_dir():
        return Source(read_file(path), [path])
    folder = pipeline_root(path, name)
    if not (folder / INDEX).exists():
        return _read_network(folder, name)
    kind = read_config(folder / INDEX).get("_class_name")
    if kind != "StableDiffusionPipeline":
        family = "an SDXL model" if "XL" in str(kind) else "another network"
        raise Refusal(f"{name} is a {kind}: {family}. Only Stable Diffusion 1.x is supported.")
    parts = {part: _read_network(folder / part, f"{name}/{part}") for part in ("unet", *PARTS)}
    tensors = {
        f"{part}.{key}": tensor
        for part, source in parts.items()
        for key, tensor in source.contents.tensors.items()
    }
    files_read = [file for source in parts.values() for file in source.files]
    return Source(Contents(tensors, parts["unet"].contents.metadata), files_read, folder)


def _read_network(folder: Path, name: str) -> Source:
    names = [file.name for file in folder.glob("*") if not is_litter(Path(file.name))]
    if not (chosen := weight_files(names, name)):
        raise Refusal(f"{name} lacks its weights. {AGAIN}")
    files = [folder / file for file in chosen]
    first, *others = map(read_file, files)
    for contents in others:
        first.tensors.update(contents.tensors)
    return Source(first, files, folder)
