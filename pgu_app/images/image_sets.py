"""The user's own training images: a folder or zip, its captions and its stages."""

import math
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pgu_app.errors import Refusal
from pgu_app.images.captioning import caption_images
from pgu_app.images.listing import IMAGES, Files, Item, list_files

_HELD_BACK = ("test", "val", "valid", "validation")
_OF_WINDOWS = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class ImageSet:
    stages: dict[str, list[Item]]
    unused: list[PurePosixPath]

    @property
    def notes(self) -> tuple[str, ...]:
        items = [item for stage in self.stages.values() for item in stage]
        sources = ", ".join(f"{k} ({n})" for k, n in Counter(i.source for i in items).items())
        some = ", ".join(f"“{text}”" for text in [*dict.fromkeys(i.caption for i in items)][:3])
        used = f"The images' captions come from {sources}, such as {some}."
        if not self.unused:
            return (used,)
        names = ", ".join(map(str, self.unused[:5])) + (", …" if self.unused[5:] else "")
        return used, f"Files among the images that were not used ({len(self.unused)}): {names}."


def _images(source: Path, files: Files) -> list[PurePosixPath]:
    if not (images := [path for path in files if path.suffix.lower() in IMAGES]):
        raise Refusal(f"{source.name} holds no images. Give PNG, JPEG, WebP, TIFF or AVIF files.")
    return images


def read_images(source: Path) -> list[Item]:
    """A single image, or all of a folder's or zip's, in the order of their names."""
    if source.suffix.lower() in IMAGES and source.is_file():
        return [Item(PurePosixPath(source.name), "", source.read_bytes)]
    files = list_files(source)
    return [Item(path, "", files[path]) for path in _images(source, files)]


def read_set(source: Path, per_stage: int, most: int) -> ImageSet:
    """A folder a stage, or else runs of `per_stage` images, longer if that makes over `most`."""
    every = list_files(source)
    splits = {
        path.parents[-1 - i] / part
        for path in every
        for i, part in enumerate(path.parts[:-1])
        if part == "train"
    }
    held_back = {split.with_name(name) for split in splits for name in _HELD_BACK}
    files = {path: read for path, read in every.items() if held_back.isdisjoint(path.parents)}
    images = _images(source, files)
    top = len(PurePosixPath(os.path.commonpath([path.parent for path in images])).parts)
    items, used = caption_images(files, images, top)
    unused = [path for path in every if path not in used and path.name.lower() not in _OF_WINDOWS]
    return ImageSet(_in_stages(items, top, per_stage, most), unused)


def _in_stages(items: list[Item], top: int, per_stage: int, most: int) -> dict[str, list[Item]]:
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
