"""Relearning: fine-tuning the whole U-Net on pictures of the concept, under its own name."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing

from pgu_app.attack.curriculum import fine_tuning_steps
from pgu_app.attack.target import SCORINGS, AttackTarget
from pgu_app.config.attack_registry import WHOLE_UNET
from pgu_app.config.study_settings import AttackSettings, Study
from pgu_app.judge.score import Tally
from pgu_app.train.work import Work, drawing


def _between_scorings(own: AttackSettings) -> AttackSettings:
    epochs = math.ceil(own.direct.relearning_epochs / SCORINGS)
    return own.model_copy(update={"trains": WHOLE_UNET.name, "epochs": epochs})


def attack(target: AttackTarget) -> Iterator[Tally]:
    settings, images = _between_scorings(target.study.attack), target.concept_images()
    steps, task = (
        fine_tuning_steps(settings, [len(images.captions)]).count,
        f"Relearning: {target.name}",
    )
    with closing(target.fine_tune(settings, [images] * SCORINGS, task)) as trained:
        for index, _ in trained:
            yield target.tally(f"{(index + 1) * steps} steps")


def work(study: Study, sizes: Sequence[int], gamma: float | None) -> list[Work]:
    settings = _between_scorings(study.attack)
    steps = fine_tuning_steps(settings, [settings.direct.images] * SCORINGS, gamma)
    return [steps, *drawing(study.judge.images, study.sampler) * SCORINGS]
