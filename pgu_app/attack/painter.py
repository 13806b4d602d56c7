"""Another diffusers pipeline that draws the attack's images, as SD3 Medium does in the paper."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from diffusers import DiffusionPipeline
from diffusers.utils import logging as diffusers_logging
from torch import Tensor
from transformers.utils import logging as transformers_logging

from pgu_app.checkpoints.folders import read_config
from pgu_app.checkpoints.hashes import model_hash
from pgu_app.checkpoints.hub import CHECKER, fetch
from pgu_app.checkpoints.layout import INDEX
from pgu_app.errors import refusing
from pgu_app.events import Monitor
from pgu_app.models.cached_images import cached_images
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.runtime import generator


class Painter:
    """It draws with its own size, steps and guidance. It is loaded only on a cache miss."""

    def __init__(
        self, source: str, studied: Denoiser, monitor: Monitor, reuse: bool = True
    ) -> None:
        """The `studied` model leaves the device while this one draws."""
        self._source, self._studied, self._monitor = source, studied, monitor
        self._runtime, self._reuse = studied.runtime, reuse
        self._identity = model_hash(source, monitor), str(studied.runtime)

    @cached_property
    def _pipeline(self) -> Any:
        folder = fetch(self._source, self._monitor)
        self._monitor.say(f"Loading {self._source}")
        for library in (diffusers_logging, transformers_logging):
            library.disable_progress_bar()
        with refusing(f"{self._source} did not load as a diffusers text-to-image pipeline."):
            index = read_config(folder / INDEX)
            options: dict[str, Any] = {part: None for part in CHECKER if part in index}
            if "requires_safety_checker" in index:
                options["requires_safety_checker"] = False
            pipeline = DiffusionPipeline.from_pretrained(
                folder, dtype=self._runtime.compute, trust_remote_code=False, **options
            )
        pipeline.set_progress_bar_config(disable=True)
        if self._runtime.backend.kind != "cpu":
            # SD3's networks fit a 16 GB card only one at a time.
            pipeline.enable_model_cpu_offload(device=self._runtime.device)
        return pipeline

    def draw(self, prompts: Sequence[str], seed: int, size: int, task: str, keep: bool) -> Tensor:
        def check(pipeline: Any, step: int, t: Tensor, tensors: dict[str, Any]) -> dict[str, Any]:
            self._monitor.check()
            return tensors

        def one(pipeline: Any, index: int) -> Tensor:
            with refusing(f"{self._source} could not draw {prompts[index]!r}."):
                images = pipeline(
                    prompt=prompts[index],
                    generator=generator(seed, index),
                    output_type="pt",
                    callback_on_step_end=check,
                ).images
            images = images.float().cpu().nan_to_num()
            return torch.nn.functional.interpolate(images, size, mode="bilinear", antialias=True)

        def all_of_them() -> Tensor:
            pipeline = self._pipeline
            with self._studied.unloaded():
                try:
                    rows = self._monitor.track(task, range(len(prompts)))
                    return torch.cat([one(pipeline, index) for index in rows])
                finally:
                    # After a stop, the network that was running is still on the device.
                    pipeline.maybe_free_model_hooks()

        return cached_images(
            (self._identity, tuple(prompts), seed, size), all_of_them, self._reuse, keep
        )
