"""Telling a checkpoint's format from its contents, and giving its tensors the base's names."""

import re
from dataclasses import dataclass, field

from torch import Tensor

from pgu_app.checkpoints.adapters import from_receler, is_adapter
from pgu_app.checkpoints.folders import Source
from pgu_app.checkpoints.lora import merge_lora
from pgu_app.checkpoints.single_file import from_single_file
from pgu_app.checkpoints.weights import PARTS, Weights, part_of, select
from pgu_app.config.eraser_registry import ERASERS, erasers_that_train
from pgu_app.errors import Refusal

_OLD_VAE = {"query": "to_q", "key": "to_k", "value": "to_v", "proj_attn": "to_out.0"}
_ESD_METHODS: dict[str, str] = {
    "esdu": "esd-u",
    "noxattn": "esd-u",
    "esdx": "esd-x",
    "xattn": "esd-x",
    "esdxstrict": "esd-x-strict",
    "xattnstrict": "esd-x-strict",
    "selfattn": "esd-self",
    "esdall": "esd-all",
    "full": "esd-all",
}


@dataclass
class Checkpoint:
    kind: str
    tensors: dict[str, Tensor]
    whole: set[str] = field(default_factory=set)
    """The parts of which the format holds every tensor."""
    eraser: str | None = None
    fitting: tuple[str, ...] = ()
    """The erasers that write exactly the layers that the file holds."""
    concept: str | None = None
    notes: list[str] = field(default_factory=list)


def _plain(name: str) -> str:
    name = re.sub(r"(?<![^.])(module|_orig_mod)\.", "", name)
    name = re.sub(r"^(text_encoder\.)+(text_model\.)?", "text_encoder.", name)
    if part_of(name) == "vae":
        return ".".join(_OLD_VAE.get(word, word) for word in name.split("."))
    return from_receler(name.removeprefix("unet."))


def unwrap(tensors: Weights, source: str) -> dict[str, Tensor]:
    """Drop what wrappers and library versions add to names, and the position buffer."""
    plain: dict[str, Tensor] = {}
    for key, tensor in tensors.items():
        name = _plain(key)
        # ESD saves a module again inside each matched module around it.
        if name in plain and not plain[name].equal(tensor):
            raise Refusal(f"{source} holds two versions of {name}. Save one model in a file.")
        if not name.endswith("position_ids"):
            plain[name] = tensor
    return plain


def recognise(source: Source, tensors: Weights, base: Weights, name: str) -> Checkpoint:
    """`tensors` are the source's, unwrapped. What its metadata says wins over its layout."""
    checkpoint, metadata = _by_layout(source, tensors, base, name), source.contents.metadata
    checkpoint.whole |= {part_of(key) for key in checkpoint.tensors} & set(PARTS)
    if any(key.startswith("lora_") for key in tensors):
        checkpoint.whole.clear()
    named = metadata.get("eraser")
    if metadata.get("format") == "erasing-esd-v2":
        if (family := metadata.get("family", "sd")) != "sd":
            raise Refusal(
                f"{name} says that it is for {family.upper()}. "
                "Only Stable Diffusion 1.x is supported."
            )
        checkpoint.kind = "Some U-Net tensors, with ESD's metadata"
        named = _ESD_METHODS.get(re.sub(r"[\W_]", "", metadata.get("train_method", "").lower()))
    if named in ERASERS:
        checkpoint.eraser = named
    checkpoint.concept = (
        metadata.get("concept") or metadata.get("erase_concept") or checkpoint.concept
    )
    return checkpoint


def _by_layout(source: Source, tensors: Weights, base: Weights, name: str) -> Checkpoint:
    def has(pattern: str) -> bool:
        return any(re.search(pattern, key) for key in tensors)

    if has(r"^lora_(unet|te)_"):
        return _lora(merge_lora(tensors, base, name), source.contents.metadata.get("prompts"))
    if has(r"\.lora[._]"):
        raise Refusal(
            f"{name} is a LoRA in peft's or diffusers' layout. "
            "Merge it into its pipeline with fuse_lora, or save it under kohya's names."
        )
    if has(r"(^|diffusion_model\.)(input|output)_blocks\."):
        ema = "Its EMA copy was ignored: erasers train only the other weights."
        return Checkpoint(
            "A single-file checkpoint under CompVis names (ESD 2023, SalUn, A1111, ComfyUI)",
            from_single_file(tensors, base),
            whole={"unet"},
            notes=[ema] if has(r"^model_ema\.") else [],
        )
    if has(r"token_embedding\.weight$") and not has(r"_blocks?\."):
        # AdvUnlearn's file repeats each tensor under a second name.
        own = select(tensors, "text_encoder") or tensors
        named = {f"text_encoder.{key.removeprefix('text_model.')}": own[key] for key in own}
        note = "The erasure is in the text encoder. The U-Net is the base's."
        return Checkpoint("A text encoder (AdvUnlearn)", named, eraser="other", notes=[note])
    checkpoint = _diffusers(source, dict(tensors), base)
    if any(map(is_adapter, tensors)):
        alone = all(map(is_adapter, tensors))
        checkpoint.kind = "Receler's adapters" if alone else f"{checkpoint.kind}, with adapters"
        checkpoint.eraser = "receler"
    return checkpoint


def _lora(merged: dict[str, Tensor], prompts: str | None) -> Checkpoint:
    if prompts is None:
        return Checkpoint("A kohya LoRA", merged, notes=["It was merged at full strength."])
    note = (
        "It was merged as a plain LoRA, with the gate m = 1 that SPM gives a prompt naming the "
        "concept. SPM's own script lowers m for other prompts, so it draws those differently."
    )
    concept = prompts.split(",")[0].strip()
    return Checkpoint("An SPM membrane", merged, eraser="other", concept=concept, notes=[note])


def _diffusers(source: Source, tensors: dict[str, Tensor], base: Weights) -> Checkpoint:
    if source.pipeline:
        note = (
            "It has a lora folder, so it may be MACE's intermediate CFR_with_multi_LoRAs, whose "
            "LoRAs are not applied. MACE's result is LoRA_fusion_model."
        )
        notes = [note] if (source.pipeline / "lora").is_dir() else []
        return Checkpoint("A diffusers pipeline", tensors, {"unet", *PARTS}, notes=notes)
    if source.folder and (source.folder / "config.json").exists():
        return Checkpoint("A diffusers U-Net folder", tensors, {"unet"})
    unet = select(base, "unet")
    if tensors.keys() >= unet.keys():
        return Checkpoint("A whole U-Net under diffusers' names", tensors)

    def layers(weights: Weights) -> set[str]:
        return {key.removesuffix(".weight") for key in weights if weights[key].ndim > 1}

    fitting = erasers_that_train(layers(tensors), layers(unet))
    if source.contents.nested and not any(map(is_adapter, tensors)):
        eraser = next((each for each in fitting if ERASERS[each].esd), None)
        return Checkpoint("U-Net modules as a dict of dicts (ESD 2024)", tensors, eraser=eraser)
    return Checkpoint("Some U-Net tensors under diffusers' names", tensors, fitting=fitting)
