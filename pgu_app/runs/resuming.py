"""Whether a folder holds the run that is asked for, on the inputs that it began with."""

import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from pgu_app.config.file_settings import absolute, with_paths
from pgu_app.config.settings import RunSettings
from pgu_app.errors import Refusal, refusing
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.run_types import RunType, open_run, stored_type

Identity = dict[str, str]
"""A hash of the contents of each thing that a run reads, besides its settings."""


def _stored_result(folder: RunFolder) -> dict[str, Any] | None:
    """Only the result says what the weights beside it were made from, so they need it."""
    lost = "so the run can be neither read nor resumed. Restore it, or name a new folder."
    if folder.result.exists():
        with refusing(f"{folder.result} is damaged or cut short, {lost}"):
            return dict(json.loads(folder.result.read_bytes()))
    if any(any(folder.path.glob(f"{part}/[!.]*")) for part in ("weights", "attacked", "cells")):
        raise Refusal(f"{folder.result} is missing, {lost}")
    return None


def _unplaced(source: str) -> str:
    return "a file" if Path(absolute(source)).is_absolute() else source


def differing(
    first: RunSettings,
    second: RunSettings,
    free: Collection[str],
    placed: Callable[[str], str] = absolute,
) -> list[str]:
    """The sections that would make these two different runs, apart from the `free` ones."""
    old, new = (with_paths(each, placed) for each in (first, second))
    free = "description", "memory", "reuse", *free
    return [key for key in new | old if key not in free and new.get(key) != old.get(key)]


def earlier_result(folder: RunFolder, asked: RunSettings, run_type: RunType) -> Any:
    """What a run of these same settings has left in the folder. Anything else there is refused.

    The memory mode and reuse may differ. So may the paths of a run that knows its inputs by their
    contents.
    """
    if not folder.begun:
        folder.require_unused()
        return None
    other = f"{folder.path} is already in use by another run. It is never overwritten"
    result = _stored_result(folder)
    try:
        stored = folder.read_settings(type(asked))
    except Refusal:
        stored = None
    if not stored or (result and stored_type(result) is not run_type):
        raise Refusal(f"{other}: name a new or empty folder.")
    placed = _unplaced if result and result.get("inputs") else absolute
    if different := differing(stored, asked.as_loaded(stored), run_type.may_differ, placed):
        raise Refusal(f"{other}: name a new folder. The two differ in {', '.join(different)}.")
    return None if result is None else open_run(folder.path).result


def require_same(then: Mapping[str, str], now: Mapping[str, str], since: str) -> None:
    """An input that only one side has a hash of is the settings' to compare."""
    if changed := [name for name in then if now.get(name, then[name]) != then[name]]:
        verb = "have" if changed[0].endswith(("images", "targets", "surrogates")) else "has"
        raise Refusal(f"The {changed[0]} {verb} changed since {since}. Start a new run.")
