"""Laying a checkpoint's tensors over the base, and measuring what they change."""

import math
import re
from collections.abc import Collection

import torch
from torch import Tensor

from pgu_app.checkpoints.adapters import is_adapter
from pgu_app.checkpoints.formats import Checkpoint
from pgu_app.checkpoints.inspection import Block
from pgu_app.checkpoints.tensor_files import AGAIN
from pgu_app.checkpoints.weights import PARTS, TITLES, Weights, part_of
from pgu_app.config.eraser_registry import ERASERS
from pgu_app.errors import Refusal

_ORDER = ("input", "down", "mid", "up", "output", *map(TITLES.get, PARTS))


def idle_adapters(tensors: Weights, base: Weights) -> dict[str, Tensor]:
    """Zeros for each adapter that the tensors start. With them the U-Net is the base's."""
    zeros = {}
    for name in filter(is_adapter, tensors):
        attention, _, inner = name.partition(".adapter.")
        if inner == "down.weight" and (out := base.get(f"{attention}.to_out.0.weight")) is not None:
            rank, width = tensors[name].numel() // len(out), len(out)
            for layer, shape in (("down", (rank, width)), ("up", (width, rank))):
                zeros[f"{attention}.adapter.{layer}.weight"] = torch.zeros(shape)
                zeros[f"{attention}.adapter.{layer}.bias"] = torch.zeros(shape[0])
    return zeros


def new_adapters(base: Weights, rank: int) -> dict[str, Tensor]:
    """Zeros for an adapter on every cross-attention."""
    outputs = {k: w for k, w in base.items() if k.endswith("attn2.to_out.0.weight")}
    downs = {
        k.replace("to_out.0", "adapter.down"): w.new_empty(rank, len(w)) for k, w in outputs.items()
    }
    return idle_adapters(downs, base)


def require_finite(tensors: Weights, source: str) -> None:
    for name, tensor in tensors.items():
        # The extremes show any NaN or infinity, with no mask the size of the tensor.
        if tensor.numel() and not all(map(math.isfinite, _wide(tensor).aminmax())):
            raise Refusal(f"{name} in {source} holds NaN or infinity. Use an earlier checkpoint.")


def _wide(tensor: Tensor) -> Tensor:
    """fp8 has no arithmetic."""
    return tensor.float() if tensor.itemsize == 1 else tensor


def require_fit(checkpoint: Checkpoint, base: Weights, source: str) -> None:
    """Every tensor lands, and none that the format should hold is missing."""
    for name, tensor in checkpoint.tensors.items():
        if name not in base:
            raise Refusal(
                f"{source} holds {name}, which the base model lacks. "
                "It is another network, or was made from another base."
            )
        if tensor.shape != base[name].shape:
            raise Refusal(
                f"{name} is {tuple(tensor.shape)} in {source} but {tuple(base[name].shape)} in the "
                "base model. Give the base that this model was made from."
            )
        if not tensor.is_floating_point():
            raise Refusal(
                f"{name} in {source} holds integers. Give weights that are not quantised."
            )
    missing = [
        name
        for name in base.keys() - checkpoint.tensors.keys()
        if part_of(name) in checkpoint.whole or is_adapter(name)
    ]
    if missing:
        raise Refusal(f"{source} lacks {min(missing)} ({len(missing)} missing in all). {AGAIN}")


def differing(tensors: Weights, base: Weights) -> set[str]:
    """The tensors that are not the base's, nor the base's rounded to the file's type or to fp16."""

    def same(tensor: Tensor, original: Tensor) -> bool:
        return _wide(tensor).equal(_wide(original.to(tensor.dtype)))

    def same_in_half(tensor: Tensor, original: Tensor) -> bool:
        # The first values settle nearly every case, which saves rounding a whole tensor.
        first = tensor.flatten()[:16], original.flatten()[:16].half()
        return same(*first) and same(tensor, original.half())

    return {k for k, w in tensors.items() if not (same(w, base[k]) or same_in_half(w, base[k]))}


def require_made_by(eraser: str, different: Collection[str], base: Weights, source: str) -> None:
    """A U-Net that differs everywhere tells nothing: it may have begun from the EMA weights."""
    layers = [
        k for k, w in base.items() if part_of(k) == "unet" and w.ndim > 1 and not is_adapter(k)
    ]
    moved = [name.removesuffix(".weight") for name in layers if name in different]
    outside = [layer for layer in moved if layer not in ERASERS[eraser].layers]
    if outside and len(moved) < len(layers):
        fitting = (name for name, each in ERASERS.items() if all(k in each.layers for k in moved))
        raise Refusal(
            f"{source} cannot have been erased with {eraser}, which trains "
            f"{ERASERS[eraser].layers}: {outside[0]} has changed. "
            f"Set the eraser to one of {', '.join(fitting)}."
        )


def overlay(base: Weights, tensors: Weights, different: Collection[str]) -> Weights:
    """A text encoder or VAE that is only a rounded copy of the base's stays the base's."""
    taken = {"unet", *map(part_of, different)}
    weights = dict(base)
    for name, tensor in tensors.items():
        exact = name not in different and tensor.dtype == torch.float32 and tensor.equal(base[name])
        if part_of(name) in taken and not exact:
            weights[name] = tensor.to(
                torch.float32, copy=True, memory_format=torch.contiguous_format
            )
    return weights


def _block_of(name: str) -> str:
    if (part := part_of(name)) != "unet":
        return TITLES[part]
    if found := re.match(r"(down|up)_blocks\.(\d+)|mid", name):
        return f"{found[1]} {found[2]}" if found[1] else "mid"
    return "output" if name.startswith(("conv_out", "conv_norm_out")) else "input"


def by_block(weights: Weights, base: Weights, different: Collection[str]) -> tuple[Block, ...]:
    groups: dict[tuple[str, bool], list[str]] = {}
    for name in sorted(base):
        groups.setdefault((_block_of(name), ".attn2." in name), []).append(name)
    blocks = []
    for (block, cross), names in groups.items():
        moved = tuple(name for name in names if name in different)
        change = math.hypot(*(weights[name].dist(base[name]) for name in moved))
        size = math.hypot(*(base[name].norm() for name in names)) if moved else 0
        blocks.append(Block(block, cross, len(names), moved, change / (size or 1)))
    return tuple(sorted(blocks, key=lambda b: (_ORDER.index(b.name.rstrip(" 0123456789")), b.name)))
