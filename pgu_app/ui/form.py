"""Fields that each show one setting and read it back."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import gradio as gr

from pgu_app.config.defence_registry import DEFENCES, Role, defences_that_are
from pgu_app.config.eraser_registry import ERASERS
from pgu_app.config.study_settings import Study
from pgu_app.errors import refusing

FROM_FILE = "as the file says"


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Field:
    widget: Any
    show: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _show_lines(entries: list[Any]) -> str:
    parts = ([e] if isinstance(e, str) else [e["concept"], *e["prompts"]] for e in entries)
    return "\n".join(" | ".join(each) for each in parts)


def _read_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _read_stages(text: str) -> list[dict[str, Any]]:
    stages = (line.split("|") for line in _read_lines(text))
    return [{"concept": concept, "prompts": prompts} for concept, *prompts in stages]


def _show_concepts(entries: list[dict[str, Any]]) -> str:
    """What a line has no short form for is shown as the mapping that it is."""

    def line(entry: dict[str, Any]) -> str:
        given = {key: value for key, value in entry.items() if value}
        short = given.keys() <= {"name", "kind"}
        return " | ".join(given.values()) if short else json.dumps(given, ensure_ascii=False)

    return "\n".join(map(line, entries))


def _read_concepts(text: str) -> list[Any]:
    def entry(line: str) -> Any:
        name, _, kind = line.partition("|")
        with refusing(f"{line} is neither a concept's name nor a JSON object."):
            return (
                json.loads(line) if line[0] == "{" else {"name": name, "kind": kind.strip() or None}
            )

    return list(map(entry, _read_lines(text)))


def numbers(text: str) -> list[str]:
    """A typed list. The settings turn each into a number, or refuse it."""
    return re.findall(r"[^\s,;]+", text)


def value_at(study: Study, key: str) -> Any:
    return reduce(dict.__getitem__, key.split("."), study.model_dump(mode="json"))


class Form:
    """Fields are built with their first values: a later update could land on what was typed."""

    def __init__(self, first: Study) -> None:
        self._first = first
        self.fields: dict[str, Field] = {}

    def add(
        self,
        key: str,
        kind: Callable[..., Any],
        show: Callable[[Any], Any] = _same,
        read: Callable[[Any], Any] = _same,
        **options: Any,
    ) -> Any:
        widget = kind(value=show(value_at(self._first, key)), interactive=True, **options)
        self.fields[key] = Field(widget, show, read)
        return widget

    def optional(self, key: str, **options: Any) -> gr.Textbox:
        return self.add(key, gr.Textbox, lambda v: v or "", lambda v: v.strip() or None, **options)

    def lines(self, key: str, **options: Any) -> gr.Textbox:
        read = _read_stages if key == "attack.curriculum" else _read_lines
        return self.add(key, gr.Textbox, _show_lines, read, lines=3, max_lines=6, **options)

    def concepts(self, key: str, **options: Any) -> gr.Textbox:
        return self.add(key, gr.Textbox, _show_concepts, _read_concepts, lines=2, **options)

    @property
    def widgets(self) -> list[Any]:
        return [field.widget for field in self.fields.values()]

    def showing(self, values: Mapping[str, Any]) -> list[Any]:
        return [f.show(values[k]) if k in values else gr.skip() for k, f in self.fields.items()]

    def filled(self, study: Study) -> list[Any]:
        return self.showing({key: value_at(study, key) for key in self.fields})

    def read(self, values: Mapping[Any, Any]) -> dict[str, Any]:
        return {key: field.read(values[field.widget]) for key, field in self.fields.items()}


def eraser_choices() -> list[tuple[str, str]]:
    return [(eraser.label, name) for name, eraser in ERASERS.items() if eraser.offered]


def defence_choices(*roles: Role) -> list[tuple[str, str]]:
    return [(DEFENCES[name].label, name) for name in defences_that_are(*roles)]
