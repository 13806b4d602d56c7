"""What the page shows. Nothing here is changed in place, so a reader can tell news by identity."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pgu_app.attack.summary import TrainingSummary
from pgu_app.checkpoints.inspection import Inspection
from pgu_app.config.study_settings import Arm, Format, Study
from pgu_app.harden.spectrum import Comparison, Spectrum
from pgu_app.judge.score import HeldOut, Sample, Score
from pgu_app.plan.table import Plan
from pgu_app.runs.history import OWNER, Entry, Viewer
from pgu_app.server.draft import DeletionDraft, StudyDraft
from pgu_app.study.advisor.advice import Advice, Coverage

if TYPE_CHECKING:
    from pgu_app.study.check import Check


@dataclass(frozen=True)
class LoadedSummary:
    asked: Study
    study: Study
    """With what the model's file says."""
    device: str
    parameters: int
    size: int
    base: Score
    erased: Score
    held_out: HeldOut | None
    notes: tuple[str, ...]
    substitute: str

    def serves(self, study: Study) -> bool:
        """Whether this study can run on what is loaded. Its arms and its attack may be others."""
        free = {"description", "defences", "release", "sweep", "attack"}
        counts = {"images", "utility_images"}
        old, new = (
            (
                each.model_dump(exclude=dict.fromkeys(free, True) | {"judge": counts}),
                each.largest_batch,
            )
            for each in (self.asked, study)
        )
        return old == new


@dataclass(frozen=True)
class Hardened:
    arm: Arm
    score: Score


@dataclass(frozen=True)
class Exported:
    form: Format
    file: Path
    notes: tuple[str, ...]
    card: str


@dataclass(frozen=True)
class Snapshot:
    draft: StudyDraft
    deletion: DeletionDraft
    inspection: Inspection | None = None
    """Of the last file that was read, which need not be the loaded one."""
    checks: tuple[Check, ...] = ()
    checked: Study | None = None
    plan: Plan | None = None
    planned: Study | None = None
    """What the checks and the plan were made for."""
    loaded: LoadedSummary | None = None
    galleries: Mapping[str, tuple[Sample, ...]] = field(default_factory=dict)
    comparison: Comparison | None = None
    spectra: Mapping[tuple[str, ...], Spectrum] = field(default_factory=dict)
    """Of the retain sets that the user has made up."""
    hardened: Hardened | None = None
    exported: Exported | None = None
    training: TrainingSummary | None = None
    charted: str | None = None
    """The run on the Attack tab."""
    advice: Advice | None = None
    coverage: Coverage | None = None
    sweeps: Mapping[str, str] = field(default_factory=dict)
    """The name of the last sweep that was started, by its settings' `run_type`."""
    answers: tuple[str, tuple[Sample, ...]] | None = None
    """A run's name, and what its models drew for a typed prompt."""
    written: tuple[StudyDraft, Path] | None = None
    """The last preset file that was asked for, and what it was written from."""
    saved: str | None = None
    """The last preset that was saved."""
    viewer: Viewer = OWNER
    runs: tuple[Entry, ...] = ()
    """The stored runs that the viewer may see."""
    place: int | None = None
    """Of a visitor, in the queue for the demo."""
    visitors: int = 0

    @cached_property
    def outdated(self) -> bool:
        """Whether the next job has to load the model again."""
        return bool(self.loaded and self.draft.valid and not self.loaded.serves(self.draft.valid))

    def run(self, name: str | None) -> Entry | None:
        return next((entry for entry in self.runs if entry.name == name), None)

    def same(self, other: Snapshot) -> bool:
        parts = (each.name for each in fields(self) if each.name != "viewer")
        return all(getattr(self, name) is getattr(other, name) for name in parts)
