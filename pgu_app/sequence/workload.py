"""A sequence of deletions, as the planner sees it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import torch

from pgu_app.checkpoints.hashes import model_hash
from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.config.deletion_settings import Deletion
from pgu_app.errors import Refusal
from pgu_app.estimate import Estimate
from pgu_app.events import Monitor
from pgu_app.images.image_sets import read_images
from pgu_app.models.architecture import Architecture
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime
from pgu_app.plan.inputs import Inputs, Sources
from pgu_app.plan.prices import Prices
from pgu_app.plan.workload import Saving, Workload
from pgu_app.runs.resuming import Identity
from pgu_app.sequence.costs import DeletionCosts, fitted_for
from pgu_app.sequence.requests import require_images
from pgu_app.sources import locate
from pgu_app.wording import counted


def count_targets(settings: Deletion) -> int:
    """With none at hand, one."""
    with suppress(Refusal):
        if settings.targets and isinstance(place := locate(settings.targets), Path):
            return len(read_images(place))
    return 1


def of_the_measures(settings: Deletion, monitor: Monitor) -> Identity:
    named = {"encoder": settings.recovery.encoder, "Inception model": settings.quality.inception}
    files = {name: each for name, each in named.items() if each not in (None, "pixels", "download")}
    return {name: model_hash(str(source), monitor) for name, source in files.items()}


class DeletionWorkload(Workload[Deletion]):
    @property
    def sources(self) -> Sources:
        encoder = self.settings.recovery.encoder
        return Sources(self.settings.model, [] if encoder == "pixels" else [encoder], [])

    def require_local_files(self) -> None:
        require_images(self.settings)

    def identify(self, monitor: Monitor) -> Identity:
        settings = self.settings
        found = {"model": model_hash(settings.model, monitor), **of_the_measures(settings, monitor)}
        for name in ("targets", "retained", "surrogates"):
            if source := getattr(settings, name):
                items = monitor.muted().track("", read_images(Path(locate(source))))
                found[name] = sha256(b"".join(sha256(i.read()).digest() for i in items)).hexdigest()
        return found

    def fitted(self, runtime: Runtime, architecture: Architecture) -> tuple[Footprint, Runtime]:
        runtime = replace(runtime, compute=torch.float32)
        footprint = runtime.footprint(architecture, self.settings.prompted.sampler.size)
        return footprint, fitted_for(self.settings, runtime, footprint)

    def steps(self, prices: Prices, inputs: Inputs) -> dict[str, Estimate]:
        methods, count = self.settings.methods, count_targets(self.settings)
        costs = DeletionCosts(prices, self.settings, count)
        images = counted(count, "image")
        steps = {"Test the original model": costs.original()}
        for name in methods:
            each = prices.in_parallel(costs.deleting(name), len(methods))
            steps[f"Delete {images}: {DELETION_METHODS[name].title}"] = each
        return steps

    def savings(self) -> Iterator[Saving]:
        training = self.settings.training
        yield {"memory": "low"}, False
        yield {"recovery.batch": 1, "prompted.sampler.batch": 1}, False
        for batch in range(training.batch - 1, 0, -1):
            if training.batch % batch == 0:
                more = training.accumulate * training.batch // batch
                yield {"training.batch": batch, "training.accumulate": more}, False
        yield {"methods": list(self.settings.methods[-1:])}, True
