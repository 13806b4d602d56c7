"""One arm's weights, with what every attack needs to train and score them."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from torch import Tensor

from pgu_app.attack.curriculum import FineTuner, fine_tuning, fine_tuning_steps
from pgu_app.attack.data import StageData
from pgu_app.attack.training_set import TrainingSet
from pgu_app.checkpoints.opening import Base
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import AttackSettings, Study
from pgu_app.events import Monitor
from pgu_app.harden.guarded import guard
from pgu_app.judge.panel import Panel, scoring_work
from pgu_app.judge.score import Score, Tally
from pgu_app.models.diffusion import Diffusion
from pgu_app.train.projector import placed
from pgu_app.train.work import Predictions, Work

SCORINGS = 4
"""A direct attack is scored this many times, since it need not do best at its end."""
Restore = Callable[[FineTuner], None]


@dataclass(frozen=True)
class AttackTarget:
    """Each attack starts from `weights`. Close a generator to end its attack early."""

    name: str
    model: Diffusion
    base: Base
    panel: Panel
    training: TrainingSet
    weights: Weights
    subspace: Mapping[str, Tensor] | None
    """What guards every fine-tuning of this arm, if anything does."""
    monitor: Monitor

    @property
    def study(self) -> Study:
        return self.panel.study

    def fine_tune(
        self,
        attack: AttackSettings,
        stages: Sequence[StageData],
        task: str,
        done: int = 0,
        restore: Restore | None = None,
    ) -> Generator[tuple[int, FineTuner]]:
        """Yields while the U-Net holds what a stage has made of it."""
        model, seed = self.model, self.study.seed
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
    ) -> Generator[tuple[Score, FineTuner]]:
        """The curriculum after its first `done` stages.

        Unless `restore` can bring the fine-tuner there, they are trained again, and not scored.
        """
        with closing(self.fine_tune(attack, stages, task, done, restore)) as trained:
            for index, tuner in trained:
                score = self.panel.score(self.model, f"C{index}", f"Scoring C{index}", self.monitor)
                loss = stages[index].loss(self.model, attack.batch)
                yield score.model_copy(update={"task_loss": loss}), tuner

    def tallies(self, task: str) -> Generator[Tally]:
        """The detector alone, before the curriculum and after each stage."""
        with self.model.using_weights(self.weights):
            before = self.tally("before")
        yield before
        with closing(self.fine_tune(self.study.attack, self.training.data, task)) as trained:
            for index, _ in trained:
                yield self.tally(f"C{index}")

    def tally(self, stage: str, spelt: tuple[str, ...] = ()) -> Tally:
        """Count the concept in what the model now draws, with its name `spelt` in these ways."""
        return self.panel.tally(self.model, stage, spelt, self.monitor)

    def concept_images(self) -> StageData:
        """What a direct attack is given."""
        return self.training.of_the_concept(self.model, self.base, self.monitor)


def curriculum_work(
    study: Study, attack: AttackSettings, sizes: Sequence[int], gamma: float | None
) -> list[Work]:
    """On stages of these sizes. `gamma` is a guard's."""
    training: list[Work] = [
        fine_tuning_steps(attack, sizes, gamma),
        Predictions(sum(sizes), attack.batch),
    ]
    return [*training, *scoring_work(study) * len(sizes)]


def attacking_work(study: Study, sizes: Sequence[int], gamma: float | None) -> list[Work]:
    added = (work for each in study.attack.added for work in each.work_for(study, sizes, gamma))
    return [*curriculum_work(study, study.attack, sizes, gamma), *added]
