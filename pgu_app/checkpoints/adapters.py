"""Receler's adapters: each cross-attention output h becomes h + up(GELU(down(h))).

An exported pipeline carries a copy of this file, so it imports nothing of its package.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

WEIGHTS_FILE, CONFIG_FILE = "eraser_weights.pt", "eraser_config.json"
INSIDE = "transformer_blocks.0.attn2.adapter"
"""Where an adapter sits in the attention block that Receler's file names."""


class Adapter(nn.Module):
    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, rank), nn.Linear(rank, width)
        self.requires_grad_(False)

    def forward(self, h: Tensor) -> Tensor:
        return h + self.up(nn.functional.gelu(self.down(h)))


def is_adapter(name: str) -> bool:
    return ".attn2.adapter." in name


def from_receler(name: str) -> str:
    """The U-Net's name for a tensor of Receler's file. Any other name stays as it is."""
    return re.sub(r"(attentions\.\d+)\.((?:down|up)\.\w+)$", rf"\1.{INSIDE}.\2", name)


def to_receler(weights: Mapping[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    blocks: dict[str, dict[str, Tensor]] = {}
    for name in filter(is_adapter, weights):
        block, inner = name.split(f".{INSIDE}.")
        blocks.setdefault(block, {})[inner] = weights[name]
    return blocks


def attach_adapters(unet: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Add the adapters that `weights` has tensors for. The caller then loads those tensors."""
    for name, attention in list(unet.named_modules()):
        if (down := weights.get(f"{name}.adapter.down.weight")) is not None:
            like = attention.get_parameter("to_out.0.weight")
            attention.add_module("adapter", Adapter(len(like), len(down)).to(like))
            attention.register_forward_hook(lambda module, _, h: module.adapter(h))


def __getattr__(name: str) -> type:
    """The class through which plain diffusers loads an exported U-Net with its adapters."""
    if name != "RecelerUNet":
        raise AttributeError(name)
    from diffusers import UNet2DConditionModel

    class RecelerUNet(UNet2DConditionModel):
        @classmethod
        def from_pretrained(cls, folder: str, **options: Any) -> nn.Module:
            unet = UNet2DConditionModel.from_pretrained(folder, **options)
            blocks = torch.load(Path(folder) / WEIGHTS_FILE, weights_only=True)
            weights = {from_receler(f"{b}.{k}"): w for b in blocks for k, w in blocks[b].items()}
            attach_adapters(unet, weights)
            unet.load_state_dict(weights, strict=False)
            return unet

    return RecelerUNet
