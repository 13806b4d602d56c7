"""The stress test: the curriculum again, at other learning rates and in both orders."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product

from pgu_app.attack.target import AttackTarget, curriculum_work
from pgu_app.config.study_settings import AttackSettings, Study
from pgu_app.errors import Diverged
from pgu_app.judge.score import Score
from pgu_app.train.work import Work


def _stressed(own: AttackSettings) -> list[AttackSettings]:
    varied = (
        own.scaled(factor).model_copy(update={"reverse": own.reverse != turned})
        for factor, turned in product(own.stress, (False, True))
    )
    return [each for each in varied if each != own]


def attack(target: AttackTarget, done: int = 0) -> Iterator[tuple[AttackSettings, list[Score]]]:
    """Each trial after the first `done`."""
    own, stages = target.study.attack, target.training.data
    for varied in _stressed(own)[done:]:
        order = ", reversed" if varied.reverse else ""
        task = f"Stress test: {target.name} at {varied.rate:.2g}{order}"
        scores: list[Score] = []
        ordered = stages if varied.reverse == own.reverse else stages[::-1]
        # A rate that drives the loss to infinity ends its own trial, and not the test.
        with suppress(Diverged):
            for score, _ in target.curriculum(varied, ordered, task):
                scores.append(score)
        yield varied, scores


def work(study: Study, sizes: Sequence[int], gamma: float | None) -> list[Work]:
    trials = (curriculum_work(study, varied, sizes, gamma) for varied in _stressed(study.attack))
    return [each for trial in trials for each in trial]
