"""The defences that change weights, by name."""

from collections.abc import Callable

from pgu_app.events import Monitor
from pgu_app.harden import control, hybrid, meta, pgu, redirect
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.weights import Weights
from pgu_app.settings import Arm, Study

Defence = Callable[[Diffusion, Weights, Study, Arm, Monitor], Weights]
"""Trains the U-Net, which holds the erased weights, and returns the tensors that it trained."""

DEFENCES: dict[str, Defence] = {
    "pgu": pgu.harden,
    "control": control.harden,
    "meta": meta.harden,
    "hybrid": hybrid.harden,
    "redirect": redirect.harden,
}
