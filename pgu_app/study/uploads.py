"""Uploaded files, kept in the data folder so that a run that names one can be resumed."""

import hashlib
import shutil
from pathlib import Path

from pgu_app.files import replacing
from pgu_app.sources import data_folder


def folder() -> Path:
    return data_folder().absolute() / "uploads"


def keep_upload(file: str) -> str:
    """The same file, uploaded again, is kept once."""
    with Path(file).open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()[:16]
    with replacing(kept := folder() / digest / Path(file).name) as draft:
        shutil.move(file, draft)
    return str(kept)
