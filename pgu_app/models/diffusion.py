"""A Stable Diffusion 1.x pipeline, reduced to the calls that training and sampling need."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from pgu_app.checkpoints.weights import Weights, digest, part_of
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime

WORD = " * # @ % "
"""Stands in a prompt for a learned word of four tokens. The spaces keep them apart."""
ENCODINGS = 2**24
"""The values of encoded prompts that are kept. Those used longest ago go first."""


class Diffusion(Denoiser):
    """Images are (n, 3, h, w) in [0, 1]. Latents are scaled as the U-Net takes them."""

    def __init__(
        self,
        networks: Mapping[str, Any],
        tokenizer: Any,
        schedule: Mapping[str, Any],
        weights: Weights,
        runtime: Runtime,
        footprint: Footprint,
        configuration: str,
    ):
        super().__init__(networks, schedule, weights, runtime, footprint)
        self.tokenizer, self._configuration = tokenizer, configuration
        self.vae, self.text_encoder = networks["vae"], networks["text_encoder"]
        self.vae_batch = footprint.vae_batch
        self._encodings: dict[str, Tensor] = {}

    def twin(self) -> Self:
        own = deepcopy((self._networks, self.tokenizer))
        return type(self)(
            *own, self._config, self.weights, self.runtime, self.footprint, self._configuration
        )

    def unload(self) -> None:
        super().unload()
        self._encodings.clear()

    @torch.no_grad()
    def _encode(self, prompt: str) -> Tensor:
        """One prompt at a time, so that an encoding does not depend on what it was batched with."""
        known = self._encodings
        known[prompt] = found = known.pop(prompt) if prompt in known else self._read([prompt])
        if len(known) * found.numel() > ENCODINGS:
            del known[next(iter(known))]
        return found

    def _read(self, prompts: Sequence[str]) -> Tensor:
        device, length = self.runtime.device, self.text_encoder.config.max_position_embeddings
        tokens = self.tokenizer(
            list(prompts), padding="max_length", max_length=length, truncation=True
        ).input_ids
        with torch.autocast(device.type, enabled=False):
            return self.text_encoder(torch.tensor(tokens, device=device)).last_hidden_state

    def spelling(self, name: str) -> Tensor:
        """The embeddings of the name's tokens, repeated or cut to one for each token of `WORD`."""
        tokens, marks = (self.tokenizer(text).input_ids[1:-1] for text in (name, WORD))
        return self.text_encoder.get_input_embeddings().weight[(tokens * len(marks))[: len(marks)]]

    def _inserting(self, vectors: Tensor) -> RemovableHandle:
        marks = self.tokenizer(WORD).input_ids[1:-1]

        def insert(_: object, ids: tuple[Tensor], embedded: Tensor) -> Tensor:
            for mark, vector in zip(marks, vectors, strict=True):
                embedded = torch.where((ids[0] == mark)[..., None], vector, embedded)
            return embedded

        return self.text_encoder.get_input_embeddings().register_forward_hook(insert)

    def text_with(self, prompts: Sequence[str], vectors: Tensor) -> Tensor:
        """Encodings in which `WORD` has these embeddings, which gradients reach."""
        with self._inserting(vectors):
            return self._read(prompts)

    @contextmanager
    def meaning(self, vectors: Tensor) -> Iterator[None]:
        """Within the block, `WORD` has these embeddings in every prompt."""
        self._encodings.clear()
        try:
            with self._inserting(vectors):
                yield
        finally:
            self._encodings.clear()

    def set_weights(self, weights: Weights) -> list[str]:
        stale = super().set_weights(weights)
        if "text_encoder" in map(part_of, stale):
            self._encodings.clear()
        return stale

    def key(self, weights: Weights | None = None) -> object:
        """All that decides what the model computes with these weights, or with those it holds."""
        return digest(weights or self.weights), self._configuration, self.size, str(self.runtime)

    def text(self, prompts: Sequence[str]) -> Tensor:
        return torch.cat([self._encode(prompt) for prompt in prompts])

    def predict(self, z: Tensor, t: Tensor, prompts: Sequence[str] | Tensor) -> Tensor:
        """The prompts may be encoded already."""
        device = self.runtime.device
        text = prompts if isinstance(prompts, Tensor) else self.text(prompts)
        with self.runtime.autocast():
            return self.unet(z.to(device), t.to(device), text).sample.float()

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
