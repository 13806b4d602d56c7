"""The one runner of studies, behind the page, the command line and Python."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from pathlib import Path

from pgu_app.config.study_settings import UNDEFENDED, Arm, Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.parallel import side_by_side
from pgu_app.runs.folder import RunFolder, group_name
from pgu_app.runs.lifecycle import Record, recording
from pgu_app.runs.resuming import earlier_result, require_same
from pgu_app.runs.run_types import STUDY, open_run
from pgu_app.study import decision
from pgu_app.study.arm_run import ArmRun
from pgu_app.study.defending import Defended, defend
from pgu_app.study.fragile import attack_fragile
from pgu_app.study.identity import identify_all
from pgu_app.study.loading import load_study
from pgu_app.study.preparing import PreparedStudy, prepare
from pgu_app.study.provenance import save_weights
from pgu_app.study.result import ArmResult, StudyResult, arm_name

Publish = Callable[[StudyResult], None]


class StudyRun:
    """Arms of one prepared study, attacked into one folder. More can be added once it has ended."""

    def __init__(
        self,
        prepared: PreparedStudy,
        folder: Path,
        publish: Publish = lambda result: None,
        earlier: Path | None = None,
        weights: bool = True,
        begun: Sequence[Arm] = (),
    ) -> None:
        """`earlier` is a run of the same arms, whose hardened weights are used again.
        `begun` are the arms that the folder has already, when more are to be added.

        With `weights` false, the folder keeps no model once an arm has ended.
        """
        self._prepared, self._publish, self._weights = prepared, publish, weights
        self.folder = RunFolder(folder)
        self._sources = [self.folder, *([RunFolder(earlier)] if earlier else [])]
        self.arms = {arm_name(arm, prepared.input_defence): arm for arm in begun}
        """By the names that they have in the result."""
        self._to_release = prepared.study.release.arm
        self.result = StudyResult.begin(
            prepared.study,
            prepared.base_score,
            prepared.training.summary,
            device=str(prepared.runtime),
            source_sha256=prepared.inspection.sha256 if prepared.inspection else None,
            notes=prepared.notes,
            held_out=prepared.panel.held_out,
            hashes=prepared.hashes,
            inputs=prepared.inputs,
            all_listed=prepared.erased_concepts.complete,
            input_defence=prepared.input_defence,
        )

    def has_finished(self, arm: Arm) -> bool:
        return self.result.has_finished(arm)

    def stored_weights(self, arm: Arm) -> Path | None:
        files = (folder.weights(self._group(arm)) for folder in self._sources)
        return next((file for file in files if file.exists()), None)

    def attack(self, arms: Sequence[Arm], monitor: Monitor, ready: Defended | None = None) -> None:
        """Defend and attack each arm that is not finished yet, from its last scored stage.

        One of them may be `ready`, with its weights and their score.
        """
        prepared, folder = self._prepared, self.folder
        with recording(folder, partial(self._begin, arms), self._recorded, self._derive) as record:
            folder.write_samples("base", prepared.base_score)
            if self._weights and not (prepared.opened or folder.weights("erased").exists()):
                save_weights(prepared, UNDEFENDED, prepared.erased, folder.weights("erased"))
            left = (arm for arm in arms if not self.has_finished(arm))
            jobs = [partial(self._attack_arm, record, arm, ready) for arm in left]
            side_by_side(prepared.model, jobs, monitor)
            self._prove_the_attack(record, monitor)

    def _group(self, arm: Arm) -> str:
        name = self.result.name_of(arm)
        return group_name(list(self.arms).index(name), name)

    def _released_arm(self) -> str:
        """On the page, the arm that the settings name may not have been added yet."""
        if self._to_release in self.arms:
            return str(self._to_release)
        try:
            return list(self.arms)[decision.arm_to_release([*self.arms.values()], self._to_release)]
        except Refusal:
            return str(self._to_release)

    def _begin(self, arms: Sequence[Arm]) -> tuple[Study, StudyResult]:
        prepared, folder = self._prepared, self.folder
        so_far = prepared.study.with_arms(*(self.arms.values() or arms))
        if stored := earlier_result(folder, so_far, STUDY):
            require_inputs_of(stored, prepared, folder.path)
            self.result = stored
        self.arms = self.arms | {self.result.name_of(arm): arm for arm in arms}
        # Settings know an arm by its own name, which one that was hardened before does not have.
        named = self.arms.get(self._to_release or "")
        study = prepared.study.with_arms(*self.arms.values())
        study = study.with_values({"release.arm": named.name if named else self._to_release})
        rule = study.release.model_copy(update={"arm": self._released_arm()})
        return study, self.result.model_copy(
            update={"memory": prepared.runtime.memory, "rule": rule}
        )

    def _derive(self, result: StudyResult) -> StudyResult:
        if (flags := self._prepared.training.summary.flags) is not None:
            result = result.model_copy(update={"flagged": len(flags), "flags": flags})
        if result.status == "done" and not all(map(result.has_finished, self.arms.values())):
            result = result.model_copy(update={"status": "stopped"})
        return result.model_copy(update={"release": decision.decide(result)})

    def _recorded(self, result: StudyResult) -> None:
        self.result = result
        self._publish(result)

    def _attack_arm(
        self,
        record: Record[StudyResult],
        arm: Arm,
        ready: Defended | None,
        twin: Diffusion,
        monitor: Monitor,
    ) -> None:
        prepared, name, order = self._prepared.using(twin), self.result.name_of(arm), [*self.arms]

        def found(so_far: ArmResult, replayed: bool) -> None:
            with record.lock:
                arms = record.result.with_arm(so_far.model_copy(update={"name": name})).arms
                reused = (
                    {*record.result.reused, name} if replayed else {*record.result.reused} - {name}
                )
                record.update(
                    arms=tuple(sorted(arms, key=lambda each: order.index(each.name))),
                    reused=tuple(sorted(reused, key=order.index)),
                    date=date.today().isoformat(),
                )

        if not (ready and ready.arm == arm):
            ready = defend(prepared, arm, monitor, self.stored_weights(arm))
        run = ArmRun(prepared, arm, self.folder, self._group(arm), found)
        run.run(ready, self.result.result_of(arm), self._weights, monitor)

    def _prove_the_attack(self, record: Record[StudyResult], monitor: Monitor) -> None:
        """Only when nothing else stands between an arm and its release, since it takes long."""
        result = record.result
        left = ([reason.text for reason in decision.reasons(result, arm)] for arm in result.arms)
        if [decision.UNPROVEN] in left:
            tried = any(arm.role == "undefended" for arm in result.arms)
            record.update(fragile=tuple(attack_fragile(self._prepared, not tried, monitor)))


def require_inputs_of(result: StudyResult, prepared: PreparedStudy, folder: Path) -> None:
    """A run of an earlier version has fewer hashes, and is held to those that it has."""
    since = f"{folder} began"
    require_same(result.inputs, prepared.inputs, since)
    require_same(result.hashes, prepared.hashes, since)
    if result.source_sha256 and prepared.inspection:
        now = prepared.inspection.sha256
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
    decision.arm_to_release(study.defences, study.release.arm)
    load = partial(load_study, study, monitor, out=out, weights=weights)
    if earlier := earlier_result(folder, study, STUDY):
        stored = folder.read_settings(Study)
        known = study.with_values({"model.also_erased": stored.model.also_erased})
        require_same(earlier.inputs, identify_all(known, monitor), f"{out} began")
        if earlier.status == "done" and stored.release == study.release:
            if not earlier.inputs:
                require_inputs_of(earlier, prepare(load(), monitor, earlier=folder), out)
            monitor.tell(f"{out} holds this run already, finished. This is its stored result.")
            return earlier
    run = StudyRun(prepare(load(), monitor, study.defences, folder), out, publish, weights=weights)
    run.attack(study.defences, monitor)
    return run.result


def top_up(
    earlier: Path, images: int, out: Path, monitor: Monitor, publish: Publish = lambda result: None
) -> StudyResult:
    """Attack an earlier run's models again, and score more images of the same prompts and seeds."""
    stored = open_run(earlier, STUDY)
    study = stored.settings.topped_up(images)
    earlier_result(RunFolder(out), study, STUDY)
    require_same(stored.result.inputs, identify_all(study, monitor), f"{earlier} began")
    prepared = prepare(load_study(study, monitor, out=out), monitor, study.defences, stored.folder)
    require_inputs_of(stored.result, prepared, earlier)
    run = StudyRun(prepared, out, publish, earlier)
    run.attack(study.defences, monitor)
    return run.result
