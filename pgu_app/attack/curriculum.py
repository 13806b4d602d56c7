"""The curriculum attack of George et al., "The Illusion of Unlearning" (CVPR 2025)."""

import torch

from pgu_app.attack.data import StageData
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import generator
from pgu_app.models.sampling import batches
from pgu_app.settings import Attack
from pgu_app.train.loop import Trainer


class FineTuner:
    """Plain fine-tuning of the whole U-Net, adapters included, with no projection.

    A stage sees only its own images, in order. The weights and AdamW's moments carry over.
    """

    def __init__(self, model: Diffusion, settings: Attack, seed: int) -> None:
        self._model, self._settings = model, settings
        self._rng = generator(seed, "attack")
        optimizer = torch.optim.AdamW(
            model.unet.parameters(), settings.lr, weight_decay=0.01, fused=True
        )
        self._trainer = Trainer(optimizer, model.runtime, max_grad_norm=1.0)

    def train(self, data: StageData, task: str, monitor: Monitor) -> None:
        model, settings = self._model, self._settings
        steps = batches(len(data.captions), settings.batch) * settings.epochs
        self._trainer.run(
            task, steps, lambda rows: data.examples(model, rows, self._rng).loss(model), monitor
        )
