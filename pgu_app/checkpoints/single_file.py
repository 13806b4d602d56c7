"""The CompVis names of a single-file checkpoint, as A1111 and ComfyUI read it.

diffusers converts only away from these names, and skips tensors that it does not expect. Export
needs this map anyway, so loading inverts it. The tests hold it to diffusers' converters.
"""

import re
from collections.abc import Collection, Mapping

from torch import Tensor

from pgu_app.checkpoints.weights import Weights, part_of

PREFIXES = {
    "unet": "model.diffusion_model.",
    "text_encoder": "cond_stage_model.transformer.text_model.",
    "vae": "first_stage_model.",
}
_UNET_ENDS = {
    "time_embedding.linear_1": "time_embed.0",
    "time_embedding.linear_2": "time_embed.2",
    "conv_in": "input_blocks.0.0",
    "conv_norm_out": "out.0",
    "conv_out": "out.2",
}
_UNET_RESNET = {
    "norm1": "in_layers.0",
    "conv1": "in_layers.2",
    "norm2": "out_layers.0",
    "conv2": "out_layers.3",
    "time_emb_proj": "emb_layers.1",
    "conv_shortcut": "skip_connection",
}
_VAE_LAYERS = {
    "conv_shortcut": "nin_shortcut",
    "conv_norm_out": "norm_out",
    "group_norm": "norm",
    "to_q": "q",
    "to_k": "k",
    "to_v": "v",
    "to_out.0": "proj_out",
}
_UNUSED = r"\w+$|model_ema\.|cond_stage_model\..*(logit_scale|text_projection)"
"""Noise-schedule buffers, the EMA copy, and the parts of CLIP that Stable Diffusion never reads."""
_BLOCK = r"(down|mid|up)_block(?:s\.(\d+))?\.(resnets|attentions|\w+samplers)\.(\d+)\.(.+)"


def _count(names: Collection[str], pattern: str) -> int:
    return len({found[1] for name in names if (found := re.match(pattern, name))})


def _unet_layer(layer: str, stride: int, names: Collection[str]) -> str:
    if not (found := re.fullmatch(_BLOCK, layer)):
        return _UNET_ENDS.get(layer, layer)
    side, level, kind, index, inner = found.groups()
    if kind == "resnets":
        inner = _UNET_RESNET[inner]
    attends = int(kind == "attentions")
    if side == "mid":
        return f"middle_block.{2 * int(index) + attends}.{inner}"
    first = stride * int(level)
    if kind == "downsamplers":
        return f"input_blocks.{first + stride}.0.op"
    if kind == "upsamplers":
        after_attention = f"up_blocks.{level}.attentions.0.norm.weight" in names
        return f"output_blocks.{first + stride - 1}.{1 + after_attention}.conv"
    if side == "down":
        return f"input_blocks.{first + int(index) + 1}.{attends}.{inner}"
    return f"output_blocks.{first + int(index)}.{attends}.{inner}"


def _vae_layer(layer: str, levels: int) -> str:
    half, dot, layer = layer.partition(".")
    if not (found := re.fullmatch(_BLOCK, layer)):
        return half + dot + _VAE_LAYERS.get(layer, layer)
    side, level, kind, index, inner = found.groups()
    inner = _VAE_LAYERS.get(inner, inner)
    if side == "mid":
        return f"{half}.mid.{'block' if kind == 'resnets' else 'attn'}_{int(index) + 1}.{inner}"
    level = level if side == "down" else levels - 1 - int(level)
    place = f"block.{index}" if kind == "resnets" else f"{side}sample"
    return f"{half}.{side}.{level}.{place}.{inner}"


def compvis_names(names: Collection[str]) -> dict[str, str]:
    """The single file's name for each of a whole model's tensors."""
    stride = _count(names, r"up_blocks\.0\.resnets\.(\d+)")
    levels = _count(names, r"vae\.decoder\.up_blocks\.(\d+)")
    renamed = {}
    for name in names:
        part = part_of(name)
        layer, _, kind = name.removeprefix(f"{part}.").rpartition(".")
        if part == "unet":
            layer = _unet_layer(layer, stride, names)
        elif part == "vae":
            layer = _vae_layer(layer, levels)
        renamed[name] = f"{PREFIXES[part]}{layer}.{kind}"
    return renamed


def to_single_file(weights: Weights) -> dict[str, Tensor]:
    """The VAE's attention is made of 1 × 1 convolutions there."""
    return {
        theirs: w[..., None, None] if part_of(ours) == "vae" and w.ndim == 2 else w
        for ours, theirs in compvis_names(weights).items()
        for w in [weights[ours]]
    }


def from_single_file(tensors: Mapping[str, Tensor], base: Weights) -> dict[str, Tensor]:
    """Unknown tensors keep their names, and so fit nothing."""
    names = {theirs: ours for ours, theirs in compvis_names(base).items()}
    weights = {}
    for key, tensor in tensors.items():
        if not re.match(_UNUSED, key):
            # Some files leave out the U-Net's prefix, or a part of the text encoder's.
            spellings = (
                key,
                PREFIXES["unet"] + key.removeprefix("diffusion_model."),
                key.replace(".transformer.", ".transformer.text_model."),
            )
            name = next((names[each] for each in spellings if each in names), key)
            flat = part_of(name) == "vae" and name in base and base[name].ndim == 2 < tensor.ndim
            weights[name] = tensor.flatten(1) if flat else tensor
    return weights
