"""Sampling: DDIM with classifier-free guidance, and DDPM from a noised image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pgu_app.events import Monitor
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import generator
from pgu_app.settings import Sampler


@dataclass(frozen=True)
class Step:
    """One denoising step of a batch: z_t, the predictions there, and the latent that follows."""

    z: Tensor
    t: Tensor
    empty: Tensor
    prompted: Tensor
    following: Tensor


def batches(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


@torch.no_grad()
def trajectory(
    model: Diffusion,
    prompts: Sequence[str],
    rows: Sequence[int],
    sampler: Sampler,
    seed: int,
    monitor: Monitor,
) -> Iterator[Step]:
    """Denoise `prompts[i]` for each i in `rows`. Its noise depends on (seed, i) alone."""
    noise = [torch.randn(model.latent_shape, generator=generator(seed, i)) for i in rows]
    z = torch.stack(noise).to(model.runtime.device)
    both = [""] * len(rows) + [prompts[i] for i in rows]
    scheduler = model.scheduler()
    scheduler.set_timesteps(sampler.steps)
    for t in scheduler.timesteps:
        monitor.check()
        empty, prompted = model.predict(torch.cat([z, z]), t, both).chunk(2)
        following = scheduler.step(empty + sampler.guidance * (prompted - empty), t, z).prev_sample
        yield Step(z, t, empty, prompted, following)
        z = following


def sample_latents(
    model: Diffusion,
    prompts: Sequence[str],
    sampler: Sampler,
    seed: int,
    task: str,
    monitor: Monitor,
) -> Tensor:
    finished = []
    for rows in monitor.track(task, batches(len(prompts), sampler.batch)):
        *_, last = trajectory(model, prompts, rows, sampler, seed, monitor)
        finished.append(last.following.cpu())
    return torch.cat(finished)


def sample_images(
    model: Diffusion,
    prompts: Sequence[str],
    sampler: Sampler,
    seed: int,
    task: str,
    monitor: Monitor,
) -> Tensor:
    images = []
    for chunk in sample_latents(model, prompts, sampler, seed, task, monitor).split(
        model.vae_batch
    ):
        monitor.check()
        images.append(model.decode(chunk))
    return torch.cat(images)


@torch.no_grad()
def restore(
    model: Denoiser, clean: Tensor, t: int, steps: int, seeds: Sequence[object], monitor: Monitor
) -> Tensor:
    """Noise each image to t, and take DDPM's steps back. Its noise depends on its seed alone."""
    scheduler, rngs = model.ancestral(), [generator(seed) for seed in seeds]
    stops = torch.linspace(t, 0, min(steps, t + 1)).round().long()
    scheduler.set_timesteps(timesteps=stops.tolist())
    noise = torch.stack([torch.randn(model.latent_shape, generator=rng) for rng in rngs])
    z = scheduler.add_noise(clean, noise, stops[0]).to(model.runtime.device)
    for stop in stops:
        monitor.check()
        z = scheduler.step(model.predict(z, stop, ()), stop, z, generator=rngs).prev_sample
    return z.cpu()
