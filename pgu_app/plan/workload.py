"""What each kind of run tells the planner about itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from pgu_app.checkpoints.hub import fetch
from pgu_app.config.registry import resolve
from pgu_app.config.settings import RunSettings
from pgu_app.estimate import Estimate
from pgu_app.events import Monitor
from pgu_app.models.architecture import Architecture
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime
from pgu_app.plan.inputs import Inputs, Sources
from pgu_app.plan.prices import Prices
from pgu_app.runs.resuming import Identity
from pgu_app.runs.run_types import run_type_of
from pgu_app.sources import locate

Saving = tuple[dict[str, Any], bool]
"""Settings that need less memory, and whether they change what is measured."""


@dataclass(frozen=True)
class Workload[S: RunSettings](ABC):
    settings: S
    judges_rest: ClassVar[bool] = False
    """Whether its judges leave the device in the low-memory mode."""

    @property
    @abstractmethod
    def sources(self) -> Sources: ...

    @abstractmethod
    def require_local_files(self) -> None:
        """Refuse what is wrong with those that are never fetched."""

    @abstractmethod
    def identify(self, monitor: Monitor) -> Identity: ...

    @abstractmethod
    def fitted(self, runtime: Runtime, architecture: Architecture) -> tuple[Footprint, Runtime]:
        """The model's traced passes, and the precision and memory mode that it would run in."""

    @abstractmethod
    def steps(self, prices: Prices, inputs: Inputs) -> dict[str, Estimate]:
        """By their titles, in order."""

    @abstractmethod
    def savings(self) -> Iterator[Saving]:
        """The gentlest first."""

    def require_inputs(self, monitor: Monitor) -> None:
        """Refuse a wrong path or hub name once, before the many runs that would each fail on it."""
        model, judges, others = self.sources
        for source in (model, *judges, *others):
            locate(source)
        self.require_local_files()
        for source in (*others, model):
            fetch(source, monitor)


def workload_of(settings: RunSettings) -> Workload[Any]:
    return resolve(run_type_of(settings).workload)(settings)
