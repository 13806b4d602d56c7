"""The one runner behind the page, the command line and Python."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from threading import RLock

from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.settings import UNDEFENDED, Arm, Study
from pgu_app.study.arm_run import ArmRun, save_weights
from pgu_app.study.lanes import side_by_side
from pgu_app.study.report import write_report
from pgu_app.study.result import ArmResult, Result
from pgu_app.study.store import RunFolder, earlier_result, ending, group_name, read_run
from pgu_app.study.workbench import Workbench

Publish = Callable[[Result], None]


class Run:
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
        self.result = Result.begin(
            bench.study,
            bench.base_score,
            bench.training.summary,
            device=str(bench.runtime),
            source_sha256=bench.inspection.sha256 if bench.inspection else None,
            notes=bench.notes,
            held_out=bench.panel.held_out,
            hashes=bench.hashes,
        )

    def _record(self, **changes: object) -> None:
        with self._lock:
            if (flags := self._bench.training.summary.flags) is not None:
                changes |= {"flagged": len(flags), "flags": flags}
            self.result = self.result.model_copy(update=changes)
            self.folder.write_result(self.result)
            self._publish(self.result)

    def _record_arm(self, arm: ArmResult, reused: bool) -> None:
        with self._lock:
            order = list(self.arms)
            arms = sorted(self.result.with_arm(arm).arms, key=lambda each: order.index(each.name))
            labelled = {*self.result.reused} - {arm.name} | {*[arm.name] * reused}
            self._record(arms=tuple(arms), reused=tuple(n for n in order if n in labelled))

    def has_finished(self, arm: Arm) -> bool:
        return any(known.name == arm.name and known.finished for known in self.result.arms)

    def _open(self, arms: Sequence[Arm]) -> Study:
        """Take up what the folder holds, which another process may have added to."""
        bench, folder = self._bench, self.folder
        stored = earlier_result(folder, bench.study.with_arms(*(self.arms.values() or arms)))
        if stored and stored.hashes and stored.hashes != self.result.hashes:
            changed = next(k for k, v in self.result.hashes.items() if stored.hashes.get(k) != v)
            raise Refusal(f"The {changed} has changed since {folder.path} began. Start a new run.")
        named = self.arms | {arm.name: arm for arm in arms}
        study = bench.study.with_arms(*named.values())
        self.arms, self.result = named, stored or self.result
        folder.write_settings(study)
        folder.write_samples("base", bench.base_score)
        if study.model.erased is None and self._weights and not folder.weights("erased").exists():
            save_weights(bench, UNDEFENDED, bench.erased, folder.weights("erased"))
        return study

    def attack(self, arms: Sequence[Arm], monitor: Monitor) -> None:
        """Defend and attack each arm that is not finished yet, from its last scored stage."""
        with self.folder.locked():
            study = self._open(arms)
            self._record(status="running", error=None, memory=self._bench.runtime.memory)
            with ending(partial(self._end, study)):
                jobs = [partial(self._attack, arm) for arm in arms if not self.has_finished(arm)]
                side_by_side(self._bench.model, jobs, monitor)

    def _end(self, study: Study, how: dict[str, str]) -> None:
        if how["status"] == "done" and not all(map(self.has_finished, self.arms.values())):
            how = {"status": "stopped"}
        # The report comes first, so that a run which says it has ended has one.
        write_report(self.folder, self.result.model_copy(update=how), study)
        self._record(**how)

    def stored_weights(self, arm: Arm) -> Path | None:
        files = (folder.weights(self._name(arm)) for folder in self._sources)
        return next((file for file in files if file.exists()), None)

    def _name(self, arm: Arm) -> str:
        return group_name(list(self.arms).index(arm.name), arm.name)

    def _attack(self, arm: Arm, model: Diffusion, monitor: Monitor) -> None:
        so_far = next((each for each in self.result.arms if each.name == arm.name), None)
        run = ArmRun(self._bench.on(model), arm, self.folder, self._name(arm), self._record_arm)
        run.run(self.stored_weights(arm), so_far, self._weights, monitor)


def run_study(
    study: Study,
    out: Path,
    monitor: Monitor | None = None,
    publish: Publish = lambda result: None,
    weights: bool = True,
) -> Result:
    """Run every arm of the study into the folder `out`. `publish` gets the result as it grows.

    A folder that holds this same study goes on from where it stopped.
    """
    folder, monitor = RunFolder(out), monitor or Monitor()
    if (earlier := earlier_result(folder, study)) and earlier.status == "done":
        monitor.tell(f"{out} holds this run already, finished. This is its stored result.")
        return earlier
    bench = Workbench(study, monitor, study.defences, earlier=folder, out=out, weights=weights)
    run = Run(bench, out, publish, weights=weights)
    run.attack(study.defences, monitor)
    return run.result


def top_up(
    earlier: Path, images: int, out: Path, monitor: Monitor, publish: Publish = lambda result: None
) -> Result:
    """Attack an earlier run's models again, and score more images of the same prompts and seeds."""
    study, result = read_run(earlier)
    study = study.topped_up(images)
    earlier_result(RunFolder(out), study)
    bench = Workbench(study, monitor, study.defences, earlier=RunFolder(earlier), out=out)
    if bench.inspection and result.source_sha256 not in (None, bench.inspection.sha256):
        raise Refusal(f"{study.model.erased} has changed since that run. Start a new one.")
    run = Run(bench, out, publish, earlier)
    run.attack(study.defences, monitor)
    return run.result
