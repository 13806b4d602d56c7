"""The CLIP judge: an open_clip model and its own preprocessing."""

from collections.abc import Sequence

import open_clip
import torch
from PIL.Image import Image
from torch import Tensor

from pgu_app.checkpoints.folders import configuration, read_config
from pgu_app.checkpoints.hub import fetch
from pgu_app.checkpoints.weights import digest
from pgu_app.config.study_settings import Judge
from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.judge.batching import read


def clip_source(judge: Judge) -> str:
    """Its folder or hub name, if it has one."""
    if judge.clip not in open_clip.list_models():
        return judge.clip
    known = open_clip.get_pretrained_cfg(judge.clip, judge.clip_weights or "")
    return known.get("hf_hub", "").rstrip("/")


class Clip:
    """Features have unit length, so their dot product is the cosine."""

    def __init__(self, judge: Judge, device: torch.device, monitor: Monitor) -> None:
        name, weights, kind = judge.clip, judge.clip_weights, f"{judge.clip} {judge.clip_weights}"
        if name in open_clip.list_models():
            known = open_clip.get_pretrained_cfg(name, weights or "")
            if known.get("quick_gelu") and not open_clip.get_model_config(name).get("quick_gelu"):
                raise Refusal(
                    f"The {weights} weights need QuickGELU. Set judge.clip to {name}-quickgelu."
                )
            if repo := clip_source(judge):
                # open_clip then finds its files in the cache, and this download shows its progress.
                fetch(repo, monitor, prefix="open_clip")
        else:
            folder = fetch(name, monitor, prefix="open_clip")
            if "trust_remote_code" in str(read_config(folder / "open_clip_config.json")):
                raise Refusal(f"The CLIP model {name} asks to run its own code. Choose another.")
            name, weights, kind = f"local-dir:{folder}", None, configuration(folder)
        with refusing(
            f"The CLIP model {judge.clip} did not load. Check judge.clip and clip_weights."
        ):
            model, self._prepare = open_clip.create_model_from_pretrained(name, weights)
            self._tokenize = open_clip.get_tokenizer(name)
        self.key = kind, digest(model.state_dict())
        self._model, self._device = model.to(device).eval(), device

    def move(self, device: torch.device) -> None:
        self._model.to(device)

    def images(self, images: Sequence[Image], monitor: Monitor) -> Tensor:
        def encode(some: Sequence[Image]) -> Tensor:
            pixels = torch.stack([self._prepare(image) for image in some])
            return self._model.encode_image(pixels.to(self._device), normalize=True)

        return read(encode, images, monitor)

    @torch.no_grad()
    def texts(self, texts: Sequence[str]) -> Tensor:
        return self._model.encode_text(self._tokenize(texts).to(self._device), normalize=True).cpu()
