"""`python -m tools.reference` writes the reference pages from the product's own help text."""

import json
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from jinja2 import Environment, FileSystemLoader
from pydantic.fields import FieldInfo
from typer.main import get_group

from pgu_app.cli import app
from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.registries import REGISTRIES
from pgu_app.config.settings import Settings
from pgu_app.config.study_settings import Arm, Study
from pgu_app.sources import ROOT

TEMPLATES = Path(__file__).with_name("pages")
Row = tuple[str, str, str]


def _settings_in(annotation: Any) -> type[Settings] | None:
    """Of a section, or of the entries of a list."""
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return annotation
    return next(filter(None, map(_settings_in, get_args(annotation))), None)


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) in (Union, UnionType):
        return [choice for each in get_args(annotation) for choice in _choices(each)]
    return []


def _as_yaml(value: Any) -> str:
    if isinstance(value, Arm):
        return value.defence
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, (), ""):
        return "none"
    text = _as_yaml(field.default)
    return f"`{text}`" if len(text) < 60 else f"{len(field.default)} entries"


def _meaning(key: str, field: FieldInfo) -> str:
    if not field.description:
        raise ValueError(f"{key} has no help text. Give its field a docstring.")
    text, choices = " ".join(field.description.split()), _choices(field.annotation)
    if len(choices) > 1:
        text += f" Values: {', '.join(f'`{choice}`' for choice in choices)}."
    if key in REGISTRIES:
        text += f" [The names](methods.md#{key.replace('.', '')})."
    return text


def _is_section(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is None


def _rows(key: str, field: FieldInfo) -> Iterator[Row]:
    inner = _settings_in(field.annotation)
    if inner and _is_section(field):
        if "." in key:
            yield key, "", _meaning(key, field)
        for name, each in inner.model_fields.items():
            if isinstance(field.default, inner):
                # A section can be used twice, with other defaults.
                each = copy(each)
                each.default = getattr(field.default, name)
            yield from _rows(f"{key}.{name}", each)
        return
    yield key, _default(field), _meaning(key, field)
    for name, each in inner.model_fields.items() if inner else ():
        yield from _rows(f"{key}[].{name}", each)


def sections(kind: type[Settings]) -> Iterator[tuple[str, str, list[Row]]]:
    """A title, a line of help and the rows, first of the single values and then of each section."""
    fields = kind.model_fields
    nested = {name: each for name, each in fields.items() if _settings_in(each.annotation)}
    single = [row for name in fields if name not in nested for row in _rows(name, fields[name])]
    yield "General", "", single
    for name, field in nested.items():
        yield (
            f"`{name}`",
            _meaning(name, field) if _is_section(field) else "",
            list(_rows(name, field)),
        )


def pages() -> dict[Path, str]:
    loader = FileSystemLoader(TEMPLATES)
    templates = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    values = {
        "study": list(sections(Study)),
        "deletion": list(sections(Deletion)),
        "registries": {
            key: [m for m in each.values() if not m.stamp] for key, each in REGISTRIES.items()
        },
        "commands": get_group(app).commands,
    }
    return {
        ROOT / "docs/reference" / path.stem: templates.get_template(path.name)
        .render(values)
        .rstrip()
        + "\n"
        for path in TEMPLATES.glob("*.md.jinja")
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
