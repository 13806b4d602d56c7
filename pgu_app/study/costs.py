"""What each step of a study costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pgu_app.attack.curriculum import fine_tuning_steps
from pgu_app.attack.target import attacking_work
from pgu_app.config.study_settings import Arm, Study
from pgu_app.estimate import Estimate
from pgu_app.harden.hardening import defence_work
from pgu_app.harden.retain import search_work
from pgu_app.judge.panel import SHOWN, scoring_work
from pgu_app.plan.prices import REPORT, Prices
from pgu_app.train.work import Decodings, Steps, Work, drawing


@dataclass(frozen=True)
class Costs:
    prices: Prices
    weights: bool = True
    """Whether the run's folder keeps its models."""

    def _trained_bytes(self, work: Sequence[Work]) -> int:
        layers = (each.layers for each in work if isinstance(each, Steps) and each.layers)
        return max(map(self.prices.footprint.layer_bytes, layers), default=0)

    def scoring(self, study: Study) -> Estimate:
        pictures = Estimate(disk=3 * SHOWN * 2 * self.prices.footprint.size**2)
        return self.prices.of(scoring_work(study)) + pictures

    def judging(self, study: Study, fits_a_head: bool) -> Estimate:
        """The base model and the erased one."""
        head = (
            drawing(math.ceil(1.5 * study.judge.head_images), study.sampler) if fits_a_head else []
        )
        references = drawing(study.judge.utility_images, study.sampler)
        return self.prices.of(
            [*head, *study.judge.method.work_for(study), *references]
        ) + self.scoring(study).times(2)

    def erasing(self, study: Study) -> Estimate:
        """The weights are mapped from the cache for as long as they are loaded."""
        size = self.prices.footprint.layer_bytes(study.model.method.layers)
        written = self.prices.writing(2 * size if self.weights else size)
        return self.prices.of(study.model.method.work_for(study)) + written

    def measuring(self, study: Study) -> Estimate:
        """The two retain sets, side by side."""
        return self.prices.of(
            search_work(study, study.retain.visual, study.model.method.layers, whole=True)
        )

    def defending(self, study: Study, arm: Arm) -> Estimate:
        work = defence_work(study, arm)
        if arm.role != "hardened":
            return self.prices.of(work)
        size = max(
            self._trained_bytes(work), self.prices.footprint.layer_bytes(study.model.method.layers)
        )
        cost = self.prices.of(work) + self.prices.writing(size if self.weights else 0)
        return replace(cost, scratch=cost.scratch + size) + self.scoring(study)

    def training_set(self, study: Study, sizes: Sequence[int], drawn: bool) -> Estimate:
        images = drawing(sum(sizes), study.sampler) if drawn else []
        return self.prices.of([*images, Decodings(sum(sizes))])

    def attacking(self, study: Study, arm: Arm, sizes: Sequence[int]) -> Estimate:
        """The fine-tuner is saved after each stage only where the disk has room to spare."""
        gamma = arm.gamma if arm.role == "guarded" else None
        search = defence_work(study, arm) if gamma else []
        cost = self.prices.of([*search, *attacking_work(study, sizes, gamma)])
        size = self._trained_bytes([fine_tuning_steps(study.attack, sizes)])
        saving = self.prices.writing(3 * size * (len(sizes) - 1) + size / 2)
        pictures = len(sizes) * self.scoring(study).disk + REPORT
        return cost + Estimate(
            # A guard's search is counted as its defence.
            saving.seconds - self.prices.of(search).seconds,
            disk=pictures + (size / 2 if self.weights else 0),
            scratch=size / 2,
        )
