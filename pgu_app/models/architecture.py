"""The shapes of a model's networks, which can be known without its weights."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import diffusers
from transformers import CLIPTextConfig, CLIPTextModel

from pgu_app.checkpoints.folders import read_config
from pgu_app.checkpoints.layout import INDEX

PIXEL_PIPELINES = ("DDPMPipeline", "DDIMPipeline")
Config = dict[str, Any]


def part_folder(folder: Path, name: str) -> Path:
    """The earliest pipelines on the hub keep every part in one folder."""
    return folder / name if (folder / name).is_dir() else folder


@dataclass(frozen=True)
class Architecture:
    """A model that works on pixels has a U-Net alone."""

    unet: Config
    vae: Config = field(default_factory=dict)
    text_encoder: Config = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if read_config(folder / INDEX).get("_class_name") in PIXEL_PIPELINES:
            return cls(read_config(part_folder(folder, "unet") / "config.json"))
        parts = "unet", "vae", "text_encoder"
        return cls(*(read_config(folder / part / "config.json") for part in parts))

    def networks(self) -> dict[str, Any]:
        """Newly made, so call this where weights take no memory."""
        if not self.vae:
            return {"unet": diffusers.UNet2DModel.from_config(self.unet)}
        return {
            "unet": diffusers.UNet2DConditionModel.from_config(self.unet),
            "vae": diffusers.AutoencoderKL.from_config(self.vae),
            "text_encoder": CLIPTextModel(CLIPTextConfig.from_dict(self.text_encoder)),
        }


def _ddpm(size: int, widths: list[int], attends: int) -> Architecture:
    """Ho et al.'s U-Net, which has attention at one level."""
    prefixes = ["Attn" if level == attends else "" for level in range(len(widths))]
    return Architecture(
        {
            "sample_size": size,
            "block_out_channels": widths,
            "down_block_types": [f"{kind}DownBlock2D" for kind in prefixes],
            "up_block_types": [f"{kind}UpBlock2D" for kind in reversed(prefixes)],
            "attention_head_dim": None,
        }
    )


STABLE_DIFFUSION = Architecture(
    {"sample_size": 64, "cross_attention_dim": 768},
    {
        "block_out_channels": [128, 256, 512, 512],
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
        "layers_per_block": 2,
    },
    {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12},
)
"""Of version 1.x, where it differs from the libraries' defaults."""
KNOWN = {
    "CompVis/stable-diffusion-v1-4": STABLE_DIFFUSION,
    "google/ddpm-cifar10-32": _ddpm(32, [128, 256, 256, 256], 1),
    "google/ddpm-celebahq-256": _ddpm(256, [128, 128, 256, 256, 512, 512], 4),
}
"""The shipped presets' models, so that a plan needs no download."""
