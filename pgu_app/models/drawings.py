"""Images that are drawn once and kept. They have 8 bits a channel, kept or not."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from PIL.Image import Image
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from pgu_app.cache import recall, remember
from pgu_app.events import Monitor
from pgu_app.models.checkpoints import Base
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.sampling import sample_images
from pgu_app.settings import Study


def _bytes(images: Tensor) -> Tensor:
    return (images * 255).round().to(torch.uint8, memory_format=torch.contiguous_format)


def to_pictures(images: Tensor) -> list[Image]:
    return [to_pil_image(image) for image in _bytes(images)]


def is_blank(picture: Image) -> bool:
    """Black or any other flat colour, as a safety filter or a broken model leaves it."""
    return all(high - low <= 4 for low, high in picture.getextrema())  # type: ignore[misc]


def cached_images(key: object, draw: Callable[[], Tensor], keep: bool = True) -> Tensor:
    if path := recall(key):
        with suppress(SafetensorError, OSError):
            return load(path.read_bytes())["images"] / 255
    images = _bytes(draw())
    if keep:
        remember(key, lambda draft: draft.write_bytes(save({"images": images})))
    return images / 255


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
        with model.wearing(base.weights):
            return sample_images(model, prompts, study.sampler, seed, task, monitor)

    setup = base.fingerprint, model.identity, study.sampler.steps, study.sampler.guidance
    return cached_images((setup, tuple(prompts), seed), draw, keep=not study.concept.sensitive)
