"""What the page works on: one loaded model, one run and one job, shared by every visitor.

The modules that need torch are imported inside the jobs, so that the page is up before they are.
"""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any

from platformdirs import user_data_path

from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.harden.spectrum import Comparison, Spectrum
from pgu_app.judge.score import Sample, Score
from pgu_app.settings import UNDEFENDED, Arm, Study
from pgu_app.sources import locate
from pgu_app.startup import load_engine
from pgu_app.study.jobs import Jobs
from pgu_app.study.presets import DEFAULT, load_preset, parse_override
from pgu_app.study.result import Result
from pgu_app.study.store import slug

if TYPE_CHECKING:
    from pgu_app.study.runner import Run
    from pgu_app.study.workbench import Workbench


@dataclass(frozen=True)
class Request:
    """A preset and the changes to it, as the user gave them."""

    preset: str = DEFAULT
    fields: Mapping[str, Any] = field(default_factory=dict)
    lines: str = ""
    """KEY=VALUE, one a line. They win over `fields`."""

    def study(self) -> Study:
        typed = [parse_override(line) for line in self.lines.splitlines() if line.strip()]
        return load_preset(self.preset, [*self.fields.items(), *typed])


@dataclass(frozen=True)
class Loaded:
    study: Study
    device: str
    parameters: int
    size: int
    base: Score
    erased: Score


@dataclass(frozen=True)
class Hardened:
    arm: Arm
    score: Score
    file: Path


@dataclass(frozen=True)
class Snapshot:
    """Never changed in place, so a reader can tell what is new by identity."""

    request: Request = field(default_factory=Request)
    loaded: Loaded | None = None
    galleries: Mapping[str, tuple[Sample, ...]] = field(default_factory=dict)
    choice: Arm = field(default_factory=lambda: Arm(defence="pgu"))
    comparison: Comparison | None = None
    own_spectrum: Spectrum | None = None
    """Of the chosen retain set, when that is neither the visual nor the semantic one."""
    hardened: Hardened | None = None
    result: Result | None = None
    folder: Path | None = None
    report: Path | None = None


class Studio:
    """Each action checks its settings at once, then does its work as a background job."""

    def __init__(self, runs: Path | None = None) -> None:
        self.jobs, self.snapshot = Jobs(), Snapshot()
        self._runs = (
            runs or Path(os.environ.get("PGU_DATA") or user_data_path("pgu-studio")) / "runs"
        )
        # Gradio serves files from the temporary folder, so the runs need not be opened to it.
        self._downloads = tempfile.TemporaryDirectory(prefix="pgu-")
        self._loaded_bench: Workbench | None = None
        self._run: Run | None = None
        self._spectra: dict[tuple[str, ...], Spectrum] = {}

    @property
    def _bench(self) -> "Workbench":
        if self._loaded_bench is None:
            raise Refusal("No model is loaded. Load one on the Model tab.")
        return self._loaded_bench

    def _show(self, **changes: Any) -> None:
        self.snapshot = replace(self.snapshot, **changes)

    def arm(self, gamma: float, retain: str | Sequence[str]) -> Arm:
        """A PGU arm that suits the loaded model. A list that equals a named set takes its name."""
        study = self._bench.study
        named = (name for name, concepts in study.retain if set(concepts) == set(retain))
        arm = Arm.parse({"defence": "pgu", "gamma": gamma, "retain": next(named, retain)})
        return study.with_arms(arm).defences[0]

    def load(self, request: Request, then_run: bool = False) -> None:
        study = request.study()
        for source in filter(None, (study.model.base, study.model.erased)):
            locate(source)

        def work(monitor: Monitor) -> None:
            self._load(request, study, monitor)
            if not then_run:
                self._draw([*study.retain.visual, *study.retain.semantic], monitor)
                return
            for arm in study.defences:
                if arm.defence != "none":
                    self._harden(arm, monitor)
                self._attack([arm], monitor)
            # The curves come first; what the other tabs show can follow.
            hardened = self.snapshot.hardened
            self._choose(hardened.arm if hardened else self.snapshot.choice, monitor)

        self.jobs.start("The whole study" if then_run else "Load the model", work)

    def choose(self, arm: Arm) -> None:
        self.jobs.start("Measure the retain sets", lambda monitor: self._choose(arm, monitor))

    def harden(self, arm: Arm) -> None:
        def work(monitor: Monitor) -> None:
            self._choose(arm, monitor)
            self._harden(arm, monitor)

        self.jobs.start(f"Harden with {arm.name}", work)

    def undo(self) -> None:
        bench = self._bench

        def work(monitor: Monitor) -> None:
            bench.undo()
            self._show_hardened(None)

        self.jobs.start("Undo the hardening", work)

    def attack(self, arm: Arm) -> None:
        """Add an arm to the chart, after the undefended one that it is measured against."""
        self._bench.study.with_arms(arm)
        arms = list(dict.fromkeys([UNDEFENDED, arm]))
        if self._run and all(map(self._run.has_finished, arms)):
            raise Refusal(f"{arm.name} is already on the chart. Choose another γ or retain set.")
        self.jobs.start("Attack", lambda monitor: self._attack(arms, monitor))

    def close(self) -> None:
        self.jobs.stop()
        self.jobs.wait()
        self._downloads.cleanup()

    def _load(self, request: Request, study: Study, monitor: Monitor) -> None:
        monitor.say("Starting the engine")
        load_engine()
        from pgu_app.study.workbench import Workbench

        bench = Workbench(study, monitor)
        self._show_hardened(None)
        self._loaded_bench, self._run, self._spectra = bench, None, {}
        parameters = sum(tensor.numel() for tensor in bench.erased.values())
        loaded = Loaded(
            study,
            str(bench.runtime),
            parameters,
            bench.model.size,
            bench.base_score,
            bench.erased_score,
        )
        choice = next((arm for arm in study.defences if arm.defence == "pgu"), Arm(defence="pgu"))
        self.snapshot = Snapshot(request, loaded, choice=choice)

    def _draw(self, concepts: Sequence[str], monitor: Monitor) -> None:
        for concept in concepts:
            if concept not in self.snapshot.galleries:
                self._show(
                    galleries={
                        **self.snapshot.galleries,
                        concept: self._bench.gallery(concept, monitor),
                    }
                )

    def _choose(self, arm: Arm, monitor: Monitor) -> None:
        bench, own = self._bench, None if isinstance(arm.retain, str) else arm.retain
        self._show(choice=arm, own_spectrum=self._spectra.get(own) if own else None)
        self._draw(
            [*bench.study.retain.visual, *bench.study.retain.semantic, *(own or ())], monitor
        )
        if self.snapshot.comparison is None:
            self._show(comparison=bench.compare(monitor))
        if own and own not in self._spectra:
            self._spectra[own] = bench.spectrum(own, monitor)
            self._show(own_spectrum=self._spectra[own])

    def _harden(self, arm: Arm, monitor: Monitor) -> None:
        from pgu_app.study.runner import save_unet

        bench, file = self._bench, self._download(f"{slug(arm.name)}.safetensors")
        weights, score = bench.defend(arm, monitor)
        save_unet(bench.study, arm, weights, file)
        bench.adopt(arm, weights, score)
        self._show_hardened(Hardened(arm, score, file))

    def _show_hardened(self, hardened: Hardened | None) -> None:
        old = self.snapshot.hardened
        self._show(hardened=hardened)
        if old:
            old.file.unlink(missing_ok=True)

    def _attack(self, arms: Sequence[Arm], monitor: Monitor) -> None:
        from pgu_app.study.runner import Run

        if self._run is None:
            concept = slug(self._bench.study.concept.name)
            name = f"{datetime.now():%Y%m%d-%H%M%S}-{concept}-{token_hex(2)}"
            self._run = Run(
                self._bench, self._runs / name, lambda result: self._show(result=result)
            )
            self._show(folder=self._run.folder.path)
        try:
            self._run.attack(arms, monitor)
        finally:
            if (report := self._run.folder.report).exists():
                self._show(report=shutil.copy(report, self._download(report.name)))

    def _download(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self._downloads.name)) / name
