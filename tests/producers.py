"""The demo model, altered and saved as each eraser's own scripts save theirs.

Each producer writes into a folder, and returns the path and the tensors that a load must change.
"""

import json
import shutil
import sys
from functools import cache
from types import ModuleType
from unittest.mock import patch

import torch
from diffusers import StableDiffusionPipeline
from safetensors.torch import save_file
from torch import nn

from pgu_app.checkpoints.single_file import to_single_file
from pgu_app.sources import locate
from tests.studies import DEMO


@cache
def pipeline():
    return StableDiffusionPipeline.from_pretrained(locate(DEMO), dtype=torch.float32)


def state(part):
    return getattr(pipeline(), part).state_dict(prefix="" if part == "unet" else f"{part}.")


def base():
    return state("unet") | state("text_encoder") | state("vae")


def altered(tensors, dtype=torch.float32):
    rng = torch.Generator().manual_seed(0)
    return {
        k: (w + 0.02 * torch.randn(w.shape, generator=rng)).to(dtype) for k, w in tensors.items()
    }


def modules(chosen, kinds=nn.Linear | nn.Conv2d):
    return {n: m for n, m in pipeline().unet.named_modules() if isinstance(m, kinds) and chosen(n)}


def parameters(chosen):
    return {f"{n}.{k}": w for n, m in modules(chosen).items() for k, w in m.state_dict().items()}


def cross(name):
    return "attn2" in name


def keys_and_values(name):
    return name.endswith(("attn2.to_k", "attn2.to_v"))


def pickled(data, path):
    torch.save(data, path)
    return path


def safe(tensors, path, metadata=None):
    save_file({k: w.contiguous() for k, w in tensors.items()}, path, metadata)
    return path


def compvis(folder):
    changes = altered(state("unet"))
    extras = {"betas": torch.rand(1000), "logvar": torch.zeros(1000)}
    extras["cond_stage_model.transformer.text_model.embeddings.position_ids"] = torch.arange(24)
    return pickled(to_single_file(base() | changes) | extras, folder / "compvis.pt"), changes


def lightning_with_ema(folder):
    changes = altered(base(), torch.float16)
    ema = {
        "model_ema." + "".join(key.split(".")[1:]): w
        for key, w in to_single_file(base()).items()
        if key.startswith("model.")
    }
    name = "pytorch_lightning.callbacks.model_checkpoint"
    module = ModuleType(name)
    module.ModelCheckpoint = type("ModelCheckpoint", (), {"__module__": name})
    saved = {
        "epoch": 6,
        "state_dict": to_single_file(changes) | ema,
        "callbacks": {module.ModelCheckpoint: {"best_model_score": None}},
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(3)}}}],
    }
    with patch.dict(sys.modules, {name: module, name.split(".")[0]: module}):
        return pickled(saved, folder / "model.ckpt"), changes


def a1111(folder):
    changes = altered(state("unet"), torch.float16)
    halved = {k: w.half() for k, w in (base() | changes).items()}
    unused = {"cond_stage_model.logit_scale": torch.tensor(4.6)}
    return safe(to_single_file(halved) | unused, folder / "model.safetensors"), changes


def whole_unet(folder):
    changes = altered(state("unet"))
    return pickled(changes, folder / "diffusers-nudity-ESDu1-UNET.pt"), changes


def _nested(chosen, changes):
    return {
        f"unet.{name}".rstrip("."): {
            k: changes[f"{name}.{k}".lstrip(".")] for k in module.state_dict()
        }
        for name, module in chosen.items()
    }


def esd_2024(folder):
    changes = altered(parameters(lambda name: not cross(name)))
    return pickled(
        _nested(modules(lambda name: not cross(name)), changes), folder / "e.pt"
    ), changes


def esd_space(folder):
    changes = altered(parameters(cross))
    chosen = modules(lambda name: name.endswith("attn2"), nn.Module)
    return pickled(_nested(chosen, changes), folder / "e.pt"), changes


def esd_space_whole(folder):
    changes = altered(state("unet"))
    return pickled(_nested({"": pipeline().unet}, changes), folder / "e.pt"), changes


def esd_2025(folder, metadata=None):
    changes = altered(parameters(cross), torch.bfloat16)
    return safe(changes, folder / "esd.safetensors", metadata), changes


def esd_v2(folder, **changes):
    metadata = {"format": "erasing-esd-v2", "family": "sd", "component": "unet"}
    metadata |= {"train_method": "esd-x", "erase_concept": "Van Gogh"}
    return esd_2025(folder, metadata | changes)


def uce(folder):
    changes = altered(parameters(keys_and_values))
    return safe(changes, folder / "uce.safetensors"), changes


def _saved_network(part, changes, folder, **options):
    network = getattr(pipeline(), part)
    copy = type(network).from_pretrained(locate(DEMO) / part, dtype=torch.float32)
    copy.load_state_dict({key.removeprefix(f"{part}."): w for key, w in changes.items()})
    copy.save_pretrained(folder, **options)
    return folder


def mace(folder):
    changes, copy = altered(state("unet")), folder / "LoRA_fusion_model"
    shutil.copytree(locate(DEMO), copy, ignore=shutil.ignore_patterns("unet"))
    _saved_network("unet", changes, copy / "unet", max_shard_size="4MB")
    return copy, changes


def meta_unlearning(folder):
    changes = altered(state("unet"))
    return _saved_network(
        "unet", changes, folder / "step=001500", safe_serialization=False
    ), changes


def advunlearn(folder):
    changes, saved = altered(state("text_encoder")), {}
    for key, w in changes.items():
        inner = key.removeprefix("text_encoder.")
        saved[f"text_encoder.text_model.{inner}"] = saved[
            inner.replace("embeddings.", "embedding.")
        ] = w
    return pickled(saved, folder / "weights.pt"), changes


def advunlearn_folder(folder):
    changes = altered(state("text_encoder"))
    return _saved_network("text_encoder", changes, folder / "church_unlearned"), changes


def spm(folder):
    torch.manual_seed(0)
    saved, changes = {}, {}
    for name, layer in modules(lambda name: "attentions" in name).items():
        stem, tail = f"lora_unet_{name.replace('.', '_')}", layer.weight.shape[2:]
        up, down = torch.randn(len(layer.weight), 2) / 9, torch.randn(2, layer.weight.shape[1]) / 9
        saved[f"{stem}.lora_up.weight"] = up.view(*up.shape, *tail)
        saved[f"{stem}.lora_down.weight"] = down.view(*down.shape, *tail)
        saved[f"{stem}.alpha"] = torch.tensor(1.0)
        changes[f"{name}.weight"] = layer.weight.detach() + (up @ down / 2).view_as(layer.weight)
    return safe(saved, folder / "spm_last.safetensors", {"prompts": "snoopy, beagle"}), changes


def receler(folder):
    torch.manual_seed(0)
    saved, changes = {}, {}
    for name, attention in modules(lambda name: name.endswith("attn2"), nn.Module).items():
        width = attention.to_q.in_features
        tensors = nn.ModuleDict(
            {"down": nn.Linear(width, 4), "up": nn.Linear(4, width)}
        ).state_dict()
        saved[name.split(".transformer_blocks")[0]] = tensors
        changes |= {f"{name}.adapter.{key}": w for key, w in tensors.items()}
    (folder := folder / "receler").mkdir()
    torch.save(saved, folder / "eraser_weights.pt")
    config = {"eraser_type": "adapter", "eraser_rank": 4}
    (folder / "eraser_config.json").write_text(json.dumps(config))
    return folder, changes


# Each with the eraser that the file names.
PRODUCERS = {
    compvis: None,
    lightning_with_ema: None,
    a1111: None,
    whole_unet: None,
    esd_2024: "esd-u",
    esd_space: "esd-x",
    esd_space_whole: None,
    esd_2025: None,
    esd_v2: "esd-x",
    uce: None,
    mace: None,
    meta_unlearning: None,
    advunlearn: "other",
    advunlearn_folder: "other",
    spm: "other",
    receler: "receler",
}
