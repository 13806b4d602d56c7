"""Building a pipeline's networks on the device, for a base model and its erased version."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from accelerate import init_empty_weights
from diffusers import AutoencoderKL, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.models.adapters import attach_adapters
from pgu_app.models.checkpoints import Base, Opened, open_base, open_checkpoint
from pgu_app.models.containers import AGAIN
from pgu_app.models.differences import new_adapters
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.folders import configuration, read_config
from pgu_app.models.inspection import Inspection
from pgu_app.models.runtime import Runtime
from pgu_app.models.weights import Weights, select
from pgu_app.settings import Model


@dataclass(frozen=True)
class Loaded:
    model: Diffusion
    base: Base
    erased: Opened | None
    """None when the settings name no erased model."""
    settings: Model
    """With the eraser filled in."""


def load_models(
    settings: Model,
    runtime: Runtime,
    size: int | None = None,
    monitor: Monitor | None = None,
    inspected: Callable[[Inspection], None] = lambda inspection: None,
    memory: str = "auto",
) -> Loaded:
    """One set of networks on the device, holding the base's weights."""
    monitor = monitor or Monitor()
    if settings.erased is None:
        base, erased, eraser = open_base(settings.base, monitor), None, settings.method
        if eraser == "receler":
            adapters = new_adapters(base.weights, settings.adapter_rank)
            base = replace(base, weights={**base.weights, **adapters})
    else:
        erased = open_checkpoint(settings.erased, settings.base, settings.eraser, monitor)
        inspected(erased.inspection)
        base, eraser = erased.base, erased.inspection.require_eraser()
    monitor.say("Building the model")
    model = build(base, runtime.fitted(base.size, memory), size)
    return Loaded(model, base, erased, settings.model_copy(update={"eraser": eraser}))


def build(base: Base, runtime: Runtime, size: int | None = None) -> Diffusion:
    """There is no safety checker: scores need unfiltered images."""
    folder, needed = base.folder, base.size
    if needed > (free := runtime.free_bytes()):
        raise Refusal(
            f"The model cannot fit this device: its weights take {needed / 1e9:.1f} GB, and "
            f"{free / 1e9:.1f} GB are free. Free some memory or use a larger device."
        )
    with refusing(f"{base.source} could not be read as a Stable Diffusion pipeline."):
        with init_empty_weights():
            networks = {
                "unet": UNet2DConditionModel.from_config(read_config(folder / "unet/config.json")),
                "vae": AutoencoderKL.from_config(read_config(folder / "vae/config.json")),
                "text_encoder": CLIPTextModel(
                    CLIPTextConfig.from_pretrained(folder / "text_encoder")
                ),
            }
            attach_adapters(networks["unet"], base.weights)
        if not any(
            (folder / "tokenizer" / name).exists() for name in ("tokenizer.json", "vocab.json")
        ):
            raise Refusal(f"{base.source} lacks its tokenizer. {AGAIN}")
        tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
    for part, network in networks.items():
        _fill(network, select(base.weights, part), runtime.device, f"{base.source}/{part}")
    schedule = read_config(folder / "scheduler" / "scheduler_config.json")
    return Diffusion(
        networks, tokenizer, schedule, base.weights, runtime, configuration(folder), size
    )


def _fill(network: torch.nn.Module, weights: Weights, device: torch.device, source: str) -> None:
    expected = network.state_dict()
    if missing := expected.keys() - weights.keys():
        raise Refusal(f"{source} lacks {min(missing)}. {AGAIN}")
    if odd := [k for k, w in weights.items() if k not in expected or w.shape != expected[k].shape]:
        raise Refusal(f"{odd[0]} in {source} does not fit its config.json. Save it again.")
    network.load_state_dict({k: w.to(device, copy=True) for k, w in weights.items()}, assign=True)
    network.to(device).eval().requires_grad_(False)
