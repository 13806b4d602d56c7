"""Uploaded files, kept in the data folder so that a run that names one can be resumed."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from secrets import token_hex

from pgu_app.errors import Refusal
from pgu_app.files import replacing, sha256_of
from pgu_app.sources import uploads_folder


def keep_upload(file: str) -> str:
    """The same file, uploaded again, is kept once."""
    digest = sha256_of(Path(file))[:16]
    with replacing(stored := uploads_folder() / digest / Path(file).name) as draft:
        shutil.copyfile(file, draft)
    return str(stored)


def keep_uploads(files: Sequence[str]) -> str:
    """A zip as it is, or else a folder of the files."""
    if len(files) == 1 and files[0].lower().endswith(".zip"):
        return keep_upload(files[0])
    names = [Path(file).name for file in files]
    if any(name.lower().endswith(".zip") for name in names) or len(set(names)) < len(names):
        raise Refusal("Give one zip, or images that each have a name of their own.")
    with replacing(stored := uploads_folder() / token_hex(8) / "images") as draft:
        draft.mkdir()
        for file in files:
            shutil.copy(file, draft)
    return str(stored)


def upload_title(source: str) -> str | None:
    """What the page shows in place of an upload's path."""
    if not (path := Path(source)).is_relative_to(uploads_folder()):
        return None
    names = sorted(file.name for file in path.glob("*")) or [path.name]
    more = f" and {len(names) - 3} more" if names[3:] else ""
    return f"Uploaded: {', '.join(names[:3])}{more}"


def without_upload_folders(message: str) -> str:
    return re.sub(rf"{re.escape(str(uploads_folder()))}[/\\]\w+[/\\]", "", message)
