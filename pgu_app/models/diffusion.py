"""A Stable Diffusion 1.x pipeline, reduced to the calls that training and sampling need."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
from diffusers import DDIMScheduler
from torch import Tensor

from pgu_app.errors import Refusal
from pgu_app.models.runtime import Runtime
from pgu_app.models.weights import Weights, part_of


class Diffusion:
    """Images are (n, 3, h, w) in [0, 1]. Latents are scaled as the U-Net takes them."""

    def __init__(
        self,
        networks: Mapping[str, Any],
        tokenizer: Any,
        schedule: Mapping[str, Any],
        weights: Weights,
        runtime: Runtime,
        size: int | None = None,
    ):
        self.runtime, self.tokenizer = runtime, tokenizer
        self.unet, self.vae = networks["unet"], networks["vae"]
        self.text_encoder = text_encoder = networks["text_encoder"]
        self.vae.to(memory_format=torch.channels_last)
        if runtime.device.type != "cpu":
            # A batch of ten at 512 px does not fit a 24 GB card with its activations kept.
            self.unet.enable_gradient_checkpointing()
        self.weights = weights
        """What the networks hold, or held before the training that is under way."""
        self._parameters: dict[str, Tensor] = {
            name: parameter
            for part, network in networks.items()
            for name, parameter in network.named_parameters("" if part == "unet" else part)
        }
        self._versions = {name: p._version for name, p in self._parameters.items()}
        self._config = dict(schedule)
        self._noise_schedule = self.scheduler()
        self._kind = self._noise_schedule.config.prediction_type
        if self._kind not in ("epsilon", "v_prediction"):
            raise Refusal(f"The model predicts {self._kind!r}. Use an ε- or v-prediction model.")
        factor = 2 ** (len(self.vae.config.block_out_channels) - 1)
        self.size = size or self.unet.config.sample_size * factor
        if self.size % factor:
            raise Refusal(f"sampler.size is {size}, but this model needs a multiple of {factor}.")
        self.latent_shape = (self.unet.config.in_channels, self.size // factor, self.size // factor)
        # The VAE works at full resolution, where large batches only cost memory and cache misses.
        self.vae_batch = max(1, 2**16 // self.size**2)
        length = text_encoder.config.max_position_embeddings

        # One prompt at a time, so that an encoding does not depend on what it was batched with.
        @lru_cache(maxsize=1024)
        @torch.no_grad()
        def encode(prompt: str) -> Tensor:
            tokens = tokenizer(
                prompt,
                padding="max_length",
                max_length=length,
                truncation=True,
                return_tensors="pt",
            )
            with torch.autocast(runtime.device.type, enabled=False):
                return text_encoder(tokens.input_ids.to(runtime.device)).last_hidden_state

        self._encode = encode

    @torch.no_grad()
    def wear(self, weights: Weights) -> None:
        """Copy in the tensors that are not there already, or that have been written to since."""
        for name, parameter in self._parameters.items():
            if (
                weights[name] is not self.weights[name]
                or parameter._version != self._versions[name]
            ):
                parameter.copy_(weights[name])
                if part_of(name) == "text_encoder":
                    self._encode.cache_clear()
        self._versions = {name: p._version for name, p in self._parameters.items()}
        self.weights = weights

    @contextmanager
    def wearing(self, weights: Weights) -> Iterator[None]:
        """Work on these weights. Whatever happens, the networks end up as they were."""
        before = self.weights
        try:
            self.wear(weights)
            yield
        finally:
            self.wear(before)

    @property
    def identity(self) -> object:
        """What decides this model's images besides its weights."""
        return self.size, str(self.runtime), sorted(self._config.items())

    def scheduler(self) -> DDIMScheduler:
        """DDIM on the model's own noise schedule. Latents have no fixed range to clip to."""
        return DDIMScheduler.from_config(self._config, clip_sample=False)

    def text(self, prompts: Sequence[str]) -> Tensor:
        return torch.cat([self._encode(prompt) for prompt in prompts])

    def predict(self, z: Tensor, t: Tensor, prompts: Sequence[str]) -> Tensor:
        device = self.runtime.device
        with self.runtime.autocast():
            return self.unet(z.to(device), t.to(device), self.text(prompts)).sample.float()

    def timesteps(self, count: int, generator: torch.Generator) -> Tensor:
        return torch.randint(len(self._noise_schedule), (count,), generator=generator)

    def noised(self, clean: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """z_t at uniform timesteps, t, and what a perfect model would predict: ε or v."""
        t = self.timesteps(len(clean), generator)
        noise = torch.randn(clean.shape, generator=generator)
        schedule = self._noise_schedule
        target = noise if self._kind == "epsilon" else schedule.get_velocity(clean, noise, t)
        return schedule.add_noise(clean, noise, t), t, target

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        """The mean and standard deviation of each image's latent, (n, 2, c, h, w), on the CPU."""
        with self.runtime.autocast():
            posterior = self.vae.encode(images.to(self.runtime.device) * 2 - 1).latent_dist
        moments = torch.stack([posterior.mean, posterior.std], dim=1).float().cpu()
        return moments * self.vae.config.scaling_factor

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """An image with any value that is not finite comes out black, which no judge accepts."""
        with self.runtime.autocast():
            scaled = latents.to(self.runtime.device) / self.vae.config.scaling_factor
            images = self.vae.decode(scaled).sample.float().cpu()
        images[~images.isfinite().flatten(1).all(1)] = -1
        return (images / 2 + 0.5).clamp(0, 1)
