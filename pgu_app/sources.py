"""Where models and presets are found."""

import re
from pathlib import Path

from pgu_app.errors import Refusal

_PACKAGE = Path(__file__).parent
# A wheel carries assets/ and presets/ inside the package; a checkout has them beside it.
ROOT = _PACKAGE if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent


def locate(source: str) -> Path | str:
    """A path that exists, or else a name to try on the hub. `assets:` is the shipped folder."""
    shipped = source.startswith("assets:")
    path = (
        ROOT / "assets" / source.removeprefix("assets:") if shipped else Path(source).expanduser()
    )
    if path.exists():
        return path
    if re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source) and path.suffix != ".safetensors":
        return source
    raise Refusal(f"There is no file or folder {source}. Check the path, or give a hub name.")
