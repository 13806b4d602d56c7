"""Presets: studies written as YAML."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from pgu_app.errors import Refusal, refusing
from pgu_app.settings import Settings, Study, with_value
from pgu_app.sources import ROOT

DEFAULT = "demo-golf-ball"


class _Loader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would drop a user's settings in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise ValueError(f"{key.value} is given again on line {key.start_mark.line + 1}")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def preset_names() -> list[str]:
    return sorted(path.stem for path in (ROOT / "presets").glob("*.yaml"))


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise Refusal(f"{text!r} is not KEY=VALUE. Write, for example, judge.images=20.")
    with refusing(f"The value of {key} is not valid YAML."):
        return key.strip(), yaml.load(value, _Loader)


def load_preset(preset: str, overrides: Iterable[tuple[str, Any]] = ()) -> Study:
    """A shipped preset by name or any by path, with values set at dotted keys."""
    data = read_preset(preset)
    for key, value in overrides:
        data = with_value(data, key, value)
    return Study.parse(data)


def read_preset(preset: str) -> dict[str, Any]:
    shipped = preset_names()
    path = ROOT / "presets" / f"{preset}.yaml" if preset in shipped else Path(preset).expanduser()
    if not path.is_file():
        raise Refusal(
            f"There is no preset {preset!r}. Give a YAML file or one of {', '.join(shipped)}."
        )
    with refusing(f"{preset} could not be read. Save it as valid YAML in UTF-8."):
        data = yaml.load(path.read_bytes(), _Loader)
    if not isinstance(data, dict):
        raise Refusal(f"{preset} holds no settings. Start from a copy of a shipped preset.")
    if (parent := data.pop("extends", None)) is None:
        return data
    if parent not in shipped:
        raise Refusal(f"extends: {parent!r} is not one of {', '.join(shipped)}.")
    return _merged(read_preset(parent), data)


def _merged(parent: Any, own: Any) -> Any:
    if not (isinstance(parent, dict) and isinstance(own, dict)):
        return own
    return parent | {key: _merged(parent.get(key), value) for key, value in own.items()}


def usual_bases() -> list[str]:
    """The shipped presets' base models, those that need no download first."""
    bases = {load_preset(name).model.base for name in preset_names()}
    return sorted(bases, key=lambda base: not base.startswith("assets:"))


def dump_preset(study: Settings) -> str:
    return yaml.safe_dump(study.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
