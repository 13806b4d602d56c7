"""What the page works on: one loaded model, one run and one job, shared by every visitor.

The modules that need torch are imported inside the jobs, so that the page is up before they are.
"""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any

from platformdirs import user_data_path

from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.files import slug
from pgu_app.harden.spectrum import Spectrum
from pgu_app.settings import UNDEFENDED, Arm, Format, Study
from pgu_app.sources import locate
from pgu_app.startup import load_engine
from pgu_app.study.jobs import Jobs
from pgu_app.study.presets import load_preset
from pgu_app.study.result import Result
from pgu_app.study.snapshot import Exported, Hardened, Loaded, Request, Snapshot
from pgu_app.vocabulary import substitute_for

if TYPE_CHECKING:
    from pgu_app.study.runner import Run
    from pgu_app.study.workbench import Workbench

_ENDINGS = {"diffusers": "", "unet": ".pt", "delta": ".safetensors", "single-file": ".safetensors"}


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
        before, self.snapshot = self.snapshot, replace(self.snapshot, **changes)
        for old, new in zip(_downloads(before), _downloads(self.snapshot), strict=True):
            if old and old != new:
                shutil.rmtree(old.parent, ignore_errors=True)

    def _start(self, title: str, work: Callable[[Monitor], None]) -> None:
        def with_engine(monitor: Monitor) -> None:
            monitor.say("Starting the engine")
            load_engine()
            work(monitor)

        self.jobs.start(title, with_engine)

    def arm(
        self, gamma: float, retain: str | Sequence[str], defence: str = "pgu", substitute: str = ""
    ) -> Arm:
        """An arm that suits the loaded model. A list that equals a named set takes its name."""
        study = self._bench.study
        named = (name for name, concepts in study.retain if set(concepts) == set(retain))
        arm = Arm.parse({"defence": defence, "gamma": gamma, "retain": next(named, retain)})
        if defence == "redirect" and substitute.strip() not in ("", self._proposed(study)):
            arm = Arm.parse({**dict(arm), "substitute": substitute})
        return study.with_arms(arm).defences[0]

    @staticmethod
    def _proposed(study: Study) -> str:
        with suppress(Refusal):
            return substitute_for(study, Arm(defence="redirect"))
        return ""

    def inspect(self, request: Request) -> None:
        model = _located(request).model
        if not (erased := model.erased):
            raise Refusal("There is no erased model to inspect. Upload one, or give its path.")

        def work(monitor: Monitor) -> None:
            from pgu_app.models.checkpoints import open_checkpoint

            self._show(inspection=None)
            opened = open_checkpoint(erased, model.base, model.eraser, monitor)
            self._show(inspection=opened.inspection)

        self._start("Inspect the file", work)

    def propose(self, request: Request, name: str, kind: str) -> None:
        study, preset = _located(request), load_preset(request.preset)

        def work(monitor: Monitor) -> None:
            from pgu_app.study.proposal import propose, without_its_model

            values = propose(study, name, kind, monitor)
            self._show(proposal=values | without_its_model(study, preset, name))

        self._start("Propose prompts and sets", work)

    def check(self, request: Request) -> None:
        study = _located(request)

        def work(monitor: Monitor) -> None:
            from pgu_app.study.check import run_checks

            self._show(checks=())
            for each in run_checks(study, monitor):
                self._show(checks=(*self.snapshot.checks, each))

        self._start("Check this machine", work)

    def load(self, request: Request, then_run: bool = False) -> None:
        study = _located(request)

        def work(monitor: Monitor) -> None:
            self._load(request, study, study.defences if then_run else (), monitor)
            if not then_run:
                self._draw([*study.retain.visual, *study.retain.semantic], monitor)
                return
            self._attack(study.defences, monitor)
            # The curves come first. The first defence then stays on the model, ready to export.
            if (first := self.snapshot.choice) in study.defences and self._run:
                self._harden(first, monitor, self._run.stored_weights(first))
            self._choose(first, monitor)

        self._start("The whole study" if then_run else "Load the model", work)

    def choose(self, arm: Arm) -> None:
        self._start("Measure the retain sets", lambda monitor: self._choose(arm, monitor))

    def harden(self, arm: Arm) -> None:
        bench = self._bench

        def work(monitor: Monitor) -> None:
            bench.announce("Hardening", bench.costs.defending(bench.study, arm), monitor)
            self._show(choice=arm)
            self._harden(arm, monitor)

        self._start(f"Harden with {arm.name}", work)

    def undo(self) -> None:
        bench = self._bench

        def work(monitor: Monitor) -> None:
            bench.undo()
            self._show(hardened=None, exported=None)

        self._start("Undo the hardening", work)

    def export(self, form: Format) -> None:
        """The loaded model, hardened or not. A folder comes as a zip."""
        bench = self._bench

        def work(monitor: Monitor) -> None:
            from pgu_app.models.export import export

            self._show(exported=None)
            name = slug(f"{bench.study.concept.name} {bench.arm.name}") + f"-{form}"
            file, provenance = self._download(name + _ENDINGS[form]), bench.provenance(bench.arm)
            notes = export(bench.base, bench.model.weights, form, file, provenance, monitor)
            self._show(exported=Exported(_zipped(file) if file.is_dir() else file, tuple(notes)))

        self._start("Export", work)

    def set_attack(self, values: Mapping[str, Any]) -> None:
        """Change the attack, which starts a new chart, and show which of its images are flagged."""
        bench = self._bench
        study = bench.study.with_values(values)

        def work(monitor: Monitor) -> None:
            revised = bench if study == bench.study else bench.revised(study, monitor)
            revised.prepare_attack(monitor)
            if revised is not bench:
                self._use(revised)
            self._show(training=revised.training.summary)

        self._start("Prepare the attack", work)

    def attack(self, arm: Arm) -> None:
        """Add an arm to the chart, after the undefended one that it is measured against."""
        bench = self._bench
        bench.study.with_arms(arm)
        arms = [
            a
            for a in dict.fromkeys([UNDEFENDED, arm])
            if not (self._run and self._run.has_finished(a))
        ]
        if not arms:
            raise Refusal(
                f"{arm.name} is already on the chart. Choose another defence, γ or retain set."
            )

        def work(monitor: Monitor) -> None:
            bench.announce("The attack", bench.estimate(arms), monitor)
            self._attack(arms, monitor)

        self._start("Attack", work)

    def top_up(self, images: int) -> None:
        """Attack the chart's arms again in a new run, and score more images."""
        bench, earlier = self._bench, self._run
        if earlier is None:
            raise Refusal("Nothing has been attacked, so there is nothing to top up.")
        study, arms = bench.study.topped_up(images), list(earlier.arms.values())

        def work(monitor: Monitor) -> None:
            revised = bench.revised(study, monitor)
            revised.announce("Topping up", revised.estimate(arms), monitor)
            self._use(revised)
            self._attack(arms, monitor, earlier.folder.path)

        self._start("Top up", work)

    def close(self) -> None:
        self.jobs.stop()
        self.jobs.wait()
        self._downloads.cleanup()

    def _load(self, request: Request, study: Study, arms: Sequence[Arm], monitor: Monitor) -> None:
        from pgu_app.study.workbench import Workbench

        self._show(inspection=None)
        bench = Workbench(study, monitor, arms, lambda found: self._show(inspection=found))
        hardening = (arm for arm in study.defences if arm.defence not in ("none", "guarded"))
        choice = next(hardening, Arm(defence="redirect"))
        self._spectra = {}
        fresh: dict[str, Any] = {
            "galleries": {},
            "comparison": None,
            "own_spectrum": None,
            "exported": None,
        }
        self._use(bench, request=request, proposal=None, choice=choice, **fresh)

    def _use(self, bench: "Workbench", **changes: Any) -> None:
        """Put this workbench in the loaded one's place, with an empty chart."""
        self._loaded_bench, self._run = bench, None
        study, costs, free = bench.study, bench.costs, bench.runtime.free_bytes()
        loaded = Loaded(
            study,
            str(bench.runtime),
            sum(parameter.numel() for parameter in bench.model.unet.parameters()),
            bench.model.size,
            bench.base_score,
            bench.erased_score,
            bench.panel.held_out,
            bench.notes,
            self._proposed(study),
        )
        choice = changes.get("choice", self.snapshot.choice)
        self._show(
            loaded=loaded,
            estimates={
                "measure": costs.measuring(study).describe("Measuring", free),
                "harden": costs.defending(study, choice).describe(choice.name, free),
                "attack": bench.estimate([UNDEFENDED]).describe("Attacking one arm", free),
            },
            hardened=None if bench.arm == UNDEFENDED else Hardened(bench.arm, bench.score),
            training=bench.training.summary,
            result=None,
            folder=None,
            report=None,
            **changes,
        )

    def _draw(self, concepts: Sequence[str], monitor: Monitor) -> None:
        for concept in concepts:
            if concept not in self.snapshot.galleries:
                gallery = self._bench.gallery(concept, monitor)
                self._show(galleries={**self.snapshot.galleries, concept: gallery})

    def _choose(self, arm: Arm, monitor: Monitor) -> None:
        bench, own = self._bench, None if isinstance(arm.retain, str) else arm.retain
        self._show(choice=arm, own_spectrum=self._spectra.get(own) if own else None)
        self._draw(
            [*bench.study.retain.visual, *bench.study.retain.semantic, *(own or ())], monitor
        )
        if self.snapshot.comparison is None:
            bench.announce("Measuring", bench.costs.measuring(bench.study), monitor)
            self._show(comparison=bench.compare(monitor))
        if own and own not in self._spectra:
            self._spectra[own] = bench.spectrum(own, monitor)
            self._show(own_spectrum=self._spectra[own])

    def _harden(self, arm: Arm, monitor: Monitor, stored: Path | None = None) -> None:
        weights, score = self._bench.defend(arm, monitor, stored)
        self._bench.adopt(arm, weights, score)
        self._show(hardened=Hardened(arm, score), exported=None)

    def _attack(self, arms: Sequence[Arm], monitor: Monitor, earlier: Path | None = None) -> None:
        from pgu_app.study.runner import Run

        bench = self._bench

        def publish(result: Result) -> None:
            self._show(result=result, training=bench.training.summary)

        if self._run is None:
            name = f"{datetime.now():%Y%m%d-%H%M%S}-{slug(bench.study.concept.name)}-{token_hex(2)}"
            self._run = Run(bench, self._runs / name, publish, earlier)
            self._show(folder=self._run.folder.path)
        try:
            self._run.attack(arms, monitor)
        finally:
            if (report := self._run.folder.report).exists():
                self._show(report=shutil.copy(report, self._download(report.name)))

    def _download(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self._downloads.name)) / name


def _located(request: Request) -> Study:
    """A path that does not exist is refused before any job starts."""
    study = request.study()
    for source in filter(None, (study.model.base, study.model.erased)):
        locate(source)
    return study


def _downloads(snapshot: Snapshot) -> tuple[Path | None, Path | None]:
    return snapshot.report, snapshot.exported.file if snapshot.exported else None


def _zipped(folder: Path) -> Path:
    """Weights hardly compress, so they are only stored."""
    with zipfile.ZipFile(file := Path(f"{folder}.zip"), "x") as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder.parent))
    shutil.rmtree(folder)
    return file
