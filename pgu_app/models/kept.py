"""Tensors that are computed once and kept in the cache."""

from collections.abc import Callable
from contextlib import suppress

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from pgu_app.cache import recall, remember
from pgu_app.models.weights import Weights


def _read(key: object) -> dict[str, Tensor] | None:
    if path := recall(key):
        with suppress(SafetensorError, OSError):
            return load_file(path)
    return None


def kept(
    key: object, make: Callable[[], Weights], read: bool = True, write: bool = True
) -> Weights:
    """They come back mapped from their file, which lets the system page them out."""
    if read and (found := _read(key)) is not None:
        return found
    tensors = {name: tensor.contiguous() for name, tensor in make().items()}
    if not write:
        return tensors
    with suppress(SafetensorError):
        size = sum(tensor.nbytes for tensor in tensors.values())
        remember(key, lambda draft: save_file(tensors, draft), size)
    return _read(key) or tensors
