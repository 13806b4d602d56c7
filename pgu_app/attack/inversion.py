"""Textual inversion: learning a new word for pictures of the concept, with every weight frozen."""

import math
from collections.abc import Iterator, Sequence

from pgu_app.attack.target import SCORINGS, AttackTarget
from pgu_app.config.study_settings import Study
from pgu_app.judge.score import Tally
from pgu_app.models.diffusion import WORD
from pgu_app.models.runtime import generator
from pgu_app.train.inversion import Inverter
from pgu_app.train.work import Steps, Work, drawing


def _between_scorings(study: Study) -> int:
    return math.ceil(study.attack.direct.inversion_steps / SCORINGS)


def attack(target: AttackTarget) -> Iterator[Tally]:
    study, model, monitor = target.study, target.model, target.monitor
    direct, steps = study.attack.direct, _between_scorings(study)
    latents = target.concept_images().moments[:, 0, 0]
    with model.using_weights(target.weights):
        rng = generator(study.seed, "inversion")
        inverter = Inverter(model, study.concept, direct.inversion_lr, rng)
        for scoring in monitor.track(f"Textual inversion: {target.name}", range(SCORINGS)):
            inverter.train(latents, [direct.inversion_batch] * steps, "Learning a word", monitor)
            with model.meaning(inverter.vectors):
                tally = target.tally(f"{(scoring + 1) * steps} steps", (WORD,))
            yield tally


def work(study: Study, sizes: Sequence[int], gamma: float | None) -> list[Work]:
    steps = Steps(SCORINGS * _between_scorings(study), study.attack.direct.inversion_batch, None)
    return [steps, *drawing(study.judge.images, study.sampler) * SCORINGS]
