"""How alike two pictures are: the cosine of an encoder's features. Pictures are in [0, 1]."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.jit._serialization import load as load_torchscript
from torch.nn.functional import adaptive_avg_pool2d, normalize
from torchvision.transforms import functional

from pgu_app.checkpoints.hub import fetch
from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.sources import locate, public_name

SSCD_THRESHOLD = 0.7
_IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
Features = Callable[[Tensor], Tensor]


def unit(images: Tensor) -> Tensor:
    return images / 255 if images.dtype == torch.uint8 else images


def _sscd(file: Path, device: torch.device) -> Features:
    with refusing(f"{file.name} did not load as SSCD's TorchScript model."):
        # torch 2.16 has no public reader of TorchScript, and this one still works.
        network = load_torchscript(file, device).eval()
    return lambda x: network(
        functional.normalize(functional.resize(x, [288]), *_IMAGENET).to(device)
    )


def _transformers(folder: Path, name: str, device: torch.device) -> Features:
    from transformers import AutoImageProcessor, AutoModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    with refusing(f"The encoder {name} did not load. Give a transformers vision model."):
        network = AutoModel.from_pretrained(folder, dtype=torch.float32, trust_remote_code=False)
        prepare: Any = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    network.to(device).eval()

    def features(x: Tensor) -> Tensor:
        pixels = prepare(list(x), do_rescale=False, return_tensors="pt").to(device)
        return network(**pixels).last_hidden_state[:, 0]

    return features


class Encoder:
    """`pixels`, the user's own copy of SSCD's file, or a transformers model's class token."""

    def __init__(self, source: str, device: torch.device, monitor: Monitor) -> None:
        self.is_sscd = source.endswith(".pt")
        self._features: Features = lambda x: x.flatten(1) - 0.5
        self.name = "pixels"
        if self.is_sscd:
            # TorchScript is a program, so it is never taken from the hub.
            if not isinstance(file := locate(source), Path):
                raise Refusal(f"There is no file {source}. Download SSCD's file yourself.")
            self._features, self.name = _sscd(file, device), f"SSCD ({file.name}, 288 px)"
        elif source != "pixels":
            self.name = public_name(source)
            self._features = _transformers(fetch(source, monitor), self.name, device)

    @torch.no_grad()
    def __call__(self, images: Tensor, monitor: Monitor) -> Tensor:
        parts = monitor.muted().track("", images.split(64))
        found = [self._features(unit(part).expand(-1, 3, -1, -1)).cpu() for part in parts]
        return normalize(torch.cat(found))


def outline(images: Tensor) -> Tensor:
    """Features that rescaling, recompression and a change of brightness leave almost alone.

    Rescaling blurs the finest detail, and JPEG keeps colour at half the resolution of light.
    """
    side, found = min(16, images.shape[-1] // 2), []
    for x in (unit(part).expand(-1, 3, -1, -1) for part in images.split(256)):
        light = functional.rgb_to_grayscale(x)
        centred = light - light.mean((2, 3), keepdim=True)
        parts = adaptive_avg_pool2d(centred, side), adaptive_avg_pool2d(x - light, side // 2)
        found.append(torch.cat([part.flatten(1) for part in parts], dim=1))
    return normalize(torch.cat(found))
