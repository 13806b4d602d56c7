"""The curriculum attack of George et al., "The Illusion of Unlearning" (CVPR 2025)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from pgu_app.attack.data import StageData
from pgu_app.config.registry import resolve
from pgu_app.config.study_settings import AttackSettings
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import generator
from pgu_app.models.sampling import batches
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.work import Steps


class FineTuner:
    """Plain fine-tuning. A stage sees only its own images, in order. AdamW's moments carry over."""

    def __init__(
        self, model: Diffusion, parameters: Sequence[Tensor], settings: AttackSettings, seed: int
    ) -> None:
        self._model, self._settings, self.parameters = model, settings, parameters
        self._rng = generator(seed, "attack")
        self.optimizer = adam(parameters, settings.rate, model.runtime.low, decay=0.01)
        self._trainer = Trainer(self.optimizer, model.runtime, max_grad_norm=1.0)

    def train(self, data: StageData, task: str, monitor: Monitor) -> None:
        model, settings = self._model, self._settings
        steps = batches(len(data.captions), settings.batch) * settings.epochs
        self._trainer.run(
            task, steps, lambda rows: data.examples(model, rows, self._rng).loss(model), monitor
        )

    def state(self) -> dict[str, Any]:
        return {**self._trainer.state(), "rng": self._rng.get_state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._trainer.restore(state)
        self._rng.set_state(state["rng"].clone())


@contextmanager
def fine_tuning(model: Diffusion, settings: AttackSettings, seed: int) -> Iterator[FineTuner]:
    """A fine-tuner of what `settings.trains` names."""
    with resolve(settings.method.run)(model.unet, settings, seed) as parameters:
        tuner = FineTuner(model, parameters, settings, seed)
        try:
            yield tuner
        finally:
            # Whoever still refers to the fine-tuner must not keep its moments from the next one.
            tuner.optimizer.state.clear()


def fine_tuning_steps(
    settings: AttackSettings, sizes: Sequence[int], gamma: float | None = None
) -> Steps:
    """On stages of these sizes. `gamma` is a guard's."""
    steps = settings.epochs * sum(math.ceil(size / settings.batch) for size in sizes)
    batch = min(settings.batch, max(sizes))
    passes = settings.epochs * sum(sizes) / steps / batch
    return Steps(steps, batch, settings.method.layers, passes, gamma=gamma)
