"""The settings that name files."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pgu_app.config.settings import Settings
from pgu_app.errors import Refusal
from pgu_app.sources import locate

_KEYS = {"base", "erased", "images", "vocabulary", "classifier", "clip", "clip_weights"}
_KEYS |= {"model", "targets", "retained", "surrogates", "encoder", "inception"}
_NO_PATHS = {
    ("images", "base"),
    ("images", "demo-world"),
    ("encoder", "pixels"),
    ("inception", "download"),
}


def with_paths(settings: Settings, change: Callable[[str], str]) -> dict[str, Any]:
    """The settings as plain data, with each path or hub name changed."""

    def walk(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: walk(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [walk(each, "") for each in value]
        names_a_file = isinstance(value, str) and key in _KEYS and (key, value) not in _NO_PATHS
        return change(value) if names_a_file else value

    return walk(settings.model_dump(mode="json"), "")


def absolute(source: str) -> str:
    """So that a run's settings mean the same from any folder."""
    with suppress(Refusal):
        if isinstance(place := locate(source), Path) and not source.startswith("assets:"):
            return str(place.absolute())
    return source
