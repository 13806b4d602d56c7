"""Models with random weights: Stable Diffusion v1.4, whole or cut in depth, and its judges."""

import json
from pathlib import Path

import open_clip
import timm
import torch
from diffusers import AutoencoderKL, PNDMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from safetensors.torch import save_file
from timm.models import save_for_hf
from transformers import CLIPTextConfig, CLIPTextModel
from transformers.utils.logging import disable_progress_bar

from pgu_app.config.study_settings import Judge
from pgu_app.demo.tokenizer import build_tokenizer


def save_pipeline(folder: Path, whole: bool) -> Path:
    """Cut in depth, it keeps the first level of each network, and draws at 64 px.

    Its VAE then costs about as many U-Net passes as the whole one does at 512 px.
    """
    torch.manual_seed(0)
    disable_progress_bar()
    first_level = {
        "sample_size": 8,
        "block_out_channels": (320,),
        "down_block_types": ("CrossAttnDownBlock2D",),
        "up_block_types": ("CrossAttnUpBlock2D",),
        "mid_block_type": None,
        "layers_per_block": 1,
    }
    shape = {"sample_size": 64} if whole else first_level
    unet = UNet2DConditionModel(cross_attention_dim=768, **shape)
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512) if whole else (128,) * 4,
        layers_per_block=2 if whole else 1,
    )
    tokenizer = build_tokenizer(["a photo of a golf ball"])
    tokenizer.model_max_length = 77
    text = CLIPTextConfig(
        vocab_size=49408 if whole else len(tokenizer),
        hidden_size=768,
        intermediate_size=3072,
        num_attention_heads=12,
        num_hidden_layers=12 if whole else 1,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    scheduler = PNDMScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1
    )
    parts = vae, CLIPTextModel(text), tokenizer, unet, scheduler, None, None
    StableDiffusionPipeline(*parts, requires_safety_checker=False).save_pretrained(folder)
    return folder


def save_judges(folder: Path) -> dict[str, str | None]:
    """The default ViT and CLIP with random weights. Returns the settings that name them."""
    vit, clip = folder / "vit", folder / "clip"
    save_for_hf(timm.create_model("vit_base_patch16_224"), vit, safe_serialization=True)
    name, file = Judge.model_fields["clip"].default, clip / "open_clip_model.safetensors"
    clip.mkdir()
    save_file(open_clip.CLIP(**open_clip.get_model_config(name)).state_dict(), file)
    config = {"model_cfg": open_clip.get_model_config(name)}
    (clip / "open_clip_config.json").write_text(json.dumps(config), encoding="utf-8")
    return {"judge.classifier": str(vit), "judge.clip": str(clip), "judge.clip_weights": None}
