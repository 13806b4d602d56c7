"""What every diffusion model here has: a U-Net, its noise schedule and weights that it can swap."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import torch
from diffusers import DDIMScheduler, DDPMScheduler
from torch import Tensor

from pgu_app.checkpoints.weights import Weights, select, size_in_bytes
from pgu_app.errors import Refusal
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime


class Denoiser(ABC):
    """The networks may come with no weights of their own: `load` gives them theirs."""

    def __init__(
        self,
        networks: Mapping[str, Any],
        schedule: Mapping[str, Any],
        weights: Weights,
        runtime: Runtime,
        footprint: Footprint,
    ) -> None:
        self.runtime, self.unet, self._config = runtime, networks["unet"], dict(schedule)
        self.footprint, self._networks = footprint, networks
        self.size, self.latent_shape = footprint.size, footprint.latent_shape
        if not runtime.roomy:
            # A batch of ten at 512 px does not fit a 24 GB card with its activations kept.
            self.unet.enable_gradient_checkpointing()
        self.weights = weights
        """What the networks hold, or held before the training that is under way."""
        self._parameters: dict[str, Tensor] = {}
        self._noise_schedule = self.scheduler()
        self._kind = self._noise_schedule.config.prediction_type
        if self._kind not in ("epsilon", "v_prediction"):
            raise Refusal(f"The model predicts {self._kind!r}. Use an ε- or v-prediction model.")
        self.load()

    @abstractmethod
    def predict(self, z: Tensor, t: Tensor, prompts: Sequence[str] | Tensor) -> Tensor:
        """ε or v, in fp32 on the device."""

    @abstractmethod
    def twin(self) -> Self:
        """A copy that another thread can train."""

    def _assign(self, device: torch.device) -> None:
        for part, network in self._networks.items():
            copies = {k: w.to(device, copy=True) for k, w in select(self.weights, part).items()}
            network.load_state_dict(copies, assign=True)

    def load(self) -> None:
        """Put the weights on the device, unless they are there."""
        if self._parameters:
            return
        self.runtime.backend.release()
        if (needed := size_in_bytes(self.weights)) > (free := self.runtime.free_bytes()):
            raise Refusal(
                f"The model cannot fit this device: its weights take {needed / 1e9:.1f} GB, and "
                f"{free / 1e9:.1f} GB are free. Free some memory or use a larger device."
            )
        self._assign(self.runtime.device)
        for part, network in self._networks.items():
            layout = torch.channels_last if part == "vae" else torch.preserve_format
            network.to(self.runtime.device, memory_format=layout).eval().requires_grad_(False)
            self._parameters |= network.named_parameters("" if part == "unet" else part)
        self._versions = {name: p._version for name, p in self._parameters.items()}

    def unload(self) -> None:
        """Leave the device to another model. Nothing is copied: `weights` is on the CPU already."""
        self._parameters = {}
        self._assign(torch.device("meta"))

    @contextmanager
    def unloaded(self) -> Iterator[None]:
        self.unload()
        try:
            yield
        finally:
            self.load()

    @torch.no_grad()
    def set_weights(self, weights: Weights) -> list[str]:
        """Copy in the tensors that are not there, or have been written to since. Returns which."""
        stale = [
            name
            for name, parameter in self._parameters.items()
            if weights[name] is not self.weights[name] or parameter._version != self._versions[name]
        ]
        for name in stale:
            self._parameters[name].copy_(weights[name])
        self._versions = {name: p._version for name, p in self._parameters.items()}
        self.weights = weights
        return stale

    @contextmanager
    def using_weights(self, weights: Weights) -> Iterator[None]:
        """Work on these weights. Whatever happens, the networks end up as they were."""
        before = self.weights
        try:
            self.set_weights(weights)
            yield
        finally:
            self.set_weights(before)

    def scheduler(self, steps: int | None = None) -> DDIMScheduler:
        """DDIM on the model's own noise schedule. Latents have no fixed range to clip to."""
        scheduler = DDIMScheduler.from_config(self._config, clip_sample=False)
        if steps:
            if steps > len(scheduler):
                raise Refusal(f"The model has {len(scheduler)} timesteps. Sample in no more steps.")
            scheduler.set_timesteps(steps)
            # With a step for every timestep, SD's steps_offset would put the first past the end.
            scheduler.timesteps -= max(int(scheduler.timesteps[0]) + 1 - len(scheduler), 0)
        return scheduler

    def ancestral(self) -> DDPMScheduler:
        return DDPMScheduler.from_config(self._config)

    def scales(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """γ and σ of z_t = γ·x + σ·ε, each (n, 1, 1, 1) on t's device."""
        signal = self._noise_schedule.alphas_cumprod[t.cpu()].view(-1, 1, 1, 1).to(t.device)
        return signal.sqrt(), (1 - signal).sqrt()

    def noise_in(self, z: Tensor, t: Tensor, prompts: Sequence[str]) -> Tensor:
        """The predicted ε, whichever the model predicts."""
        prediction, (gamma, sigma) = self.predict(z, t, prompts), self.scales(t)
        return prediction if self._kind == "epsilon" else gamma * prediction + sigma * z

    def timesteps(self, count: int, generator: torch.Generator) -> Tensor:
        return torch.randint(len(self._noise_schedule), (count,), generator=generator)

    def timesteps_at(self, depth: Tensor) -> Tensor:
        """Each is this share of the way through the schedule."""
        return (depth * (len(self._noise_schedule) - 1)).round().long()

    def noised(
        self, clean: Tensor, generator: torch.Generator, t: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """z_t, t, and a perfect prediction, ε or v. Unless it is given, t is uniform."""
        t = self.timesteps(len(clean), generator) if t is None else t
        noise = torch.randn(clean.shape, generator=generator)
        schedule = self._noise_schedule
        target = noise if self._kind == "epsilon" else schedule.get_velocity(clean, noise, t)
        return schedule.add_noise(clean, noise, t), t, target

    def target_for(self, clean: Tensor, z: Tensor, t: Tensor) -> Tensor:
        """The ε or v that takes z_t to this clean latent, whatever z_t was made from."""
        gamma, sigma = self.scales(t)
        noise = (z - gamma * clean) / sigma
        return (
            noise if self._kind == "epsilon" else self._noise_schedule.get_velocity(clean, noise, t)
        )
