"""The CLIP judge: an open_clip model and its own preprocessing."""

from collections.abc import Sequence
from pathlib import Path

import open_clip
import torch
from PIL.Image import Image
from torch import Tensor

from pgu_app.errors import refusing
from pgu_app.models.runtime import Runtime
from pgu_app.sources import locate


class Clip:
    """Features have unit length, so their dot product is the cosine."""

    def __init__(self, source: str, weights: str | None, runtime: Runtime) -> None:
        place = locate(source)
        if isinstance(place, Path):
            name, weights = f"local-dir:{place}", None
        elif "/" in place:
            name, weights = f"hf-hub:{place}", None
        else:
            name = place
        with refusing(f"The CLIP model {source} did not load. Check judge.clip and clip_weights."):
            model, self._prepare = open_clip.create_model_from_pretrained(name, weights)
            self._tokenize = open_clip.get_tokenizer(name)
        self._model, self._device = model.to(runtime.device).eval(), runtime.device

    @torch.no_grad()
    def images(self, images: Sequence[Image]) -> Tensor:
        pixels = torch.stack([self._prepare(image) for image in images]).to(self._device)
        return self._model.encode_image(pixels, normalize=True).cpu()

    @torch.no_grad()
    def texts(self, texts: Sequence[str]) -> Tensor:
        return self._model.encode_text(self._tokenize(texts).to(self._device), normalize=True).cpu()
