"""Copies of a model's weights. They live on the CPU and never change, so they can be shared.

The U-Net's tensors go by their diffusers names, and the others' start with their part's name.
"""

import hashlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from pgu_app.cache import require_disk

Weights = Mapping[str, Tensor]
PARTS = ("text_encoder", "vae")
TITLES = {"unet": "U-Net", "text_encoder": "text encoder", "vae": "VAE"}
_DIGESTS = WeakTensorKeyDictionary()


def part_of(name: str) -> str:
    head = name.partition(".")[0]
    return head if head in PARTS else "unet"


def select(weights: Weights, part: str) -> dict[str, Tensor]:
    """One network's tensors, under the names that it uses itself."""
    return {k.removeprefix(f"{part}."): w for k, w in weights.items() if part_of(k) == part}


def size_in_bytes(weights: Weights) -> int:
    return sum(tensor.nbytes for tensor in weights.values())


def changed(weights: Weights, base: Weights) -> dict[str, Tensor]:
    return {k: w for k, w in weights.items() if w is not base[k] and not w.equal(base[k])}


def snapshot(unet: nn.Module, names: Iterable[str] | None = None) -> dict[str, Tensor]:
    state = unet.state_dict()
    return {name: state[name].to("cpu", copy=True) for name in (state if names is None else names)}


def fingerprint(weights: Weights) -> str:
    """A hash of about a thousand values from each tensor, rounded so that an fp16 copy agrees."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        values = weights[name].flatten()
        digest.update(name.encode() + values[:: len(values) // 1024 | 1].half().numpy().tobytes())
    return digest.hexdigest()[:16]


def _digest(tensor: Tensor) -> str:
    data = tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
    return f"{tensor.dtype}{tuple(tensor.shape)}{hashlib.sha256(data.data).hexdigest()}"


def digest(weights: Weights) -> str:
    """A hash of every value. Each tensor is read once, however many sets of weights share it."""
    if new := [tensor for tensor in weights.values() if tensor not in _DIGESTS]:
        with ThreadPoolExecutor() as pool:
            for tensor, found in zip(new, pool.map(_digest, new), strict=True):
                _DIGESTS[tensor] = found
    return hashlib.sha256(
        repr([(k, _DIGESTS[weights[k]]) for k in sorted(weights)]).encode()
    ).hexdigest()


def write_weights(weights: Weights, path: Path, provenance: Mapping[str, str]) -> None:
    tensors = {name: tensor.contiguous() for name, tensor in weights.items()}
    require_disk(path, size_in_bytes(tensors))
    save_file(tensors, path, metadata={"format": "pt", **provenance})
