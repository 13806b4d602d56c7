"""The four steps of the page, on one loaded model and its run."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgu_app.config.study_settings import UNDEFENDED, Arm, Format, RetainName, Study
from pgu_app.config.vocabulary import proposed_substitute
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.files import slug
from pgu_app.harden.spectrum import Spectrum
from pgu_app.report.documents import model_card
from pgu_app.runs.history import write_zip
from pgu_app.server.snapshot import Exported, Hardened, LoadedSummary, PresetForm
from pgu_app.server.state import Desk
from pgu_app.sources import locate
from pgu_app.study.presets import load_preset
from pgu_app.study.result import StudyResult, arm_name

if TYPE_CHECKING:
    from pgu_app.study.runner import StudyRun
    from pgu_app.study.workbench import Workbench

_ENDINGS = {"diffusers": "", "unet": ".pt", "delta": ".safetensors", "single-file": ".safetensors"}


class Studio(Desk):
    """Each action checks its settings at once, then does its work as a background job."""

    def __init__(self, runs: Path | None = None) -> None:
        super().__init__(runs)
        self._loaded_bench: Workbench | None = None
        self._run: StudyRun | None = None
        self._spectra: dict[tuple[str, ...], Spectrum] = {}

    @property
    def _bench(self) -> "Workbench":
        if self._loaded_bench is None:
            raise Refusal("No model is loaded. Load one on the Model tab.")
        return self._loaded_bench

    def _arrange_device(self, loaded: bool) -> None:
        if loaded:
            self._bench.load()
        elif self._loaded_bench:
            self._loaded_bench.unload()

    def arm(
        self, gamma: float, retain: str | Sequence[str], defence: str = "pgu", substitute: str = ""
    ) -> Arm:
        """An arm that suits the loaded model. A list that equals a named set takes its name."""
        study = self._bench.study
        named = (name for name, concepts in study.retain if set(concepts) == set(retain))
        arm = Arm.parse({"defence": defence, "gamma": gamma, "retain": next(named, retain)})
        if defence == "redirect" and substitute.strip() not in ("", proposed_substitute(study)):
            arm = Arm.parse({**dict(arm), "substitute": substitute})
        return study.with_arms(arm).defences[0]

    def inspect(self, request: PresetForm) -> None:
        model = _located(request).model
        if not (erased := model.erased):
            raise Refusal("There is no erased model to inspect. Upload one, or give its path.")

        def work(monitor: Monitor) -> None:
            from pgu_app.checkpoints.opening import open_checkpoint

            self.show(inspection=None)
            opened = open_checkpoint(erased, model.base, model.eraser, monitor)
            self.show(inspection=opened.inspection)

        self.start("Inspect the file", work)

    def plan(self, request: PresetForm, hardware: str | None) -> None:
        study = _located(request)

        def work(monitor: Monitor) -> None:
            from pgu_app.plan.planner import plan

            self.show(plan=None)
            monitor.say("Tracing the model's passes")
            self.show(plan=plan(study, hardware))

        self.start("Plan", work)

    def propose(self, request: PresetForm, name: str, kind: str) -> None:
        study, preset = _located(request), load_preset(request.preset)

        def work(monitor: Monitor) -> None:
            from pgu_app.study.advisor.proposal import propose, without_its_model

            values = propose(study, name, kind, monitor)
            self.show(proposal=values | without_its_model(study, preset, name))

        self.start("Propose prompts and sets", work)

    def check(self, request: PresetForm) -> None:
        study = _located(request)

        def work(monitor: Monitor) -> None:
            from pgu_app.study.check import run_checks

            self.show(checks=())
            for each in run_checks(study, monitor):
                self.show(checks=(*self.snapshot.checks, each))

        self.start("Check this machine", work)

    def load(self, request: PresetForm, then_run: bool = False) -> None:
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

        self.start("The whole study" if then_run else "Load the model", work)

    def choose(self, arm: Arm) -> None:
        self.start(
            "Measure the retain sets", lambda monitor: self._choose(arm, monitor), loaded=True
        )

    def advise(self, own: Sequence[str]) -> None:
        bench = self._bench
        self.start(
            "Rank the candidates", lambda m: self.show(advice=bench.advise(own, m)), loaded=True
        )

    def cover(self, arm: Arm) -> None:
        bench = self._bench
        self.start(
            "Measure the coverage",
            lambda m: self.show(coverage=bench.coverage(arm, m)),
            loaded=True,
        )

    def order_curriculum(self, by: RetainName) -> None:
        if not (advice := self.snapshot.advice):
            raise Refusal("Rank the candidates first.")
        stages = advice.ordered(self._bench.study.attack.curriculum, by)
        self.set_attack({"attack.curriculum": [stage.model_dump() for stage in stages]})

    def harden(self, arm: Arm) -> None:
        bench = self._bench

        def work(monitor: Monitor) -> None:
            bench.announce("Hardening", bench.costs.defending(bench.defending_study, arm), monitor)
            self.show(choice=arm)
            self._harden(arm, monitor)

        self.start(f"Harden with {arm.name}", work, loaded=True)

    def undo(self) -> None:
        bench = self._bench

        def work(monitor: Monitor) -> None:
            bench.undo()
            self.show(hardened=None, exported=None)

        self.start("Undo the hardening", work, loaded=True)

    def export(self, form: Format) -> None:
        """The loaded model, hardened or not. A folder comes as a zip."""
        bench = self._bench

        def work(monitor: Monitor) -> None:
            from pgu_app.checkpoints.export import export
            from pgu_app.checkpoints.weights import digest

            self.show(exported=None)
            name = (
                slug(f"{bench.study.concept.name} {arm_name(bench.arm, bench.input_defence)}")
                + f"-{form}"
            )
            file, provenance = self.download(name + _ENDINGS[form]), bench.provenance(bench.arm)
            run = (bench.study, self._run.result) if self._run else None
            card = model_card(provenance, digest(bench.model.weights), run)
            notes = export(bench.base, bench.model.weights, form, file, provenance, monitor, card)
            made = Exported(_zipped(file) if file.is_dir() else file, tuple(notes), card)
            self.show(exported=made)

        self.start("Export", work, loaded=True)

    def set_attack(self, values: Mapping[str, Any]) -> None:
        """Change the attack, which starts a new chart, and show which of its images are flagged."""
        bench = self._bench
        study = bench.study.with_values(values)

        def work(monitor: Monitor) -> None:
            revised = bench.revised(study, monitor)
            if (study, revised.inputs) == (bench.study, bench.inputs):
                revised = bench
            revised.prepare_attack(monitor)
            if revised is not bench:
                self._use(revised)
            self.show(training=revised.training.summary)

        self.start("Prepare the attack", work, loaded=True)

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

        self.start("Attack", work, loaded=True)

    def ship(self, name: str) -> None:
        """Decide the release for this arm of the chart."""
        if not (run := self._run) or name not in run.arms:
            raise Refusal("Choose an arm that is on the chart.")

        def work(monitor: Monitor) -> None:
            run.ships = name
            run.attack([], monitor)

        self.start("Decide the release", work, loaded=True)

    def top_up(self, images: int) -> None:
        """Attack the chart's arms again in a new run, and score more images."""
        bench, earlier = self._bench, self._run
        if earlier is None:
            raise Refusal("Nothing has been attacked, so there is nothing to top up.")
        study, arms = bench.study.topped_up(images), list(earlier.arms.values())
        study = study.with_values({"release.arm": earlier.ships})

        def work(monitor: Monitor) -> None:
            from pgu_app.study.runner import require_inputs_of

            revised = bench.revised(study, monitor)
            require_inputs_of(earlier.result, revised, earlier.folder.path)
            revised.announce("Topping up", revised.estimate(arms), monitor)
            self._use(revised)
            self._attack(arms, monitor, earlier.folder.path)

        self.start("Top up", work, loaded=True)

    @property
    def in_use(self) -> str:
        """A text that names every upload which the loaded model needs."""
        return repr((self.snapshot.loaded and self.snapshot.loaded.study, self.snapshot.request))

    def delete_run(self, name: str) -> None:
        if self.jobs.status.running:
            raise Refusal("A job is running. Wait for it, or stop it.")
        self.history.delete(name, in_use=self.in_use)
        if self._run and self._run.folder.path.name == name:
            self._run = None
            self.show(result=None, folder=None)

    def _load(
        self, request: PresetForm, study: Study, arms: Sequence[Arm], monitor: Monitor
    ) -> None:
        from pgu_app.study.workbench import Workbench

        self.show(inspection=None)
        bench = Workbench(study, monitor, arms, lambda found: self.show(inspection=found))
        hardening = (arm for arm in study.defences if arm.defence not in ("none", "guarded"))
        choice = next(hardening, Arm(defence="redirect"))
        self._spectra = {}
        fresh: dict[str, Any] = {
            "galleries": {},
            "comparison": None,
            "own_spectrum": None,
            "exported": None,
            "advice": None,
            "coverage": None,
        }
        self._use(bench, request=request, proposal=None, choice=choice, **fresh)

    def _use(self, bench: "Workbench", **changes: Any) -> None:
        """Put this workbench in the loaded one's place, with an empty chart."""
        self._loaded_bench, self._run = bench, None
        study, costs, room = bench.study, bench.costs, bench.room
        loaded = LoadedSummary(
            study,
            str(bench.runtime),
            sum(parameter.numel() for parameter in bench.model.unet.parameters()),
            bench.model.size,
            bench.base_score,
            bench.erased_score,
            bench.panel.held_out,
            bench.notes,
            proposed_substitute(study) or "",
        )
        choice = changes.get("choice", self.snapshot.choice)
        self.show(
            loaded=loaded,
            estimates={
                "measure": costs.measuring(study).describe("Measuring", room),
                "harden": costs.defending(bench.defending_study, choice).describe(
                    choice.name, room
                ),
                "attack": bench.estimate([UNDEFENDED]).describe("Attacking one arm", room),
            },
            hardened=None if bench.arm == UNDEFENDED else Hardened(bench.arm, bench.score),
            training=bench.training.summary,
            result=None,
            folder=None,
            **changes,
        )

    def _draw(self, concepts: Sequence[str], monitor: Monitor) -> None:
        for concept in concepts:
            if concept not in self.snapshot.galleries:
                gallery = self._bench.gallery(concept, monitor)
                self.show(galleries={**self.snapshot.galleries, concept: gallery})

    def _choose(self, arm: Arm, monitor: Monitor) -> None:
        bench, own = self._bench, None if isinstance(arm.retain, str) else arm.retain
        self.show(choice=arm, own_spectrum=self._spectra.get(own) if own else None)
        self._draw(
            [*bench.study.retain.visual, *bench.study.retain.semantic, *(own or ())], monitor
        )
        if self.snapshot.comparison is None:
            bench.announce("Measuring", bench.costs.measuring(bench.study), monitor)
            self.show(comparison=bench.compare(monitor))
        if own and own not in self._spectra:
            self._spectra[own] = bench.spectrum(own, monitor)
            self.show(own_spectrum=self._spectra[own])

    def _harden(self, arm: Arm, monitor: Monitor, stored: Path | None = None) -> None:
        weights, score = self._bench.defend(arm, monitor, stored)
        self._bench.adopt(arm, weights, score)
        self.show(hardened=Hardened(arm, score), exported=None)

    def _attack(self, arms: Sequence[Arm], monitor: Monitor, earlier: Path | None = None) -> None:
        from pgu_app.study.runner import StudyRun

        bench = self._bench

        def publish(result: StudyResult) -> None:
            self.show(result=result, training=bench.training.summary)

        if self._run is None:
            self._run = StudyRun(
                bench, self.history.new_folder(bench.study.concept.name), publish, earlier
            )
            self.show(folder=self._run.folder.path)
        self._run.attack(arms, monitor)


def _located(request: PresetForm) -> Study:
    """A path that does not exist is refused before any job starts."""
    study = request.study()
    for source in filter(None, (study.model.base, study.model.erased)):
        locate(source)
    return study


def _zipped(folder: Path) -> Path:
    write_zip(folder, file := Path(f"{folder}.zip"))
    shutil.rmtree(folder)
    return file
