"""Copies of a U-Net's weights. They live on the CPU and never change, so they can be shared."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from pgu_app.errors import Refusal, refusing

Weights = Mapping[str, Tensor]


def snapshot(unet: nn.Module, names: Iterable[str] | None = None) -> dict[str, Tensor]:
    state = unet.state_dict()
    return {name: state[name].to("cpu", copy=True) for name in (state if names is None else names)}


def read_weights(path: Path) -> dict[str, Tensor]:
    with refusing(f"{path.name} is not a whole .safetensors file. Download or export it again."):
        return {
            name: tensor.to(torch.float32, copy=True) for name, tensor in load_file(path).items()
        }


def read_provenance(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return file.metadata() or {}


def write_weights(weights: Weights, path: Path, provenance: dict[str, str]) -> None:
    tensors = {name: tensor.contiguous() for name, tensor in weights.items()}
    save_file(tensors, path, metadata={"format": "pt", **provenance})


def overlay(base: Weights, changes: Weights, source: str) -> Weights:
    """The base with the changed tensors in place. Every tensor lands, or none does."""
    if not changes:
        raise Refusal(f"{source} holds no tensors. Export the erased U-Net again.")
    for name, tensor in changes.items():
        if name not in base:
            raise Refusal(
                f"{source} holds {name}, which the base U-Net lacks. "
                "Give U-Net tensors under their diffusers names, and the base they were made from."
            )
        if tensor.shape != base[name].shape:
            raise Refusal(
                f"{name} is {tuple(tensor.shape)} in {source} but {tuple(base[name].shape)} in the "
                "base U-Net. Give the base that this model was made from."
            )
        if not tensor.isfinite().all():
            raise Refusal(f"{name} in {source} holds NaN or infinity. Use an earlier checkpoint.")
    return {**base, **changes}
