"""Images that are drawn once and kept. They have 8 bits a channel, kept or not."""

from collections.abc import Callable, Sequence

import torch
from PIL.Image import Image
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from pgu_app.checkpoints.opening import Base
from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import Study
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.sampling import sample_images, sample_latents


def _bytes(images: Tensor) -> Tensor:
    return (images * 255).round().to(torch.uint8, memory_format=torch.contiguous_format)


def to_pictures(images: Tensor) -> list[Image]:
    return [to_pil_image(image) for image in _bytes(images)]


def is_blank(picture: Image) -> bool:
    """Black or any other flat colour, as a safety filter or a broken model leaves it."""
    return all(high - low <= 4 for low, high in picture.getextrema())  # type: ignore[misc]


def cached_images(
    key: object, draw: Callable[[], Tensor], reuse: bool = True, keep: bool = True
) -> Tensor:
    return (
        cached_tensors(("images", key), lambda: {"images": _bytes(draw())}, reuse, keep)["images"]
        / 255
    )


def cached_latents(
    model: Diffusion,
    weights: Weights,
    study: Study,
    prompts: Sequence[str],
    seed: int,
    task: str,
    monitor: Monitor,
) -> Tensor:
    def draw() -> Weights:
        with model.using_weights(weights):
            return {"z": sample_latents(model, prompts, study.sampler, seed, task, monitor)}

    key = "latents", model.key(weights), study.sampler, tuple(prompts), seed
    return cached_tensors(key, draw, study.reuse, not study.concept.sensitive)["z"]


def draw_with_base(
    model: Diffusion,
    base: Base,
    study: Study,
    prompts: Sequence[str],
    seed: int,
    task: str,
    monitor: Monitor,
) -> Tensor:
    """A sensitive study's images are not left on disk."""

    def draw() -> Tensor:
        with model.using_weights(base.weights):
            return sample_images(model, prompts, study.sampler, seed, task, monitor)

    setup = model.key(base.weights), study.sampler
    return cached_images(
        (setup, tuple(prompts), seed), draw, study.reuse, not study.concept.sensitive
    )
