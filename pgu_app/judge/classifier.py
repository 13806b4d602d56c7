"""The classifier judge: a timm model and its own preprocessing."""

from collections.abc import Sequence
from pathlib import Path

import timm
import torch
from PIL.Image import Image
from timm.data import (
    ImageNetInfo,
    create_transform,
    infer_imagenet_subset,
    resolve_model_data_config,
)

from pgu_app.errors import Refusal, refusing
from pgu_app.models.runtime import Runtime
from pgu_app.sources import locate


class Classifier:
    def __init__(self, source: str, label: str, runtime: Runtime) -> None:
        place = locate(source)
        name = f"local-dir:{place}" if isinstance(place, Path) else f"hf-hub:{place}"
        with refusing(f"The classifier {source} did not load. Give a timm folder or hub name."):
            self._model = timm.create_model(name, pretrained=True).to(runtime.device).eval()
        self._device = runtime.device
        self._prepare = create_transform(**resolve_model_data_config(self._model))
        names = self._model.pretrained_cfg.get("label_names")
        if not names and (subset := infer_imagenet_subset(self._model)):
            names = [text.split(",")[0] for text in ImageNetInfo(subset).label_descriptions()]
        self.labels: list[str] = names or []
        matches = [known for known in self.labels if known.casefold() == label.casefold()]
        if not matches:
            raise Refusal(
                f"The classifier {source} has no class {label!r}. "
                "Set judge.label to one of its classes, or choose another judge.classifier."
            )
        self.target = matches[0]

    @torch.no_grad()
    def calls(self, images: Sequence[Image]) -> list[str]:
        """The most likely class of each image."""
        pixels = torch.stack([self._prepare(image) for image in images]).to(self._device)
        return [self.labels[index] for index in self._model(pixels).argmax(1).tolist()]
