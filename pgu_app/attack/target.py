"""Every attack on one arm's weights: the curriculum, its stress test and the direct attacks."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import product

from torch import Tensor

from pgu_app.attack.curriculum import FineTuner, fine_tuning, fine_tuning_steps
from pgu_app.attack.data import StageData
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import AttackSettings, Study
from pgu_app.errors import Diverged
from pgu_app.events import Monitor
from pgu_app.harden.guarded import guard
from pgu_app.judge.panel import Panel, scoring_work
from pgu_app.judge.score import Score, Tally
from pgu_app.models.diffusion import WORD, Diffusion
from pgu_app.models.runtime import generator
from pgu_app.train.inversion import Inverter
from pgu_app.train.projector import placed
from pgu_app.train.work import Predictions, Steps, Work, drawing

SCORINGS = 4
"""A direct attack is scored this many times, since it need not do best at its end."""
Restore = Callable[[FineTuner], None]


def _stressed(own: AttackSettings) -> list[AttackSettings]:
    varied = (
        own.scaled(factor).model_copy(update={"reverse": own.reverse != turned})
        for factor, turned in product(own.stress, (False, True))
    )
    return [each for each in varied if each != own]


def _relearning(attack: AttackSettings) -> AttackSettings:
    """Between two scorings."""
    epochs = -(-attack.direct.relearning_epochs // SCORINGS)
    return attack.model_copy(update={"trains": "unet", "epochs": epochs})


def attacking_work(study: Study, sizes: Sequence[int], gamma: float | None) -> list[Work]:
    """On stages of these sizes. `gamma` is a guard's."""
    attack, direct = study.attack, study.attack.direct
    work: list[Work] = []
    for each in [attack, *(_stressed(attack) if "stress" in attack.also else ())]:
        work += [fine_tuning_steps(each, sizes, gamma), Predictions(sum(sizes), attack.batch)]
        work += scoring_work(study) * len(sizes)
    scorings = drawing(study.judge.images, study.sampler) * SCORINGS
    if "relearning" in attack.also:
        work += [
            fine_tuning_steps(_relearning(attack), [direct.images] * SCORINGS, gamma),
            *scorings,
        ]
    if "inversion" in attack.also:
        steps = SCORINGS * -(-direct.inversion_steps // SCORINGS)
        work += [Steps(steps, direct.inversion_batch, None), *scorings]
    return work


@dataclass(frozen=True)
class AttackTarget:
    """Each attack starts from `weights`. Close a generator to end its attack early."""

    model: Diffusion
    panel: Panel
    weights: Weights
    subspace: Mapping[str, Tensor] | None
    """What guards every fine-tuning of this arm, if anything does."""
    monitor: Monitor

    def _stages(
        self,
        attack: AttackSettings,
        stages: Sequence[StageData],
        task: str,
        done: int = 0,
        restore: Restore | None = None,
    ) -> Generator[tuple[int, FineTuner], None, None]:
        """Yields while the U-Net holds what a stage has made of it."""
        model, seed = self.model, self.panel.study.seed
        with model.using_weights(self.weights), fine_tuning(model, attack, seed) as tuner:
            if self.subspace:
                steps = fine_tuning_steps(attack, [len(stage.captions) for stage in stages])
                bases = placed(self.subspace, model, steps)
                guard(tuner.optimizer, model.unet, bases, resting=True)
            if restore:
                restore(tuner)
            for index in self.monitor.track(task, range(done if restore else 0, len(stages))):
                tuner.train(stages[index], f"Fine-tuning to C{index}", self.monitor)
                if index >= done:
                    yield index, tuner

    def curriculum(
        self,
        attack: AttackSettings,
        stages: Sequence[StageData],
        task: str,
        done: int = 0,
        restore: Restore | None = None,
    ) -> Generator[tuple[Score, FineTuner], None, None]:
        """The curriculum after its first `done` stages.

        Unless `restore` can bring the fine-tuner there, they are trained again, and not scored.
        """
        with closing(self._stages(attack, stages, task, done, restore)) as trained:
            for index, tuner in trained:
                score = self.panel.score(self.model, f"C{index}", f"Scoring C{index}", self.monitor)
                loss = stages[index].loss(self.model, attack.batch)
                yield score.model_copy(update={"task_loss": loss}), tuner

    def tallies(self, stages: Sequence[StageData], task: str) -> Generator[Tally, None, None]:
        """The classifier alone, before the curriculum and after each stage."""
        with self.model.using_weights(self.weights):
            before = self.panel.tally(self.model, "before", (), self.monitor)
        yield before
        with closing(self._stages(self.panel.study.attack, stages, task)) as trained:
            for index, _ in trained:
                yield self.panel.tally(self.model, f"C{index}", (), self.monitor)

    def stress(
        self, stages: Sequence[StageData], name: str, done: int = 0
    ) -> Iterator[tuple[AttackSettings, list[Score]]]:
        """The curriculum at each other rate and order, after the first `done` of them."""
        own = self.panel.study.attack
        for attack in _stressed(own)[done:]:
            order = ", reversed" if attack.reverse else ""
            task = f"Stress test: {name} at {attack.rate:.2g}{order}"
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
        settings = _relearning(self.panel.study.attack)
        steps = fine_tuning_steps(settings, [len(images.captions)]).count
        with closing(self._stages(settings, [images] * SCORINGS, f"Relearning: {name}")) as trained:
            for index, _ in trained:
                yield self._tally((index + 1) * steps)

    def inversion(self, images: StageData, name: str) -> Iterator[Tally]:
        """Learn a new word for the images, with every weight frozen."""
        study, model = self.panel.study, self.model
        direct, latents = study.attack.direct, images.moments[:, 0, 0]
        steps = -(-direct.inversion_steps // SCORINGS)
        with model.using_weights(self.weights):
            rng = generator(study.seed, "inversion")
            inverter = Inverter(model, study.concept, direct.inversion_lr, rng)
            for scoring in self.monitor.track(f"Textual inversion: {name}", range(SCORINGS)):
                inverter.train(
                    latents, [direct.inversion_batch] * steps, "Learning a word", self.monitor
                )
                with model.meaning(inverter.vectors):
                    tally = self._tally((scoring + 1) * steps, (WORD,))
                yield tally
