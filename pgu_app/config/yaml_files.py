"""Settings as YAML."""

from pathlib import Path
from typing import Any

import yaml

from pgu_app.config.settings import Settings
from pgu_app.errors import Refusal, refusing

LARGEST = 10**6
"""Bytes of a preset, and values in it once its aliases are spelt out."""


class _Loader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would drop a user's settings in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise ValueError(f"{key.value} is given again on line {key.start_mark.line + 1}")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_yaml(text: str | bytes, name: str) -> Any:
    data = yaml.load(text, _Loader) if len(text) <= LARGEST else None
    waiting, count = [data], 0
    while waiting and count <= LARGEST:
        each, count = waiting.pop(), count + 1
        if isinstance(each, dict | list | tuple):
            waiting += each.values() if isinstance(each, dict) else each
    if max(count, len(text)) > LARGEST:
        raise Refusal(f"{name} is too large: the limit is {LARGEST:,} bytes or values.")
    return data


def dump_preset(study: Settings) -> str:
    return dump_yaml(study.model_dump(mode="json"))


def dump_yaml(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True)


def read_mapping(path: Path, name: str) -> dict[str, Any]:
    """`name` is what a refusal calls the file."""
    unreadable = f"{name} could not be read. Save it as valid YAML in UTF-8."
    with refusing(unreadable), path.open("rb") as file:
        data = load_yaml(file.read(LARGEST + 1), name)
    if not isinstance(data, dict):
        raise Refusal(f"{name} holds no settings. Start from a copy of a shipped preset.")
    return data
