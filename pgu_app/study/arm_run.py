"""One arm from its defence to its last attack: computed, resumed, or taken from the cache."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from shutil import copyfile
from typing import Any

import torch
from pydantic import BaseModel

from pgu_app.attack.curriculum import FineTuner
from pgu_app.attack.target import AttackTarget
from pgu_app.cache import HEADROOM, recall, recall_model, remember, remember_model, require_disk
from pgu_app.checkpoints.export import write_delta
from pgu_app.checkpoints.weights import Weights, digest
from pgu_app.config.study_settings import Arm
from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.files import replacing
from pgu_app.judge.score import Score, Tally
from pgu_app.room import free_disk
from pgu_app.runs.folder import RunFolder
from pgu_app.study.result import ArmResult, StressTrial
from pgu_app.study.workbench import Workbench


class Findings(BaseModel):
    scores: list[Score]
    direct: dict[str, tuple[Tally, ...]] = {}
    stress: list[StressTrial] = []


def save_weights(bench: Workbench, arm: Arm, weights: Weights, path: Path) -> None:
    with replacing(path) as draft:
        write_delta(bench.base, weights, draft, bench.provenance(arm))


def read_attacked(path: Path) -> dict[str, Any]:
    with refusing(f"{path} is damaged. Delete it, and its arm is attacked again from the start."):
        return torch.load(path, "cpu", weights_only=True, mmap=True)


class ArmRun:
    def __init__(
        self,
        bench: Workbench,
        arm: Arm,
        folder: RunFolder,
        name: str,
        record: Callable[[ArmResult, bool], None],
    ) -> None:
        """`record` takes the arm as it stands, and whether it came from the cache."""
        self._bench, self._arm, self._folder, self._name = bench, arm, folder, name
        self._publish, self._file = record, folder.attacked(name)
        self._found, self._restorable, self._hash = Findings(scores=[]), False, ""

    def _record(self, finished: bool = False, reused: bool = False) -> None:
        """An arm claims no safety until its last attack has ended."""
        bench, found = self._bench, self._found
        judged = ArmResult.judged(bench.study, self._arm, bench.base_score, found.scores, finished)
        extras: dict[str, object] = {"direct": dict(found.direct), "stress": tuple(found.stress)}
        extras |= {"weights_sha256": self._hash, "substitute": bench.substitute(self._arm)}
        self._publish(judged.model_copy(update=extras), reused)

    def run(
        self, stored: Path | None, so_far: ArmResult | None, keep: bool, monitor: Monitor
    ) -> None:
        bench, folder, file = self._bench, self._folder, self._file
        weights, before = bench.defend(self._arm, monitor, stored)
        if keep and weights is not bench.erased and not folder.weights(self._name).exists():
            save_weights(bench, self._arm, weights, folder.weights(self._name))
        self._found, self._hash = Findings(scores=[before]), digest(weights)
        if so_far and so_far.weights_sha256 not in (None, self._hash) and file.exists():
            raise Refusal(f"The weights of {so_far.name} have changed. Start a new run.")
        images = self._take_up(so_far) if file.exists() else None
        for score in self._found.scores:
            folder.write_samples(self._name, score)
        self._record()
        bench.prepare_attack(monitor)
        if images is not None and images != bench.training.content:
            raise Refusal("The attack's images have changed since this run began. Start a new one.")
        key = bench.attack_key(self._arm, weights)
        if (
            known := bench.study.reuse
            and images is None
            and recall_model(("attack", key), Findings)
        ):
            self._found = known
            for score in known.scores:
                folder.write_samples(self._name, score)
        else:
            self._record()
            trials = bench.trials(self._arm, weights, monitor)
            self._curriculum(trials)
            self._others(trials, monitor)
            remember_model(("attack", key), self._found)
            remember(("attacked", key), lambda draft: copyfile(file, draft), file.stat().st_size)
        self._record(finished=True, reused=bool(known))
        if not keep:
            file.unlink(missing_ok=True)
        elif known and (cached := recall(("attacked", key))):
            require_disk(file, cached.stat().st_size)
            with replacing(file) as draft:
                copyfile(cached, draft)

    def _take_up(self, so_far: ArmResult | None) -> str:
        """What an earlier run had found. Returns the hash of the images that it trained on."""
        state = read_attacked(self._file)
        self._found = Findings.model_validate_json(state["findings"], context=self._folder.pictures)
        self._restorable = "moments" in state
        if so_far:
            self._found.direct, self._found.stress = dict(so_far.direct), list(so_far.stress)
        return state["images"]

    def _restore(self, tuner: FineTuner) -> None:
        """The file is read anew: one that stayed mapped would keep its space once replaced."""
        tuner.restore(read_attacked(self._file))

    def _save(self, tuner: FineTuner, last: bool) -> None:
        state: dict[str, Any] = {}
        size = sum(p.nbytes for p in tuner.parameters)
        if last:
            # Nothing more is trained, so this serves only to draw with.
            require_disk(self._file, size // 2)
            tuner.optimizer.state.clear()
            state["parameters"] = [p.half().cpu() for p in tuner.parameters]
        elif free_disk(self._file) >= 2 * 3 * size + HEADROOM:
            # The weights and both moments, with as much room left over. They only save time.
            state = tuner.state()
        state["findings"] = self._found.model_dump_json(context=self._folder.pictures)
        state["images"] = self._bench.training.content
        with replacing(self._file) as draft, draft.open("wb") as file:
            torch.save(state, file)

    def _curriculum(self, trials: AttackTarget) -> None:
        study, stages, scores = self._bench.study, self._bench.training.data, self._found.scores
        if len(scores) > len(stages):
            return
        task, restore = f"Attacking: {self._arm.name}", self._restore if self._restorable else None
        with closing(
            trials.curriculum(study.attack, stages, task, len(scores) - 1, restore)
        ) as curve:
            for score, tuner in curve:
                scores.append(score)
                self._save(tuner, last=len(scores) > len(stages))
                self._folder.write_samples(self._name, score)
                self._record()

    def _others(self, trials: AttackTarget, monitor: Monitor) -> None:
        bench, study, found = self._bench, self._bench.study, self._found
        for kind, attack in (("relearning", trials.relearning), ("inversion", trials.inversion)):
            if kind in study.attack.also and kind not in found.direct:
                images = bench.training.of_the_concept(bench.model, bench.base, monitor)
                found.direct[kind] = tuple(attack(images, self._arm.name))
                self._record()
        if "stress" in study.attack.also:
            own = StressTrial.judged(study, study.attack, bench.base_score, found.scores)
            found.stress = found.stress or [own]
            others = trials.stress(bench.training.data, self._arm.name, len(found.stress) - 1)
            for settings, scores in others:
                curve = [found.scores[0], *scores]
                found.stress.append(StressTrial.judged(study, settings, bench.base_score, curve))
                self._record()
