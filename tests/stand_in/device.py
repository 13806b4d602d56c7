"""Putting the stand-in where the product looks for a GPU."""

import gc
import math
from contextlib import contextmanager

import pytest
import torch
from torch.utils import _foreach_utils

from pgu_app.harden import eigen, subspace
from pgu_app.models import backends
from pgu_app.plan.prices import protected_share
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


@contextmanager
def hollow(profile, capacity):
    """A card that counts sizes alone. Each CGS then has the size that a plan assumes."""

    def directions(eigenvalues, gamma):
        return math.ceil(protected_share(gamma) * len(eigenvalues))

    def leading(moments, gamma):
        entry = moments.input
        k = min(math.ceil(protected_share(gamma) * entry.width), entry.rank)
        return torch.empty(entry.width, k, device=moments.device)

    with (
        plugged_in(profile, capacity=capacity, hollow=True) as card,
        pytest.MonkeyPatch.context() as patch,
    ):
        # As on CUDA, a decomposition takes place on the device.
        patch.setattr(eigen, "_solver", lambda matrix: matrix)
        patch.setattr(eigen, "leading", leading)
        for module in (eigen, subspace):
            patch.setattr(module, "directions", directions)
        yield card
