"""An unconditional diffusers DDPM pipeline, which works on pixels in [-1, 1]."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import torch
from diffusers import DDPMPipeline, UNet2DModel
from torch import Tensor

from pgu_app.errors import Refusal, refusing
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.folders import read_config
from pgu_app.models.runtime import Runtime
from pgu_app.models.weights import Weights, snapshot

PIPELINES = ("DDPMPipeline", "DDIMPipeline")


def _part(folder: Path, name: str) -> Path:
    """The earliest pipelines on the hub keep every part in one folder."""
    return folder / name if (folder / name).is_dir() else folder


class PixelDiffusion(Denoiser):
    def __init__(
        self, unet: Any, schedule: Mapping[str, Any], weights: Weights, runtime: Runtime
    ) -> None:
        super().__init__({"unet": unet}, schedule, weights, runtime)
        self.size, channels = unet.config.sample_size, unet.config.in_channels
        if not isinstance(self.size, int) or channels not in (1, 3):
            raise Refusal("The model must draw square pictures, in grey or in colour.")
        if len(self._noise_schedule) != 1000:
            raise Refusal("The model's noise schedule must have 1000 steps.")
        self.latent_shape = channels, self.size, self.size

    @classmethod
    def load(cls, folder: Path, runtime: Runtime) -> Self:
        with refusing(f"{folder.name} could not be read as a DDPM pipeline."):
            unet, found = UNet2DModel.from_pretrained(
                _part(folder, "unet"), dtype=torch.float32, output_loading_info=True
            )
        if missing := found["missing_keys"]:
            raise Refusal(f"{folder.name} lacks {min(missing)}. Download or save it again.")
        weights = snapshot(unet.eval().requires_grad_(False))
        schedule = read_config(_part(folder, "scheduler") / "scheduler_config.json")
        runtime = runtime.fitted(sum(tensor.nbytes for tensor in weights.values()))
        return cls(unet.to(runtime.device), schedule, weights, runtime)

    def predict(self, z: Tensor, t: Tensor, prompts: Sequence[str] | Tensor = ()) -> Tensor:
        return self.unet(z.to(self.runtime.device), t.to(self.runtime.device)).sample

    def twin(self) -> Self:
        return type(self)(deepcopy(self.unet), self._config, self.weights, self.runtime)

    def save(self, folder: Path) -> None:
        DDPMPipeline(self.unet, self.ancestral()).save_pretrained(folder)
        # diffusers records where the model was loaded from.
        config = read_config(file := folder / "unet" / "config.json")
        config.pop("_name_or_path", None)
        file.write_text(json.dumps(config, indent=2), encoding="utf-8")
