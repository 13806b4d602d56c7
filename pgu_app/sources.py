"""Where models, images and presets are found."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from platformdirs import user_cache_path, user_data_path

from pgu_app.errors import Refusal

_PACKAGE = Path(__file__).parent
# A wheel carries assets/ and presets/ inside the package; a checkout has them beside it.
ROOT = _PACKAGE if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")
_LINK = r"https://(?:huggingface\.co|hf\.co)/([^/]+/[^/?]+)(?:/(?:blob|resolve|tree)/main([^?]*))?/?(\?.*)?"


def expanded(path: str) -> Path:
    """A ~ that names no user stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def locate(source: str) -> Path | str:
    """A path that exists, or else OWNER/REPO[/PATH] to try on the hub.

    `assets:` is the shipped folder. Quotes around a path, as Windows copies it, are dropped.
    """
    if link := re.fullmatch(_LINK, source):
        return link[1] + unquote(link[2] or "").rstrip("/")
    shipped = source.startswith("assets:")
    path = (
        ROOT / "assets" / source.removeprefix("assets:") if shipped else expanded(source.strip('"'))
    )
    if path.exists():
        return path
    repo = re.fullmatch(r"((\w[\w.-]*)/\w[\w.-]*)(/.+)?", source)
    if repo and not Path(repo[2]).exists() and not repo[1].endswith((*WEIGHT_SUFFIXES, ".zip")):
        return source
    raise Refusal(f"There is no file or folder {source}. Check the path, or give a hub name.")


def public_name(source: str) -> str:
    """What to call a source in a file that may be published: no folder of the user's."""
    with suppress(Refusal):
        if isinstance(place := locate(source), str):
            return place
        return source if source.startswith("assets:") else place.absolute().name
    return Path(source.strip('"')).name


def data_folder() -> Path:
    """Of the page's runs, uploads and saved presets."""
    return Path(os.environ.get("PGU_DATA") or user_data_path("pgu-studio")).expanduser()


def uploads_folder() -> Path:
    return data_folder().absolute() / "uploads"


def cache_folder() -> Path:
    return Path(os.environ.get("PGU_CACHE") or user_cache_path("pgu-studio")).expanduser()
