"""Sampling: DDIM with classifier-free guidance, and DDPM from a noised image."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from pgu_app.config.method_settings import Sampler
from pgu_app.events import Monitor
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import generator

PIXELS = 2**22
"""Of the images that are held at once while many are drawn."""


@dataclass(frozen=True)
class DenoisingStep:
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
) -> Iterator[DenoisingStep]:
    """Denoise `prompts[i]` for each i in `rows`. Its noise depends on (seed, i) alone."""
    noise = [torch.randn(model.latent_shape, generator=generator(seed, i)) for i in rows]
    z = torch.stack(noise).to(model.runtime.device)
    both = [""] * len(rows) + [prompts[i] for i in rows]
    scheduler = model.scheduler(sampler.steps)
    for t in scheduler.timesteps:
        monitor.check()
        empty, prompted = model.predict(torch.cat([z, z]), t, both).chunk(2)
        following = scheduler.step(empty + sampler.guidance * (prompted - empty), t, z).prev_sample
        yield DenoisingStep(z, t, empty, prompted, following)
        z = following


def _finished(
    model: Diffusion,
    prompts: Sequence[str],
    sampler: Sampler,
    seed: int,
    task: str,
    monitor: Monitor,
) -> Generator[Tensor]:
    for rows in monitor.track(task, batches(len(prompts), sampler.batch)):
        (last,) = deque(trajectory(model, prompts, rows, sampler, seed, monitor), maxlen=1)
        yield last.following.cpu()


def sample_latents(
    model: Diffusion,
    prompts: Sequence[str],
    sampler: Sampler,
    seed: int,
    task: str,
    monitor: Monitor,
) -> Tensor:
    return torch.cat(list(_finished(model, prompts, sampler, seed, task, monitor)))


def stream_images(
    model: Diffusion,
    prompts: Sequence[str],
    sampler: Sampler,
    seed: int,
    task: str,
    monitor: Monitor,
) -> Iterator[Tensor]:
    """The images in order, some at a time."""
    latents = _finished(model, prompts, sampler, seed, task, monitor)
    with closing(latents):
        while some := list(islice(latents, max(PIXELS // model.size**2 // sampler.batch, 1))):
            chunks = monitor.muted().track("", torch.cat(some).split(model.vae_batch))
            yield torch.cat([model.decode(chunk) for chunk in chunks])


def sample_images(
    model: Diffusion,
    prompts: Sequence[str],
    sampler: Sampler,
    seed: int,
    task: str,
    monitor: Monitor,
) -> Tensor:
    return torch.cat(list(stream_images(model, prompts, sampler, seed, task, monitor)))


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
