"""What each step of a sequence of deletions costs."""

from dataclasses import dataclass, replace

from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.config.deletion_settings import Deletion
from pgu_app.delete.deleting import deleting_steps
from pgu_app.delete.lasting import sharpness_steps
from pgu_app.estimate import Estimate, Memory
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime
from pgu_app.plan.prices import REPORT, Prices
from pgu_app.train.work import Decodings, Predictions, Work, drawing


def fitted_for(settings: Deletion, runtime: Runtime, footprint: Footprint) -> Runtime:
    every = [deleting_steps(DELETION_METHODS[name], settings) for name in settings.methods]
    batch = max(steps.graphs * steps.batch for steps in every)
    return runtime.fitted(
        footprint, settings.memory, batch, max(s.gradients + s.moments for s in every)
    )


@dataclass(frozen=True)
class DeletionCosts:
    prices: Prices
    settings: Deletion
    targets: int
    weights: bool = True
    """Whether the run's folder keeps its models."""

    def _testing(self, count: int) -> list[Work]:
        recovery, prompted = self.settings.recovery, self.settings.prompted
        if self.prices.footprint.has_vae:
            return drawing(2 * count * prompted.samples, prompted.sampler)
        batch = min(recovery.batch, max(self.targets, recovery.retained))
        return [Predictions(count * min(recovery.steps, recovery.t + 1), batch)]

    def _quality(self) -> list[Work]:
        settings, quality = self.settings, self.settings.quality
        if self.prices.footprint.has_vae:
            return drawing(quality.images, settings.prompted.sampler)
        return [Predictions(quality.images * quality.steps, settings.recovery.batch)]

    def _survival(self) -> list[Work]:
        if self.prices.footprint.has_vae:
            return drawing(len(self.settings.prompted.others), self.settings.prompted.sampler)
        return self._testing(self.settings.recovery.retained)

    def original(self) -> Estimate:
        """Calibrating on the model before any deletion, and testing it."""
        work = [
            *self._testing(self.targets),
            *self._survival(),
            *self._survival(),
            *self._quality(),
        ]
        if self.prices.footprint.has_vae:
            images = self.targets * self.settings.prompted.images
            work += [*drawing(images, self.settings.prompted.sampler), Decodings(images // 2)]
            work += self._quality()
        else:
            work += self._testing(2 * self.targets)
        return self.prices.of(work) + Estimate(disk=REPORT)

    def deleting(self, name: str, done: int = 0) -> Estimate:
        """The requests after the first `done`. What watching deletes again cannot be known."""
        settings, footprint, recovery = self.settings, self.prices.footprint, self.settings.recovery
        method = DELETION_METHODS[name]
        stages = range(done + 1, self.targets + 1)
        each = self.prices.of([deleting_steps(method, settings), sharpness_steps(settings)])
        # The last request's weights wait in RAM, and on disk while the next ones are written.
        size, exported = footprint.unet_bytes, footprint.bytes
        each += Estimate(self.prices.writing(size).seconds, scratch=2 * size)
        each = replace(each, ram=each.ram + Memory(size, size))
        tests_a_target = 1 + (settings.watch.noises if method.watches else 0)
        others = recovery.seeds - 1 + (0 if footprint.has_vae else len(recovery.timesteps))
        tests = self._testing(tests_a_target * sum(stages) + others * (len(stages) + self.targets))
        reported = len({*settings.prefixes, self.targets}.intersection(stages))
        model_files = size + exported if self.weights else 0
        return (
            each.times(len(stages))
            + self.prices.of([*tests, *self._survival()])
            + self.prices.of(self._quality()).times(reported)
            + self.prices.writing(model_files)
        )
