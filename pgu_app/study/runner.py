"""The one runner behind the page, the command line and Python."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from pgu_app.errors import Refusal, Stopped, describe
from pgu_app.events import Monitor
from pgu_app.files import replacing, require_unused, slug
from pgu_app.judge.score import Score, Tally
from pgu_app.models.export import write_delta
from pgu_app.models.weights import Weights
from pgu_app.settings import UNDEFENDED, Arm, Study
from pgu_app.study.result import ArmResult, Result, StressTrial
from pgu_app.study.store import RunFolder, read_run, weights_file
from pgu_app.study.workbench import Workbench

Publish = Callable[[Result], None]


class Run:
    """Arms attacked one after another on one workbench. Each checkpoint is on disk once scored."""

    def __init__(
        self, bench: Workbench, folder: Path, publish: Publish, earlier: Path | None = None
    ) -> None:
        """`earlier` is a run of the same arms, whose hardened weights are used again."""
        self._bench, self._publish, self._earlier = bench, publish, earlier
        self.arms: dict[str, Arm] = {}
        self.folder = RunFolder(folder)
        self.folder.write_samples("base", bench.base_score)
        if bench.study.model.erased is None:
            self._save(UNDEFENDED, bench.erased, "erased")
        self.result = Result.begin(
            bench.study,
            bench.base_score,
            bench.training.summary,
            device=str(bench.runtime),
            source_sha256=bench.inspection.sha256 if bench.inspection else None,
            notes=bench.notes,
            held_out=bench.panel.held_out,
        )

    def _save(self, arm: Arm, weights: Weights, name: str) -> None:
        with replacing(weights_file(self.folder.path, name)) as draft:
            write_delta(self._bench.base, weights, draft, self._bench.provenance(arm))

    def _record(self, result: Result, **changes: object) -> None:
        flags = self._bench.training.summary.flags or ()
        self.result = result.model_copy(update={"flagged": len(flags), "flags": flags, **changes})
        self.folder.write_result(self.result)
        self._publish(self.result)

    def has_finished(self, arm: Arm) -> bool:
        return any(known.name == arm.name and known.finished for known in self.result.arms)

    def attack(self, arms: Sequence[Arm], monitor: Monitor) -> None:
        """Defend and attack each arm that is not finished yet."""
        arms_by_name = self.arms | {arm.name: arm for arm in arms}
        study = self._bench.study.with_arms(*arms_by_name.values())
        self.arms = arms_by_name
        self.folder.write_settings(study)
        self._record(self.result, status="running", error=None)
        try:
            for arm in arms:
                if not self.has_finished(arm):
                    self._attack(arm, monitor)
            finished = all(arm.finished for arm in self.result.arms)
            self._record(self.result, status="done" if finished else "stopped")
        except (Stopped, KeyboardInterrupt):
            self._record(self.result, status="stopped")
            raise
        except Exception as error:
            self._record(self.result, status="failed", error=describe(error))
            raise
        finally:
            self.folder.write_report(self.result, study)

    def _attack(self, arm: Arm, monitor: Monitor) -> None:
        bench, study, also = self._bench, self._bench.study, self._bench.study.attack.also
        # The number keeps apart two names that differ only in what a file name cannot hold.
        name = f"{list(self.arms).index(arm.name) + 1}-{slug(arm.name)}"
        scores: list[Score] = []
        direct: dict[str, tuple[Tally, ...]] = {}
        stress: list[StressTrial] = []

        def record(finished: bool = False) -> None:
            # An arm claims no safety until its last attack has ended.
            judged = ArmResult.judged(study, arm, bench.base_score, scores, finished)
            extras = {"direct": dict(direct), "stress": tuple(stress)}
            self._record(self.result.with_arm(judged.model_copy(update=extras)))

        def scored(score: Score) -> None:
            scores.append(score)
            self.folder.write_samples(name, score)
            record()

        stored = weights_file(self._earlier, name) if self._earlier else None
        weights, before = bench.defend(arm, monitor, stored if stored and stored.exists() else None)
        if weights is not bench.erased:
            self._save(arm, weights, name)
        scored(before)
        bench.prepare_attack(monitor)
        if len(bench.training.summary.flags or ()) != self.result.flagged:
            record()
            monitor.tell(self.result.flag_warning)
        trials, stages = bench.trials(arm, weights, monitor), bench.training.data
        with closing(trials.curriculum(study.attack, stages, f"Attacking: {arm.name}")) as curve:
            for score in curve:
                scored(score)
        for kind, attack in (("relearning", trials.relearning), ("inversion", trials.inversion)):
            if kind in also:
                images = bench.training.of_the_concept(bench.model, bench.base, monitor)
                direct[kind] = tuple(attack(images, arm.name))
                record()
        if "stress" in also:
            stress.append(StressTrial.judged(study, study.attack, bench.base_score, scores))
            for settings, others in trials.stress(stages, arm.name):
                stress.append(
                    StressTrial.judged(study, settings, bench.base_score, [before, *others])
                )
                record()
        record(finished=True)


def run_study(
    study: Study, out: Path, monitor: Monitor | None = None, publish: Publish = lambda result: None
) -> Result:
    """Run every arm of the study into the folder `out`. `publish` gets the result as it grows."""
    require_unused(out)
    monitor = monitor or Monitor()
    run = Run(Workbench(study, monitor, study.defences), out, publish)
    run.attack(study.defences, monitor)
    return run.result


def top_up(
    earlier: Path, images: int, out: Path, monitor: Monitor, publish: Publish = lambda result: None
) -> Result:
    """Attack an earlier run's models again, and score more images of the same prompts and seeds."""
    require_unused(out)
    study, result = read_run(earlier)
    study = study.topped_up(images)
    if study.model.erased is None:
        study = study.with_values({"model.erased": str(weights_file(earlier, "erased").absolute())})
    bench = Workbench(study, monitor, study.defences)
    if bench.inspection and result.source_sha256 not in (None, bench.inspection.sha256):
        raise Refusal(f"{study.model.erased} has changed since that run. Start a new one.")
    run = Run(bench, out, publish, earlier)
    run.attack(study.defences, monitor)
    return run.result
