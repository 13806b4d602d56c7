"""Finding each image's caption: in a table, in a file of its own, or in its folder's name."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from pgu_app.errors import Refusal
from pgu_app.images.caption_tables import decode, names_images, read_table
from pgu_app.images.listing import Files, Item, folded, read_bytes

SIDECARS = (".txt", ".caption")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt")
_UNREAD = (".parquet", ".xlsx", ".xls", ".ods", ".numbers", ".xml", ".yaml", ".yml")
_NO_CAPTIONS = r"(?i)readme|licen[cs]e|copying|credits|notes?\b|dataset_info"


class _Images:
    """Finds an image by a name that a table or a caption's own file gives for it."""

    def __init__(self, paths: list[PurePosixPath]) -> None:
        self._exact = set(paths)
        self._by_name: dict[str, list[PurePosixPath]] = defaultdict(list)
        for path in paths:
            for name in {path.name, path.stem}:
                self._by_name[folded(name)].append(path)

    def at(self, place: PurePosixPath) -> list[PurePosixPath]:
        """With or without its ending."""
        if place in self._exact:
            return [place]
        alike = self._by_name.get(folded(place.name), [])
        return [path for path in alike if folded(path.parent) == folded(place.parent)]

    def near(self, folder: PurePosixPath, name: str) -> list[PurePosixPath]:
        """Beside the file that names it, or else the only one whose path ends that way."""
        given = PurePosixPath(name.replace("\\", "/"))
        if found := self.at(folder / given):
            return found
        found = self._by_name.get(folded(given.name), [])
        for depth in range(1, len(given.parts)):
            if len(found) > 1:
                part = folded(given.parts[-1 - depth])
                found = [
                    p for p in found if len(p.parts) > depth and folded(p.parts[-1 - depth]) == part
                ]
        return found if len(found) == 1 and ".." not in given.parts else []


def _sidecars(files: Files, images: _Images) -> dict[PurePosixPath, PurePosixPath]:
    """By image. Those in a folder of captions come after those beside their images."""
    found: dict[PurePosixPath, PurePosixPath] = {}
    texts = [path for end in SIDECARS for path in files if path.suffix.lower() == end]
    for text in texts:
        for image in images.at(text.with_suffix("")):
            found.setdefault(image, text)
    beside, pictured = set(found.values()), {image.parent for image in found}
    for text in (each for each in texts if each not in beside and each.parent not in pictured):
        for image in images.near(text.parent, str(text.with_suffix(""))):
            found.setdefault(image, text)
    return found


def _rows(files: Files, table: PurePosixPath, images: _Images) -> Iterator[Item]:
    for where, name, caption in read_table(read_bytes(files, table), str(table)):
        if len(found := images.near(table.parent, name)) != 1:
            raise Refusal(
                f"{where} names {name}, which is not among the images, or is there twice."
            )
        yield Item(found[0], caption, files[found[0]], str(table))


def _first_line(files: Files, sidecar: PurePosixPath) -> str:
    if not (text := decode(read_bytes(files, sidecar), str(sidecar)).strip()):
        raise Refusal(f"{sidecar} is empty. Write the image's caption in it.")
    return " ".join(text.splitlines()[0].split())


def _folder_name(path: PurePosixPath, top: int) -> str:
    # Stage numbers and kohya's repeat counts are no part of a caption.
    label, numbered = re.subn(r"(?i)^(stage|step|c)?[ _-]*[0-9]+([ _.-]+|$)", "", path.parent.name)
    if label and (numbered or len(path.parent.parts) > top):
        return label.replace("_", " ")
    raise Refusal(
        f"{path} has no caption. Add a metadata.csv with file_name and text columns, put "
        f"{path.stem}.txt beside it, or sort the images into folders named for what they show."
    )


def caption_images(
    files: Files, paths: list[PurePosixPath], top: int
) -> tuple[list[Item], set[PurePosixPath]]:
    """And the files that were used. `top` is the depth of the folder that holds all images.

    A folder's name serves only where nothing suggests that the user wrote captions.
    """
    images = _Images(paths)
    sidecars = _sidecars(files, images)
    spoken_for = set(sidecars.values())
    texts = [
        p for p in files if p.suffix.lower() in _TABLES + _UNREAD + SIDECARS and p not in spoken_for
    ]
    readable = [path for path in texts if path.suffix.lower() in _TABLES]
    tables = [path for path in readable if path.stem.lower() == "metadata"]
    items = [item for table in tables for item in _rows(files, table, images)]
    # Any other table may list the images for another purpose, so it serves only where needed.
    if set(paths) - {*sidecars, *(item.path for item in items)}:
        more = [p for p in readable if p not in tables and names_images(read_bytes(files, p))]
        items += [item for table in more for item in _rows(files, table, images)]
        tables += more
    listed: dict[PurePosixPath, str] = {}
    for item in items:
        if (other := listed.setdefault(item.path, item.source)) != item.source:
            raise Refusal(f"{other} and {item.source} both caption {item.path}. Keep one.")
    unread = [p for p in texts if p not in tables and not re.match(_NO_CAPTIONS, p.name)]
    captioned = {path.parent for path in (*listed, *sidecars)}
    used = {*paths, *tables}
    for path in (path for path in paths if path not in listed):
        if sidecar := sidecars.get(path):
            items.append(
                Item(path, _first_line(files, sidecar), files[path], "their own text files")
            )
            used.add(sidecar)
        elif unread:
            raise Refusal(
                f"{path} has no caption, and {unread[0]} could not be read as captions. Save it as "
                "CSV with file_name and text columns, or take it out."
            )
        elif path.parent in captioned or any(path.is_relative_to(t.parent) for t in tables):
            raise Refusal(
                f"{path} has no caption, though other images have. Give it one, or take it out."
            )
        else:
            items.append(Item(path, _folder_name(path, top), files[path], "their folders' names"))
    return items, used
