"""Reading tensors out of a file, whatever it is called, without running anything in it."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from pgu_app.errors import Refusal, refusing

_LIGHTNING = [
    f"{package}.callbacks.model_checkpoint.ModelCheckpoint"
    for package in ("pytorch_lightning", "lightning.pytorch")
]
_WRAPPERS = ("state_dict", "model_state_dict")
AGAIN = "Download or save it again."


@dataclass(frozen=True)
class Contents:
    """Tensors may be mapped from their file, so whoever keeps one for long copies it."""

    tensors: dict[str, Tensor]
    metadata: dict[str, str] = field(default_factory=dict)
    nested: bool = False
    """Whether the file was a dict of dicts, whose keys are joined here with dots."""


class _Ignored:
    """Stands in for the callback class that Lightning uses as a key in its checkpoints."""


def is_archive(path: Path) -> bool:
    """A zip of files. A PyTorch file is a zip too, around a data.pkl."""
    with path.open("rb") as file:
        if file.read(4) != b"PK\x03\x04" or not zipfile.is_zipfile(file):
            return False
        names = zipfile.ZipFile(file).namelist()
    return not any(name.endswith("/data.pkl") for name in names)


def read_file(path: Path) -> Contents:
    with refusing(f"{path.name} could not be opened."), path.open("rb") as file:
        head = file.read(256)
    if head.startswith(b"version https://"):
        raise Refusal(
            f"{path.name} is a Git LFS pointer, not the weights. "
            "Run `git lfs pull`, or download the file itself."
        )
    if head[8:9] == b"{" and not any(head[5:8]):
        damaged = f"{path.name} is a truncated or damaged safetensors file. {AGAIN}"
        with refusing(damaged), safe_open(path, "pt") as opened:
            tensors = {name: opened.get_tensor(name) for name in opened.offset_keys()}
            return Contents(tensors, opened.metadata() or {})
    if head.startswith(b"\x80"):
        raise Refusal(
            f"{path.name} is a bare pickle, as PyTorch wrote before 1.6, and could run code on "
            "loading. It was not loaded. Ask its author for the weights as safetensors."
        )
    if head.startswith(b"PK\x03\x04"):
        with refusing(f"{path.name} is a truncated or damaged PyTorch file. {AGAIN}"):
            return _read_pickle(path)
    if b"<html" in head.lower() or b"<!doctype" in head.lower():
        raise Refusal(
            f"{path.name} is a web page (HTML), not weights. "
            "Download the file that the page links to, signing in if it asks."
        )
    found = "neither a safetensors nor a PyTorch file" if head else "empty"
    raise Refusal(f"{path.name} is {found}. {AGAIN}")


def _read_pickle(path: Path) -> Contents:
    with torch.serialization.safe_globals([(_Ignored, name) for name in _LIGHTNING]):
        if names := torch.serialization.get_unsafe_globals_in_checkpoint(path):
            raise Refusal(
                f"{path.name} would run code on loading: it names {', '.join(sorted(names))}. "
                "It was not loaded. "
                "Ask its author for the weights alone, as safetensors or a plain state dict."
            )
        # torch.load takes a path's suffix at its word, and can map only a path.
        mapped = path.suffix != ".safetensors"
        try:
            with path.open("rb") as file:
                saved = torch.load(path if mapped else file, "cpu", weights_only=True, mmap=mapped)
        except pickle.UnpicklingError:
            raise Refusal(f"{path.name} is a damaged PyTorch file. {AGAIN}") from None
    if not isinstance(saved, Mapping):
        raise Refusal(f"{path.name} holds a {type(saved).__name__}, not a model's named weights.")
    # A U-Net file must stay a flat dict of tensors, so an export's provenance rides beside it.
    provenance = getattr(saved, "_metadata", {}).get("pgu", {})
    saved = next((saved[key] for key in _WRAPPERS if saved.get(key)), saved)
    nested = all(isinstance(value, Mapping) for value in saved.values())
    return Contents(dict(_flatten(saved)), {k: str(v) for k, v in provenance.items()}, nested)


def _flatten(saved: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    for key, value in saved.items():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value.detach()
        elif isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
