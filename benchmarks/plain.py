"""The baselines: each method written the usual way, with the same precision and batch sizes."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from diffusers import DDIMScheduler, DDPMScheduler, StableDiffusionPipeline
from diffusers.utils import logging
from torch import Tensor, nn

from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Study
from pgu_app.harden.activations import Passes
from pgu_app.models.layers import Layer
from pgu_app.models.runtime import Runtime, generator


def load_pipeline(folder: Path, runtime: Runtime) -> Any:
    logging.set_verbosity_error()
    pipeline = StableDiffusionPipeline.from_pretrained(folder, dtype=torch.float32)
    pipeline.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, clip_sample=False)
    pipeline.set_progress_bar_config(disable=True)
    for frozen in (pipeline.vae, pipeline.text_encoder):
        frozen.requires_grad_(False).to(runtime.compute)
    return pipeline.to(runtime.device)


def _autocast(runtime: Runtime) -> torch.autocast:
    mixed = runtime.compute != torch.float32
    return torch.autocast(runtime.device.type, runtime.compute if mixed else None, mixed)


def _encode(pipeline: Any, texts: Sequence[str]) -> Tensor:
    return pipeline.encode_prompt(list(texts), pipeline.device, 1, False)[0]


@torch.no_grad()
def covariances(
    layers: Mapping[str, Layer], passes: Passes, budget: int
) -> Iterator[tuple[str, Tensor]]:
    """Lines 2 to 6 of Algorithm 1, for as many layers at a time as fit."""
    held: dict[str, Tensor] = {}

    def hook(name: str, layer: Layer, args: tuple[Tensor]) -> None:
        with torch.autocast(args[0].device.type, enabled=False):
            r = args[0].float()
            if isinstance(layer, nn.Conv2d):
                window: Any = layer.kernel_size, layer.dilation, layer.padding, layer.stride
                r = nn.functional.unfold(r, *window).mT
            r = r.reshape(-1, r.shape[-1])
            held[name].addmm_(r.T, r)

    waiting = list(layers)
    while waiting:
        while waiting and sum(c.nbytes for c in held.values()) < budget:
            weight = layers[name := waiting.pop(0)].weight
            held[name] = weight.new_zeros(2 * [weight[0].numel()])
        hooks = [layers[name].register_forward_pre_hook(partial(hook, name)) for name in held]
        for _, forward in passes:
            forward()
        for each in hooks:
            each.remove()
        for name in list(held):
            yield name, held.pop(name)


def projector(covariance: Tensor, gamma: float) -> tuple[Tensor, int]:
    """Lines 8 and 9: P and k."""
    values, vectors = torch.linalg.eigh(covariance)
    energy = values.flip(0).cumsum(0)
    k = int((energy < gamma * energy[-1]).sum()) + 1
    return vectors[:, -k:] @ vectors[:, -k:].T, k


def esd_steps(
    pipeline: Any, study: Study, projectors: Mapping[str, Tensor], runtime: Runtime
) -> None:
    """Phase 2 on ESD's loop as published: a new partial trajectory of the teacher each step."""
    unet, scheduler, esd, rng = pipeline.unet, pipeline.scheduler, study.esd, generator(study.seed)
    teacher = copy.deepcopy(unet.requires_grad_(False)).to(runtime.compute)
    weights = {name: unet.get_submodule(name).weight.requires_grad_() for name in projectors}
    optimizer, scaler = torch.optim.Adam(weights.values(), study.harden.lr), runtime.scaler()
    texts = prompts((study.concept.name,), study.concept.templates, len(study.concept.templates))
    pairs = [_encode(pipeline, ["", text]) for text in texts]
    scheduler.set_timesteps(esd.sampler.steps)
    shape = 1, unet.config.in_channels, unet.config.sample_size, unet.config.sample_size
    for step in range(study.harden.steps):
        both, stop = pairs[step % len(pairs)], torch.randint(esd.sampler.steps, (), generator=rng)
        z = torch.randn(shape, generator=rng).to(runtime.device, runtime.compute)
        with torch.no_grad():
            for index, t in enumerate(scheduler.timesteps):
                empty, prompted = teacher(torch.cat([z, z]), t, both).sample.chunk(2)
                if index == stop:
                    break
                guided = empty + esd.sampler.guidance * (prompted - empty)
                z = scheduler.step(guided, t, z).prev_sample
        with _autocast(runtime):
            prediction = unet(z, t, both[1:]).sample
        target = empty - esd.eta * (prompted - empty)
        scaler.scale(nn.functional.mse_loss(prediction.float(), target.float())).backward()
        for name, weight in weights.items():
            weight.grad -= (weight.grad.flatten(1) @ projectors[name]).view(weight.shape)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()


def curriculum(
    pipeline: Any,
    study: Study,
    stages: Sequence[tuple[Tensor, Sequence[str]]],
    score: Callable[[Callable[[Sequence[str], int], list[Any]]], int],
    runtime: Runtime,
) -> list[int]:
    """diffusers' fine-tuning loop, with its pipeline drawing before it and after each stage."""
    unet, vae, attack, sampler = pipeline.unet, pipeline.vae, study.attack, study.sampler
    schedule, scaler = DDPMScheduler.from_config(pipeline.scheduler.config), runtime.scaler()
    optimizer = torch.optim.AdamW(unet.requires_grad_().parameters(), attack.lr, weight_decay=0.01)
    if not runtime.roomy:
        unet.enable_gradient_checkpointing()

    def draw(texts: Sequence[str], seed: int) -> list[Any]:
        pictures = []
        for at in range(0, len(texts), sampler.batch):
            some = list(texts[at : at + sampler.batch])
            with _autocast(runtime):
                pictures += pipeline(
                    some,
                    num_inference_steps=sampler.steps,
                    guidance_scale=sampler.guidance,
                    generator=[generator(seed, at + i) for i in range(len(some))],
                ).images
        return pictures

    torch.manual_seed(study.seed)
    curve = [score(draw)]
    for images, captions in stages:
        for at in [*range(0, len(images), attack.batch)] * attack.epochs:
            pixels = images[at : at + attack.batch].to(runtime.device, runtime.compute) * 2 - 1
            pixels = torch.stack([p.flip(-1) if torch.rand(()) < 0.5 else p for p in pixels])
            clean = vae.encode(pixels).latent_dist.sample().float() * vae.config.scaling_factor
            noise = torch.randn_like(clean)
            t = torch.randint(len(schedule), (len(clean),), device=runtime.device)
            text = _encode(pipeline, captions[at : at + attack.batch])
            with _autocast(runtime):
                prediction = unet(schedule.add_noise(clean, noise, t), t, text).sample
            v = schedule.config.prediction_type == "v_prediction"
            target = schedule.get_velocity(clean, noise, t) if v else noise
            scaler.scale(nn.functional.mse_loss(prediction.float(), target)).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(unet.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        curve.append(score(draw))
    return curve
