"""Textual inversion: a new word whose embedding makes a frozen model draw some images."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Concept
from pgu_app.events import Monitor
from pgu_app.models.diffusion import WORD, Diffusion
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import denoising_examples


class Inverter:
    """Learns `WORD`, starting from the concept's own name. Adam's moments carry over."""

    def __init__(self, model: Diffusion, concept: Concept, lr: float, rng: torch.Generator) -> None:
        self._model, self._rng = model, rng
        self._prompts = prompts((WORD,), concept.templates, len(concept.templates))
        self.vectors = model.spelling(concept.name)
        self._trainer = Trainer(torch.optim.Adam([self.vectors], lr), model.runtime)

    def train(self, latents: Tensor, batches: Sequence[int], task: str, monitor: Monitor) -> None:
        """`latents[i]` shows the concept in template i, counted round. `batches` are sizes."""

        def loss(size: int) -> Tensor:
            rows = torch.randint(len(latents), (size,), generator=self._rng).tolist()
            texts = [self._prompts[row % len(self._prompts)] for row in rows]
            examples = denoising_examples(self._model, latents[rows], texts, self._rng)
            return replace(examples, text=self._model.text_with(texts, self.vectors)).loss(
                self._model
            )

        self._trainer.run(task, batches, loss, monitor)
