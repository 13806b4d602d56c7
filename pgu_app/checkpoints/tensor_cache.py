"""Tensors that are computed once and kept in the cache."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from pgu_app.cache import Key, hold, recall, remember
from pgu_app.checkpoints.weights import Weights, size_in_bytes


def _read(path: Path | None) -> dict[str, Tensor] | None:
    if path:
        with suppress(SafetensorError, OSError):
            hold(path, (tensors := load_file(path)).values())
            return tensors
    return None


def cached_tensors(
    key: Key, make: Callable[[], Weights], read: bool = True, write: bool = True
) -> Weights:
    """They come back mapped from their file, which lets the system page them out."""
    if read and (found := _read(recall(key))) is not None:
        return found
    tensors = {name: tensor.contiguous() for name, tensor in make().items()}
    if not write:
        return tensors
    with suppress(SafetensorError):
        path = remember(key, lambda draft: save_file(tensors, draft), size_in_bytes(tensors))
        return _read(path) or tensors
    return tensors
