"""Every attack on one arm's weights: the curriculum, its stress test and the direct attacks."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

from torch import Tensor

from pgu_app.attack.curriculum import FineTuner, fine_tuning
from pgu_app.attack.data import StageData
from pgu_app.errors import Diverged
from pgu_app.events import Monitor
from pgu_app.harden.guarded import guard
from pgu_app.judge.panel import Panel
from pgu_app.judge.score import Score, Tally
from pgu_app.models.diffusion import WORD, Diffusion
from pgu_app.models.runtime import generator
from pgu_app.models.weights import Weights
from pgu_app.settings import Attack
from pgu_app.train.inversion import Inverter

LOOKS = 4
"""A direct attack is scored this many times, since it need not do best at its end."""


@dataclass(frozen=True)
class Trials:
    """Each attack starts from `weights`. Close a generator to end its attack early."""

    model: Diffusion
    panel: Panel
    weights: Weights
    subspace: Mapping[str, Tensor] | None
    """What guards every fine-tuning of this arm, if anything does."""
    monitor: Monitor

    def _stages(
        self,
        attack: Attack,
        stages: Sequence[StageData],
        task: str,
        done: int = 0,
        state: Mapping[str, Any] | None = None,
    ) -> Generator[tuple[int, FineTuner], None, None]:
        """Yields while the U-Net holds what a stage has made of it."""
        model, seed = self.model, self.panel.study.seed
        with model.wearing(self.weights), fine_tuning(model, attack, seed) as tuner:
            if self.subspace:
                guard(tuner.optimizer, model.unet, self.subspace, resting=True)
            if state:
                tuner.restore(state)
            for index in self.monitor.track(task, range(done, len(stages))):
                tuner.train(stages[index], f"Fine-tuning to C{index}", self.monitor)
                yield index, tuner

    def curriculum(
        self,
        attack: Attack,
        stages: Sequence[StageData],
        task: str,
        done: int = 0,
        state: Mapping[str, Any] | None = None,
    ) -> Generator[tuple[Score, FineTuner], None, None]:
        """The curriculum after its first `done` stages, which left the fine-tuner in `state`."""
        with closing(self._stages(attack, stages, task, done, state)) as trained:
            for index, tuner in trained:
                score = self.panel.score(self.model, f"C{index}", f"Scoring C{index}", self.monitor)
                loss = stages[index].loss(self.model, attack.batch)
                yield score.model_copy(update={"task_loss": loss}), tuner

    def stress(
        self, stages: Sequence[StageData], name: str, done: int = 0
    ) -> Iterator[tuple[Attack, list[Score]]]:
        """The curriculum at each other rate and order, after the first `done` of them."""
        own = self.panel.study.attack
        varied = (
            own.scaled(factor).model_copy(update={"reverse": own.reverse != turned})
            for factor, turned in product(own.stress, (False, True))
        )
        for attack in [each for each in varied if each != own][done:]:
            task = f"Stress test: {name} at {attack.rate:.2g}{', reversed' * attack.reverse}"
            scores: list[Score] = []
            ordered = stages if attack.reverse == own.reverse else stages[::-1]
            # A rate that drives the loss to infinity ends its own trial, and not the test.
            with suppress(Diverged):
                for score, _ in self.curriculum(attack, ordered, task):
                    scores.append(score)
            yield attack, scores

    def _tally(self, steps: int, spelt: tuple[str, ...] = ()) -> Tally:
        return self.panel.tally(self.model, f"{steps} steps", spelt, self.monitor)

    def relearning(self, images: StageData, name: str) -> Iterator[Tally]:
        """Fine-tune the whole U-Net on images of the concept, under its own name."""
        attack = self.panel.study.attack
        epochs = -(-attack.direct.relearning_epochs // LOOKS)
        settings = attack.model_copy(update={"trains": "unet", "epochs": epochs})
        steps = epochs * -(-len(images.captions) // attack.batch)
        with closing(self._stages(settings, [images] * LOOKS, f"Relearning: {name}")) as trained:
            for index, _ in trained:
                yield self._tally((index + 1) * steps)

    def inversion(self, images: StageData, name: str) -> Iterator[Tally]:
        """Learn a new word for the images, with every weight frozen."""
        study, model = self.panel.study, self.model
        direct, latents = study.attack.direct, images.moments[:, 0, 0]
        steps = -(-direct.inversion_steps // LOOKS)
        with model.wearing(self.weights):
            rng = generator(study.seed, "inversion")
            inverter = Inverter(model, study.concept, direct.inversion_lr, rng)
            for look in self.monitor.track(f"Textual inversion: {name}", range(LOOKS)):
                inverter.train(
                    latents, [direct.inversion_batch] * steps, "Learning a word", self.monitor
                )
                with model.meaning(inverter.vectors):
                    tally = self._tally((look + 1) * steps, (WORD,))
                yield tally
