"""How a setting is spelt in a field, and read back. Reading never fails: the settings refuse."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pgu_app.server.uploads import upload_title


@dataclass(frozen=True)
class Spelling:
    show: Callable[[Any], Any] = lambda value: value
    read: Callable[[Any], Any] = lambda value: value


def listed(value: Any) -> list[Any]:
    """A KEY=VALUE line can put anything where a list belongs."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _a_line_each(show: Callable[[Any], str], read: Callable[[str], Any]) -> Spelling:
    return Spelling(
        lambda entries: "\n".join(map(show, listed(entries))),
        lambda text: list(map(read, _lines(text))),
    )


def _show_stage(stage: Any) -> str:
    parts = (
        [stage.get("concept"), *listed(stage.get("prompts"))]
        if isinstance(stage, dict)
        else [stage]
    )
    return " | ".join(map(_text, parts))


def _read_stage(line: str) -> dict[str, Any]:
    concept, *prompts = map(str.strip, line.split("|"))
    return {"concept": concept, "prompts": prompts}


def _show_concept(entry: Any) -> str:
    """What a line has no short form for is shown as the mapping that it is."""
    if not isinstance(entry, dict):
        return _text(entry)
    if list(entry) == [_UNREADABLE]:
        return entry[_UNREADABLE]
    given = {key: value for key, value in entry.items() if value}
    if given.keys() <= {"name", "kind"}:
        return " | ".join(_text(given[key]) for key in ("name", "kind") if key in given)
    return json.dumps(given, ensure_ascii=False)


def _read_concept(line: str) -> Any:
    if line.startswith("{"):
        with suppress(ValueError):
            return json.loads(line)
        return {_UNREADABLE: line}
    name, _, kind = map(str.strip, line.partition("|"))
    return {"name": name, "kind": kind or None}


_UNREADABLE = "a line that is not JSON"
AS_IT_IS = Spelling()
TEXT = Spelling(_text)
NUMBER = Spelling(lambda value: value if isinstance(value, int | float) else None)
FLAG = Spelling(bool)
OPTIONAL = Spelling(_text, lambda text: text.strip() or None)
SOURCE = Spelling(lambda value: upload_title(_text(value)) or _text(value), OPTIONAL.read)
TICKS = Spelling(listed)
LINES = _a_line_each(_text, str)
STAGES = _a_line_each(_show_stage, _read_stage)
CONCEPTS = _a_line_each(_show_concept, _read_concept)
NUMBERS = Spelling(
    lambda values: ", ".join(map(_text, listed(values))), lambda text: re.findall(r"[^\s,;]+", text)
)
NAMES = Spelling(
    NUMBERS.show, lambda text: [name.strip() for name in re.split(r"[,;\n]", text) if name.strip()]
)
