"""Writing a model in the four forms that other programs read, each with its provenance."""

import json
import shutil
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch

from pgu_app.cache import require_disk
from pgu_app.checkpoints import adapters
from pgu_app.checkpoints.adapters import is_adapter
from pgu_app.checkpoints.folders import pipeline_root, read_config
from pgu_app.checkpoints.hub import CHECKER, fetch
from pgu_app.checkpoints.layout import INDEX
from pgu_app.checkpoints.opening import Base
from pgu_app.checkpoints.single_file import to_single_file
from pgu_app.checkpoints.weights import (
    PARTS,
    Weights,
    changed,
    part_of,
    select,
    size_in_bytes,
    write_weights,
)
from pgu_app.config.study_settings import Format
from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.files import replacing, require_unused

Provenance = Mapping[str, str]
_FILES = {
    "unet": "diffusion_pytorch_model.safetensors",
    "vae": "diffusion_pytorch_model.safetensors",
    "text_encoder": "model.safetensors",
}


def check_destination(form: Format, out: Path) -> None:
    require_unused(out, folder=form == "diffusers")
    if form == "unet" and any(word in str(out) for word in ("TextEncoder", "text_encoder")):
        raise Refusal(f"UnlearnDiffAtk would take {out} for a text encoder. Name it otherwise.")
    # Other programs pick their reader by the suffix.
    if form != "diffusers" and (out.suffix == ".safetensors") == (form == "unet"):
        suffix = ".pt" if form == "unet" else ".safetensors"
        if out.suffix in (".safetensors", ".pt", ".pth", ".ckpt", ".bin"):
            raise Refusal(f"The {form} format is a {suffix} file. Name it {out.stem}{suffix}.")


def export(
    base: Base,
    weights: Weights,
    form: Format,
    out: Path,
    provenance: Provenance,
    monitor: Monitor,
    card: str = "",
) -> list[str]:
    """Write the weights in fp32 to a path that is not in use. Returns what the user should know."""
    check_destination(form, out)
    parts = set(map(part_of, changed(weights, base.weights)))
    has_adapters, notes = any(map(is_adapter, weights)), []
    if has_adapters and form in ("unet", "single-file"):
        raise Refusal(
            f"The {form} format has no place for Receler's adapters, so it would drop the erasure. "
            "Export a diffusers folder or a delta."
        )
    if form == "unet" and "text_encoder" in parts:
        raise Refusal(
            "This model's text encoder differs from the base's, so the U-Net alone would drop the "
            "erasure. Export a diffusers folder, a single file or a delta."
        )
    if form == "delta" and not parts:
        raise Refusal("No tensor differs from the base, so a delta would be empty.")
    if form == "unet" and "vae" in parts:
        notes.append("The model's VAE differs from the base's, and is not in a U-Net file.")
    if form == "delta" and (has_adapters or parts - {"unet"}):
        notes.append(
            "ESD's and UCE's scripts cannot apply all of this delta. "
            "Load it in PGU Studio, or export a diffusers folder."
        )
    if form == "diffusers" and has_adapters:
        notes.append(
            "Load it with trust_remote_code=True, which lets unet/receler.py add the adapters."
        )
    monitor.say(f"Writing {out.name}")
    with refusing(f"{out} could not be written."), replacing(out.absolute()) as draft:
        match form:
            case "diffusers":
                # Loading left the safety checker on the hub.
                whole = replace(
                    base, folder=pipeline_root(fetch(base.source, monitor, ()), base.source)
                )
                _write_pipeline(whole, weights, draft, provenance)
                if card:
                    (draft / "README.md").write_text(card, encoding="utf-8")
            case "unet":
                state = OrderedDict(select(weights, "unet"))
                state._metadata = {"pgu": dict(provenance)}  # type: ignore[attr-defined]
                require_disk(draft, size_in_bytes(state))
                torch.save(state, draft)
            case "delta":
                write_delta(base, weights, draft, provenance)
            case "single-file":
                write_weights(to_single_file(weights), draft, provenance)
        check_destination(form, out)
    return notes


def write_delta(base: Base, weights: Weights, path: Path, provenance: Provenance) -> None:
    """The U-Net tensors that differ, all adapters, and any other network that differs, whole."""
    different = changed(weights, base.weights)
    parts = set(map(part_of, different)) - {"unet"}
    delta = {
        k: w for k, w in weights.items() if k in different or is_adapter(k) or part_of(k) in parts
    }
    write_weights(delta, path, provenance)


def _write_json(path: Path, data: Mapping[str, object]) -> None:
    path.write_text(json.dumps(data, indent=2) + "\n", encoding="utf-8")


def _write_pipeline(base: Base, weights: Weights, folder: Path, provenance: Provenance) -> None:
    """The base's own tokenizer, scheduler and safety checker, around these weights."""
    index = read_config(base.folder / INDEX)
    index.pop("_name_or_path", None)
    for part in ("tokenizer", "scheduler", *CHECKER):
        if (base.folder / part).is_dir():
            require_disk(
                folder / part, sum(f.stat().st_size for f in (base.folder / part).iterdir())
            )
            shutil.copytree(base.folder / part, folder / part, copy_function=shutil.copyfile)
        else:
            index[part] = [None, None]
    for part in ("unet", *PARTS):
        (folder / part).mkdir()
        config = read_config(base.folder / part / "config.json")
        config.pop("_name_or_path", None)
        config |= {key: "float32" for key in ("dtype", "torch_dtype") if key in config}
        _write_json(folder / part / "config.json", config)
        # transformers 4 needs this prefix, and 5 drops it on loading.
        prefix = "text_model." if part == "text_encoder" else ""
        tensors = {prefix + k: w for k, w in select(weights, part).items() if not is_adapter(k)}
        write_weights(tensors, folder / part / _FILES[part], provenance)
    if blocks := adapters.to_receler(weights):
        rank = len(next(iter(blocks.values()))["down.weight"])
        torch.save(blocks, folder / "unet" / adapters.WEIGHTS_FILE)
        config = {"eraser_type": "adapter", "eraser_rank": rank}
        _write_json(folder / "unet" / adapters.CONFIG_FILE, config)
        # Without this, diffusers would load the U-Net alone, which is the base model.
        shutil.copyfile(adapters.__file__, folder / "unet" / "receler.py")
        index["unet"] = ["receler", "RecelerUNet"]
    _write_json(folder / INDEX, index)
    _write_json(folder / "provenance.json", provenance)
