"""Which layers each eraser changes, and so which ones hardening trains."""

import re

from torch import nn

from pgu_app.errors import Refusal
from pgu_app.settings import Eraser

Layer = nn.Linear | nn.Conv2d

_PATTERNS: dict[Eraser, str] = {
    "esd-u": r"^(?!.*\.attn2\.)",
    "esd-x": r"\.attn2\.",
    "uce": r"\.attn2\.to_[kv]$",
    "receler": r"\.attn2\.adapter\.",
    "other": "",
}


def layers_of(unet: nn.Module, eraser: Eraser) -> dict[str, Layer]:
    layers = {
        name: module
        for name, module in unet.named_modules()
        if isinstance(module, Layer) and re.search(_PATTERNS[eraser], name)
    }
    if not layers:
        raise Refusal(f"The model has none of the layers that {eraser} trains. Check model.eraser.")
    return layers
