"""The one runner behind the page, the command line and Python."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pgu_app.errors import Stopped, describe
from pgu_app.events import Monitor
from pgu_app.judge.score import Score
from pgu_app.models.weights import Weights, write_weights
from pgu_app.settings import UNDEFENDED, Arm, Study
from pgu_app.study.result import ArmResult, Result
from pgu_app.study.store import RunFolder, replacing, require_unused, slug
from pgu_app.study.workbench import Workbench


def save_unet(study: Study, arm: Arm, weights: Weights, path: Path) -> None:
    """A whole U-Net under diffusers' names, with what was done to it."""
    provenance = {"concept": study.concept.name, "eraser": study.model.eraser, "defence": arm.name}
    with replacing(path) as draft:
        write_weights(weights, draft, provenance)


class Run:
    """Arms attacked one after another on one workbench. Each checkpoint is on disk once scored."""

    def __init__(self, bench: Workbench, folder: Path, publish: Callable[[Result], None]) -> None:
        self._bench, self._publish = bench, publish
        self._arms: dict[str, Arm] = {}
        self.folder = RunFolder(folder)
        self.folder.write_samples("base", bench.base_score)
        if bench.study.model.erased is None:
            save_unet(
                bench.study, UNDEFENDED, bench.erased, folder / "weights" / "erased.safetensors"
            )
        self.result = Result.begin(bench.study, bench.base_score, str(bench.runtime))

    def _record(self, result: Result, **changes: object) -> None:
        self.result = result.model_copy(update={"flagged": self._bench.flagged, **changes})
        self.folder.write_result(self.result)
        self._publish(self.result)

    def has_finished(self, arm: Arm) -> bool:
        return any(known.name == arm.name and known.finished for known in self.result.arms)

    def attack(self, arms: Sequence[Arm], monitor: Monitor) -> None:
        """Defend and attack each arm that is not finished yet."""
        arms_by_name = self._arms | {arm.name: arm for arm in arms}
        study = self._bench.study.with_arms(*arms_by_name.values())
        self._arms = arms_by_name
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
        bench, scores = self._bench, []
        # The number keeps apart two names that differ only in what a file name cannot hold.
        name = f"{list(self._arms).index(arm.name) + 1}-{slug(arm.name)}"

        def scored(score: Score) -> None:
            scores.append(score)
            self.folder.write_samples(name, score)
            self._record(
                self.result.with_arm(ArmResult.judged(bench.study, arm, bench.base_score, scores))
            )

        weights, before = bench.defend(arm, monitor)
        if arm.defence != "none":
            save_unet(
                bench.study, arm, weights, self.folder.path / "weights" / f"{name}.safetensors"
            )
        scored(before)
        bench.attack(weights, arm.name, scored, monitor)


def run_study(
    study: Study,
    out: Path,
    monitor: Monitor | None = None,
    publish: Callable[[Result], None] = lambda result: None,
) -> Result:
    """Run every arm of the study into the folder `out`. `publish` gets the result as it grows."""
    require_unused(out)
    monitor = monitor or Monitor()
    run = Run(Workbench(study, monitor), out, publish)
    run.attack(study.defences, monitor)
    return run.result
