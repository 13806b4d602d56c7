"""Loading a base model and its erased version."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from transformers import CLIPTextModel, CLIPTokenizer
from transformers.utils.logging import set_tqdm_hook

from pgu_app.errors import Refusal, refusing
from pgu_app.models.adapters import attach_adapters
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import Runtime
from pgu_app.models.weights import Weights, overlay, read_provenance, read_weights, snapshot
from pgu_app.settings import Model
from pgu_app.sources import locate

_UNUSED = {"safety_checker": None, "feature_extractor": None}


@dataclass(frozen=True)
class Loaded:
    model: Diffusion
    base: Weights
    erased: Weights | None
    """None when the settings name no erased model."""


def load_pipeline(source: str) -> StableDiffusionPipeline:
    """A diffusers folder or hub name, without the safety checker: scores need unfiltered images."""
    place = locate(source)
    if isinstance(place, str):
        with refusing(
            f"There is no folder {source}, and the hub did not serve a model of that name. "
            "Check the name, the network and, for a gated model, HF_TOKEN."
        ):
            place = Path(StableDiffusionPipeline.download(place, **_UNUSED))
    index = place / "model_index.json"
    if not index.is_file():
        raise Refusal(f"{source} has no model_index.json. Give the folder of a diffusers pipeline.")
    with refusing(f"{source} could not be read as a Stable Diffusion pipeline. Export it again."):
        kind = json.loads(index.read_bytes())["_class_name"]
        if kind != "StableDiffusionPipeline":
            raise Refusal(f"{source} is a {kind}. Give a Stable Diffusion 1.x pipeline.")
        return StableDiffusionPipeline(
            vae=_network(AutoencoderKL, place / "vae"),
            text_encoder=_network(CLIPTextModel, place / "text_encoder"),
            tokenizer=CLIPTokenizer.from_pretrained(place / "tokenizer"),
            unet=_network(UNet2DConditionModel, place / "unet"),
            scheduler=DDIMScheduler.from_pretrained(place, "scheduler", clip_sample=False),
            requires_safety_checker=False,
            **_UNUSED,
        )


def _network(kind: Any, folder: Path) -> torch.nn.Module:
    """The libraries only warn of a missing tensor, and fill it with random numbers."""
    if not folder.is_dir():
        raise Refusal(f"The pipeline lacks {folder}. Download or export it again.")
    # Reading a local folder is quick, and its progress bar would cut through ours.
    hook = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        network, found = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    finally:
        set_tqdm_hook(hook)
    if found["missing_keys"]:
        raise Refusal(f"{folder} lacks {min(found['missing_keys'])}. Download or export it again.")
    return network


def load_models(settings: Model, runtime: Runtime, size: int | None = None) -> Loaded:
    """One pipeline on the device, with the U-Net weights of the base and the erased model."""
    place = locate(settings.erased) if settings.erased else None
    pipeline = load_pipeline(settings.base)
    if not settings.erased:
        model = Diffusion(pipeline, runtime, size)
        return Loaded(model, model.weights, None)
    if isinstance(place, Path) and place.is_file():
        changes = read_weights(place)
        if (named := read_provenance(place).get("eraser", settings.eraser)) != settings.eraser:
            raise Refusal(
                f"{place.name} was erased with {named}, not {settings.eraser}. "
                f"Set the eraser to {named}."
            )
        attach_adapters(pipeline.unet, changes)
        model = Diffusion(pipeline, runtime, size)
        return Loaded(model, model.weights, overlay(model.weights, changes, settings.erased))
    erased = load_pipeline(settings.erased)
    _require_same_surroundings(pipeline, erased, settings.erased)
    model, base = Diffusion(erased, runtime, size), snapshot(pipeline.unet)
    if missing := base.keys() - model.weights.keys():
        raise Refusal(f"{settings.erased} lacks the base's {min(missing)}. Check model.base.")
    return Loaded(model, base, overlay(base, model.weights, settings.erased))


def _require_same_surroundings(
    base: StableDiffusionPipeline, erased: StableDiffusionPipeline, source: str
) -> None:
    """Only U-Net weights are swapped, so an erasure elsewhere would reach the base model too."""
    ours, theirs = base.text_encoder.state_dict(), erased.text_encoder.state_dict()
    # The tolerance lets an fp16 copy of the same encoder through.
    if ours.keys() != theirs.keys() or not all(
        ours[name].shape == theirs[name].shape and ours[name].allclose(theirs[name], 1e-3, 1e-7)
        for name in ours
    ):
        raise Refusal(
            f"The text encoder of {source} differs from the base's. "
            "Give the base it was made from; only erasures of the U-Net can be hardened."
        )
    if len({p.scheduler.config.get("prediction_type", "epsilon") for p in (base, erased)}) > 1:
        raise Refusal(f"{source} and the base differ in prediction type. Check model.base.")
