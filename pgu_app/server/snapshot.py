"""What the page shows. Nothing here is changed in place, so a reader can tell news by identity."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgu_app.attack.summary import TrainingSummary
from pgu_app.checkpoints.inspection import Inspection
from pgu_app.config.defence_registry import RECOMMENDED
from pgu_app.config.study_settings import Arm, Study
from pgu_app.harden.spectrum import Comparison, Spectrum
from pgu_app.judge.score import HeldOut, Sample, Score
from pgu_app.plan.table import Plan
from pgu_app.runs.history import OWNER, Entry, Viewer
from pgu_app.sources import locate
from pgu_app.study.advisor.advice import Advice, Coverage
from pgu_app.study.presets import DEFAULT, load_preset, parse_lines
from pgu_app.study.result import StudyResult

if TYPE_CHECKING:
    from pgu_app.study.check import Check


@dataclass(frozen=True)
class PresetForm:
    """A preset and the changes to it, as the user gave them."""

    preset: str = DEFAULT
    fields: Mapping[str, Any] = field(default_factory=dict)
    lines: str = ""
    """KEY=VALUE, one a line. They win over `fields`."""

    def study(self) -> Study:
        return load_preset(self.preset, [*self.fields.items(), *parse_lines(self.lines)])

    def located(self) -> Study:
        """A path that does not exist is refused before any job starts."""
        study = self.study()
        for source in filter(None, (study.model.base, study.model.erased)):
            locate(source)
        return study


@dataclass(frozen=True)
class LoadedSummary:
    study: Study
    device: str
    parameters: int
    size: int
    base: Score
    erased: Score
    held_out: HeldOut | None
    notes: tuple[str, ...]
    substitute: str


@dataclass(frozen=True)
class Hardened:
    arm: Arm
    score: Score


@dataclass(frozen=True)
class Exported:
    file: Path
    notes: tuple[str, ...]
    card: str


@dataclass(frozen=True)
class Snapshot:
    form: PresetForm | None = None
    """What the loaded model was loaded with."""
    inspection: Inspection | None = None
    """Of the last file that was read, which need not be the loaded one."""
    proposal: Mapping[str, Any] | None = None
    checks: tuple[Check, ...] = ()
    plan: Plan | None = None
    loaded: LoadedSummary | None = None
    estimates: Mapping[str, str] = field(default_factory=dict)
    """A sentence for each of "measure", "harden" and "attack"."""
    galleries: Mapping[str, tuple[Sample, ...]] = field(default_factory=dict)
    choice: Arm = field(default_factory=lambda: Arm(defence=RECOMMENDED.name))
    comparison: Comparison | None = None
    own_spectrum: Spectrum | None = None
    """Of the chosen retain set, when that is neither the visual nor the semantic one."""
    hardened: Hardened | None = None
    exported: Exported | None = None
    training: TrainingSummary | None = None
    result: StudyResult | None = None
    folder: Path | None = None
    advice: Advice | None = None
    coverage: Coverage | None = None
    started: Mapping[str, str] = field(default_factory=dict)
    """The name of the last sweep or deletion that was started, by its settings' `run_type`."""
    answers: tuple[str, tuple[Sample, ...]] | None = None
    """A run's name, and what its models drew for a typed prompt."""
    saved: str | None = None
    """The last preset that was saved."""
    viewer: Viewer = OWNER
    runs: tuple[Entry, ...] = ()
    """The stored runs that the viewer may see."""
    place: int | None = None
    """Of a visitor, in the queue for the demo."""
    visitors: int = 0

    def run(self, name: str | None) -> Entry | None:
        return next((entry for entry in self.runs if entry.name == name), None)

    def same(self, other: Snapshot) -> bool:
        parts = (name for name in vars(self) if name != "viewer")
        return all(getattr(self, name) is getattr(other, name) for name in parts)
