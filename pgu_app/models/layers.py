"""Finding a set of layers in a U-Net."""

from torch import nn

from pgu_app.config.layer_sets import Layers
from pgu_app.errors import Refusal

Layer = nn.Linear | nn.Conv2d


def layers_of(unet: nn.Module, layers: Layers) -> dict[str, Layer]:
    found = {
        name: module
        for name, module in unet.named_modules()
        if isinstance(module, Layer) and name in layers
    }
    if not found:
        raise Refusal(f"The eraser trains {layers}, and the model has none. Check model.eraser.")
    return found
