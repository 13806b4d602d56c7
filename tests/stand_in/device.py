"""Putting the stand-in where the product looks for a GPU."""

import gc
from contextlib import contextmanager

import pytest
import torch
from torch.utils import _foreach_utils

from pgu_app.models import backends
from tests.stand_in import kernels
from tests.stand_in.card import Card

PROFILES = {
    "bf16": {"kind": "cuda", "half": torch.bfloat16},
    "fp16": {"kind": "cuda", "half": torch.float16},
    "mps": {"kind": "mps"},
}


def hide_real_accelerators(patch):
    """PyTorch serves one kind of accelerator in a process, and the stand-in has become it."""
    for api in (torch.cuda, torch.mps):
        patch.setattr(api, "is_available", lambda: False)


@contextmanager
def plugged_in(profile="bf16", **options):
    """Within the block it is the machine's only accelerator, so `device: auto` picks it."""
    card = Card(**PROFILES[profile], **options)
    backend = backends.Cuda if card.kind == "cuda" else backends.Mps
    with pytest.MonkeyPatch.context() as patch:
        hide_real_accelerators(patch)
        patch.setitem(backends.BACKENDS, card.kind, backend(kernels.DEVICE, card, card.kind))
        patch.setattr(kernels.module, "card", card)
        patch.setattr(torch.accelerator, "empty_cache", card.empty_cache)
        if card.kind == "mps":
            # PyTorch grants the spare device type these kernels, and denies them to MPS.
            patch.setattr(
                _foreach_utils, "_get_foreach_kernels_supported_devices", lambda: ["cuda"]
            )
        yield card
        gc.collect()
