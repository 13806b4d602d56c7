"""An unconditional diffusers DDPM pipeline, which works on pixels in [-1, 1]."""

import json
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Self

import torch
from diffusers import DDPMPipeline, UNet2DModel
from torch import Tensor

from pgu_app.checkpoints.folders import read_config
from pgu_app.checkpoints.weights import snapshot
from pgu_app.errors import Refusal, refusing
from pgu_app.models.architecture import Architecture, part_folder
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.runtime import Runtime


class PixelDiffusion(Denoiser):
    @classmethod
    def read(cls, folder: Path, runtime: Runtime) -> Self:
        with refusing(f"{folder.name} could not be read as a DDPM pipeline."):
            unet, found = UNet2DModel.from_pretrained(
                part_folder(folder, "unet"), dtype=torch.float32, output_loading_info=True
            )
        if missing := found["missing_keys"]:
            raise Refusal(f"{folder.name} lacks {min(missing)}. Download or save it again.")
        if unet.config.in_channels not in (1, 3):
            raise Refusal("The model must draw in grey or in colour.")
        schedule = read_config(part_folder(folder, "scheduler") / "scheduler_config.json")
        if schedule.get("num_train_timesteps", 1000) != 1000:
            raise Refusal("The model's noise schedule must have 1000 steps.")
        footprint = runtime.footprint(Architecture.read(folder), None)
        return cls({"unet": unet}, schedule, snapshot(unet), runtime, footprint)

    def predict(self, z: Tensor, t: Tensor, prompts: Sequence[str] | Tensor = ()) -> Tensor:
        return self.unet(z.to(self.runtime.device), t.to(self.runtime.device)).sample

    def twin(self) -> Self:
        networks = deepcopy(self._networks)
        return type(self)(networks, self._config, self.weights, self.runtime, self.footprint)

    def save(self, folder: Path) -> None:
        DDPMPipeline(self.unet, self.ancestral()).save_pretrained(folder)
        # diffusers records where the model was loaded from.
        config = read_config(file := folder / "unet" / "config.json")
        config.pop("_name_or_path", None)
        file.write_text(json.dumps(config, indent=2), encoding="utf-8")
