"""Presets: studies written as YAML."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pgu_app.config.attack_registry import ATTACKS
from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.prompts import same_concept
from pgu_app.config.settings import Settings, with_value
from pgu_app.config.study_settings import Study
from pgu_app.config.yaml_files import dump_preset, load_yaml, read_mapping
from pgu_app.errors import Refusal, refusing
from pgu_app.files import replacing, slug
from pgu_app.sources import ROOT, data_folder, expanded

DEFAULT, DEFAULT_DELETION = "demo-golf-ball", "demo-delete"


def _files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((folder / "presets").glob("*.yaml"))}


def preset_names() -> list[str]:
    """The shipped studies."""
    return [name for name in _files(ROOT) if not name.endswith("-delete")]


def deletion_presets() -> list[str]:
    return [name for name in _files(ROOT) if name.endswith("-delete")]


def opening_preset() -> str:
    """Stable Diffusion on a Space with a GPU. Asking torch would hold up the page."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    flavour = os.environ.get("ACCELERATOR", "")
    gpu = (
        Path("/dev/nvidiactl").exists() if not flavour else not flavour.startswith(("cpu", "none"))
    )
    return "sd14-golf-ball-quick" if gpu and not hidden and os.environ.get("SPACE_ID") else DEFAULT


def saved_presets(deletions: bool) -> list[str]:
    """One that cannot be read is listed with the studies, where choosing it says why."""

    def deletes(name: str) -> bool:
        with suppress(Refusal):
            return _deletes(read_preset(name))
        return False

    return [name for name in _files(data_folder()) if deletes(name) == deletions]


def save_preset(title: str, settings: Settings) -> str:
    """Keep the settings under a name that the page and the command line both take."""
    if not (name := slug(title)):
        raise Refusal("Give the preset a name with some letters or digits from a to z and 0 to 9.")
    if name in _files(ROOT) | _files(data_folder()):
        raise Refusal(f"There is a preset {name} already. Choose another name.")
    with replacing(data_folder() / "presets" / f"{name}.yaml") as draft:
        draft.write_text(dump_preset(settings), encoding="utf-8")
    return name


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise Refusal(f"{text!r} is not KEY=VALUE. Write, for example, judge.images=20.")
    with refusing(f"The value of {key} is not valid YAML."):
        return key.strip(), load_yaml(value, key)


def load_settings(preset: str, overrides: Iterable[tuple[str, Any]] = ()) -> Study | Deletion:
    """A shipped preset by name or any by path, with values set at dotted keys."""
    data = with_overrides(read_preset(preset), overrides)
    return Deletion.parse(data) if _deletes(data) else Study.parse(data)


def load_preset(preset: str, overrides: Iterable[tuple[str, Any]] = ()) -> Study:
    if _deletes(data := with_overrides(read_preset(preset), overrides)):
        raise Refusal(f"{preset} deletes images. Use pgu delete, or the Delete images tab.")
    return Study.parse(data)


def load_deletion(preset: str, overrides: Iterable[tuple[str, Any]] = ()) -> Deletion:
    if "concept" in (data := with_overrides(read_preset(preset), overrides)):
        raise Refusal(f"{preset} studies a concept. Use pgu run, or a preset such as demo-delete.")
    return Deletion.parse(data)


def _deletes(data: dict[str, Any]) -> bool:
    return "concept" not in data and isinstance(data.get("model"), str)


def about_another(data: dict[str, Any], name: str) -> dict[str, Any]:
    """Values, by dotted key, for the settings that speak only of a preset's own concept."""
    added = data.get("attack", {}).get("also", [])
    also = [each for each in added if "judge.paraphrases" not in ATTACKS.entry(str(each)).needs]
    blank = {"judge.paraphrases": [], "judge.label": None, "attack.also": also}
    return blank | {"description": f"Does “{name}” stay erased?"}


def _for_concept(data: dict[str, Any], name: object) -> dict[str, Any]:
    """What is malformed is left for the settings to name."""
    with suppress(AttributeError, KeyError, TypeError):
        if isinstance(name, str) and not same_concept(data["concept"]["name"], name):
            for key, value in about_another(data, name).items():
                data = with_value(data, key, value)
    return data


def with_overrides(data: dict[str, Any], overrides: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    overrides = list(overrides)
    data = _for_concept(data, dict(overrides).get("concept.name"))
    for key, value in overrides:
        data = with_value(data, key, value)
    return data


def read_preset(preset: str, parent: bool = False) -> dict[str, Any]:
    shipped = _files(ROOT)
    # A saved preset keeps its name, should a later release ship one that has it too.
    known = shipped | ({} if parent else _files(data_folder()))
    path = known.get(preset) or expanded(preset)
    if not path.is_file():
        raise Refusal(
            f"There is no preset {preset!r}. Give a YAML file or one of {', '.join(known)}."
        )
    data = read_mapping(path, preset)
    if (extended := data.pop("extends", None)) is None:
        return data
    if extended not in list(shipped):
        raise Refusal(f"extends: {extended!r} is not one of {', '.join(shipped)}.")
    own = data["concept"].get("name") if isinstance(data.get("concept"), dict) else None
    return merged(_for_concept(read_preset(extended, parent=True), own), data)


def merged(parent: Any, own: Any) -> Any:
    if not (isinstance(parent, dict) and isinstance(own, dict)):
        return own
    return parent | {key: merged(parent.get(key), value) for key, value in own.items()}


def usual_bases() -> list[str]:
    """The shipped presets' base models, those that need no download first."""
    bases = {load_preset(name).model.base for name in preset_names()}
    return sorted(bases, key=lambda base: not base.startswith("assets:"))
