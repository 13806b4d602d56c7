"""The layers that an eraser changes, and so the ones that hardening trains."""

from torch import nn

from pgu_app.config.eraser_registry import RECIPES, Eraser
from pgu_app.errors import Refusal

Layer = nn.Linear | nn.Conv2d


def layers_of(unet: nn.Module, eraser: Eraser) -> dict[str, Layer]:
    layers = {
        name: module
        for name, module in unet.named_modules()
        if isinstance(module, Layer) and RECIPES[eraser].trains(name)
    }
    if not layers:
        raise Refusal(f"The model has none of the layers that {eraser} trains. Check model.eraser.")
    return layers
