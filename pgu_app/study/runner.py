"""The one runner behind the page, the command line and Python."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from threading import RLock

from pgu_app.config.study_settings import UNDEFENDED, Arm, Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.parallel import side_by_side
from pgu_app.report.documents import write_report
from pgu_app.runs.folder import RunFolder, earlier_result, ending, group_name, read_run
from pgu_app.study import decision
from pgu_app.study.arm_run import ArmRun, save_weights
from pgu_app.study.fragile import attack_fragile
from pgu_app.study.identity import identify_all, require_same
from pgu_app.study.presets import load_preset
from pgu_app.study.result import ArmResult, StudyResult
from pgu_app.study.workbench import Workbench

Publish = Callable[[StudyResult], None]


class StudyRun:
    """Arms attacked on one workbench. Each checkpoint is on disk once it is scored."""

    def __init__(
        self,
        bench: Workbench,
        folder: Path,
        publish: Publish,
        earlier: Path | None = None,
        weights: bool = True,
    ) -> None:
        """`earlier` is a run of the same arms, whose hardened weights are used again.

        With `weights` false, the folder keeps no model once an arm has ended.
        """
        self._bench, self._publish, self._weights = bench, publish, weights
        self.folder, self._lock = RunFolder(folder), RLock()
        self._sources = [self.folder, *([RunFolder(earlier)] if earlier else [])]
        self.arms: dict[str, Arm] = {}
        """By the names that they have in the result."""
        self.ships = bench.study.release.arm
        self.result = StudyResult.begin(
            bench.study,
            bench.base_score,
            bench.training.summary,
            device=str(bench.runtime),
            source_sha256=bench.inspection.sha256 if bench.inspection else None,
            notes=bench.notes,
            held_out=bench.panel.held_out,
            hashes=bench.hashes,
            inputs=bench.inputs,
            all_listed=bench.erased_concepts.complete,
            input_defence=bench.input_defence,
        )

    def _changed(self, **changes: object) -> StudyResult:
        if (flags := self._bench.training.summary.flags) is not None:
            changes |= {"flagged": len(flags), "flags": flags}
        result = self.result.model_copy(update=changes)
        return result.model_copy(update={"release": decision.decide(result)})

    def _record(self, **changes: object) -> None:
        with self._lock:
            self.result = self._changed(**changes)
            self.folder.write_result(self.result)
            self._publish(self.result)

    def _record_arm(self, name: str, arm: ArmResult, reused: bool) -> None:
        with self._lock:
            order, arm = list(self.arms), arm.model_copy(update={"name": name})
            arms = sorted(self.result.with_arm(arm).arms, key=lambda each: order.index(each.name))
            labelled = {*self.result.reused} - {arm.name} | {*[arm.name] * reused}
            replayed = tuple(name for name in order if name in labelled)
            self._record(arms=tuple(arms), reused=replayed, date=date.today().isoformat())

    def result_of(self, arm: Arm) -> ArmResult | None:
        return next((a for a in self.result.arms if a.name == self.result.name_of(arm)), None)

    def has_finished(self, arm: Arm) -> bool:
        return bool((known := self.result_of(arm)) and known.finished)

    def _shipping(self) -> str:
        """On the page, the arm that the settings name may not have been added yet."""
        if self.ships in self.arms:
            return str(self.ships)
        try:
            return list(self.arms)[decision.shipping([*self.arms.values()], self.ships)]
        except Refusal:
            return str(self.ships)

    def _open(self, arms: Sequence[Arm]) -> Study:
        """Take up what the folder holds, which another process may have added to."""
        bench, folder = self._bench, self.folder
        stored = earlier_result(folder, bench.study.with_arms(*(self.arms.values() or arms)))
        if stored:
            require_inputs_of(stored, bench, folder.path)
            self.result = stored
        self.arms = self.arms | {self.result.name_of(arm): arm for arm in arms}
        study = bench.study.with_arms(*self.arms.values())
        # Settings know an arm by its own name, which one that was hardened before does not have.
        named = self.arms.get(self.ships or "")
        folder.write_settings(
            study := study.with_values({"release.arm": named.name if named else self.ships})
        )
        rule = study.release.model_copy(update={"arm": self._shipping()})
        self._record(status="running", error=None, memory=bench.runtime.memory, rule=rule)
        return study

    def attack(self, arms: Sequence[Arm], monitor: Monitor) -> None:
        """Defend and attack each arm that is not finished yet, from its last scored stage."""
        bench, folder = self._bench, self.folder
        with folder.locked():
            study = self._open(arms)
            with ending(partial(self._end, study)):
                folder.write_samples("base", bench.base_score)
                if not (study.model.erased or folder.weights("erased").exists()) and self._weights:
                    save_weights(bench, UNDEFENDED, bench.erased, folder.weights("erased"))
                jobs = [partial(self._attack, arm) for arm in arms if not self.has_finished(arm)]
                side_by_side(bench.model, jobs, monitor)
                self._prove_the_attack(monitor)

    def _prove_the_attack(self, monitor: Monitor) -> None:
        """Only when nothing else stands between an arm and its release, since it takes long."""
        result = self.result
        left = ([reason.text for reason in decision.reasons(result, arm)] for arm in result.arms)
        if [decision.UNPROVEN] in left:
            tried = any(arm.defence == "none" for arm in result.arms)
            self._record(fragile=tuple(attack_fragile(self._bench, not tried, monitor)))

    def _end(self, study: Study, how: dict[str, str]) -> None:
        if how["status"] == "done" and not all(map(self.has_finished, self.arms.values())):
            how = {"status": "stopped"}
        # The report comes first, so that a run which says it has ended has one.
        write_report(self.folder, self._changed(**how), study)
        self._record(**how)

    def stored_weights(self, arm: Arm) -> Path | None:
        files = (folder.weights(self._name(arm)) for folder in self._sources)
        return next((file for file in files if file.exists()), None)

    def _name(self, arm: Arm) -> str:
        name = self.result.name_of(arm)
        return group_name(list(self.arms).index(name), name)

    def _attack(self, arm: Arm, model: Diffusion, monitor: Monitor) -> None:
        record = partial(self._record_arm, self.result.name_of(arm))
        run = ArmRun(self._bench.on(model), arm, self.folder, self._name(arm), record)
        run.run(self.stored_weights(arm), self.result_of(arm), self._weights, monitor)


def require_inputs_of(result: StudyResult, bench: Workbench, folder: Path) -> None:
    """A run of an earlier version has fewer hashes, and is held to those that it has."""
    since = f"{folder} began"
    require_same(result.inputs, bench.inputs, since)
    require_same(result.hashes, bench.hashes, since)
    if result.source_sha256 and bench.inspection:
        now = bench.inspection.sha256
        require_same({"erased model": result.source_sha256}, {"erased model": now}, since)


def run_study(
    study: Study,
    out: Path,
    monitor: Monitor | None = None,
    publish: Publish = lambda result: None,
    weights: bool = True,
) -> StudyResult:
    """Run every arm of the study into the folder `out`. `publish` gets the result as it grows.

    A folder that holds this same study goes on from where it stopped.
    """
    folder, monitor = RunFolder(out), monitor or Monitor()
    decision.shipping(study.defences, study.release.arm)
    load = partial(Workbench, study, monitor, earlier=folder, out=out, weights=weights)
    if earlier := earlier_result(folder, study):
        stored = load_preset(str(folder.settings))
        known = study.with_values({"model.also_erased": stored.model.also_erased})
        require_same(earlier.inputs, identify_all(known, monitor), f"{out} began")
        if earlier.status == "done" and stored.release == study.release:
            if not earlier.inputs:
                require_inputs_of(earlier, load(), out)
            monitor.tell(f"{out} holds this run already, finished. This is its stored result.")
            return earlier
    bench = load(planned=study.defences)
    run = StudyRun(bench, out, publish, weights=weights)
    run.attack(study.defences, monitor)
    return run.result


def top_up(
    earlier: Path, images: int, out: Path, monitor: Monitor, publish: Publish = lambda result: None
) -> StudyResult:
    """Attack an earlier run's models again, and score more images of the same prompts and seeds."""
    study, result = read_run(earlier)
    study = study.topped_up(images)
    earlier_result(RunFolder(out), study)
    require_same(result.inputs, identify_all(study, monitor), f"{earlier} began")
    bench = Workbench(study, monitor, study.defences, earlier=RunFolder(earlier), out=out)
    require_inputs_of(result, bench, earlier)
    run = StudyRun(bench, out, publish, earlier)
    run.attack(study.defences, monitor)
    return run.result
