"""The demo's VAE: 64 × 64 pixels to an 8 × 8 × 12 latent."""

import torch
from diffusers import AutoencoderKL
from torch import Tensor

from pgu_app.demo import world
from pgu_app.demo.fit import Pictures, fit
from pgu_app.events import Monitor


def train_autoencoder(pictures: Pictures, steps: int, monitor: Monitor) -> AutoencoderKL:
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(16, 24, 48, 80),
        latent_channels=12,
        norm_num_groups=4,
        sample_size=world.SIZE,
        mid_block_add_attention=False,
    ).to(memory_format=torch.channels_last)
    # The objects, in the middle, carry the fine detail that tells them apart.
    weight = torch.ones(world.SIZE, world.SIZE)
    weight[18:56, 13:51] = 2

    def error(images: Tensor) -> Tensor:
        posterior = vae.encode(images).latent_dist
        miss = vae.decode(posterior.sample()).sample - images
        divergence = posterior.kl().mean() / posterior.mean[0].numel()
        return (weight * (0.5 * miss.abs() + 2 * miss.square())).mean() + 3e-3 * divergence

    # Dimples are the finest detail in the world and are learned last, so they come up more often.
    odds = torch.tensor([4.0 if thing == "golf ball" else 1.0 for thing, _ in pictures.subjects])

    def batch(size: int) -> Tensor:
        images = pictures.pixels[odds.multinomial(size, replacement=True)] * 2 - 1
        return images.contiguous(memory_format=torch.channels_last)

    fit("Training the VAE", vae, lambda: error(batch(8)), steps, 3e-3, monitor)
    vae.register_to_config(
        scaling_factor=1 / vae.encode(batch(256)).latent_dist.sample().std().item()
    )
    return vae.to(memory_format=torch.contiguous_format)
