"""The demo's U-Net and text encoder, trained together."""

import numpy as np
import torch
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from torch import Tensor, nn
from transformers import CLIPTextConfig, CLIPTextModel

from pgu_app.demo import world
from pgu_app.demo.fit import Pictures, fit
from pgu_app.demo.tokenizer import CONTEXT, build_tokenizer
from pgu_app.events import Monitor

BATCH = 32
TEXT_WIDTH = 64


def train_pipeline(
    vae: AutoencoderKL, pictures: Pictures, steps: int, seed: int, monitor: Monitor
) -> StableDiffusionPipeline:
    tokenizer = build_tokenizer(world.phrases())
    text_encoder = CLIPTextModel(
        CLIPTextConfig(
            vocab_size=len(tokenizer),
            hidden_size=TEXT_WIDTH,
            intermediate_size=2 * TEXT_WIDTH,
            num_hidden_layers=2,
            num_attention_heads=2,
            max_position_embeddings=CONTEXT,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )
    )
    unet = UNet2DConditionModel(
        sample_size=8,
        in_channels=vae.config.latent_channels,
        out_channels=vae.config.latent_channels,
        block_out_channels=(64, 96),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=TEXT_WIDTH,
        attention_head_dim=2,
        norm_num_groups=8,
    )
    scheduler = DDIMScheduler(
        beta_schedule="squaredcos_cap_v2",
        prediction_type="v_prediction",
        timestep_spacing="trailing",
        clip_sample=False,
        steps_offset=1,
    )
    with torch.no_grad():
        chunks = monitor.track("Encoding pictures", pictures.pixels.split(32))
        latents = torch.cat([vae.encode(chunk * 2 - 1).latent_dist.mean for chunk in chunks])
    latents *= vae.config.scaling_factor
    rng = np.random.default_rng(seed)

    def loss() -> Tensor:
        chosen = torch.randint(len(latents), (BATCH,))
        captions = [
            "" if rng.random() < 0.1 else world.caption(thing, style, rng, vague=0.2)
            for thing, style in (pictures.subjects[i] for i in chosen.tolist())
        ]
        tokens = tokenizer(captions, padding="max_length", truncation=True, return_tensors="pt")
        # The prompt matters only while the picture is mostly noise, so late timesteps are favoured.
        t = (torch.rand(BATCH) ** 0.6 * scheduler.config.num_train_timesteps).long().clamp(max=999)
        clean, noise = latents[chosen], torch.randn(BATCH, *latents.shape[1:])
        text = text_encoder(tokens.input_ids).last_hidden_state
        prediction = unet(scheduler.add_noise(clean, noise, t), t, text).sample
        return nn.functional.mse_loss(prediction, scheduler.get_velocity(clean, noise, t))

    fit("Training the U-Net", nn.ModuleList([unet, text_encoder]), loss, steps, 2e-3, monitor)
    return StableDiffusionPipeline(
        vae, text_encoder, tokenizer, unet, scheduler, None, None, requires_safety_checker=False
    )
