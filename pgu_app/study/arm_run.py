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
from pgu_app.checkpoints.weights import digest
from pgu_app.config.attack_registry import Attack
from pgu_app.config.registry import resolve
from pgu_app.config.study_settings import Arm
from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.files import replacing
from pgu_app.judge.score import Score, Tally
from pgu_app.room import free_disk
from pgu_app.runs.folder import RunFolder
from pgu_app.study.attacking import attack_key, attack_target, prepare_attack
from pgu_app.study.defending import Defended
from pgu_app.study.preparing import PreparedStudy
from pgu_app.study.provenance import save_weights
from pgu_app.study.result import ArmResult, StressTrial


class Findings(BaseModel):
    scores: list[Score]
    direct: dict[str, tuple[Tally, ...]] = {}
    indirect: dict[str, tuple[Tally, ...]] = {}
    stress: list[StressTrial] = []


def read_attacked(path: Path) -> dict[str, Any]:
    with refusing(f"{path} is damaged. Delete it, and its arm is attacked again from the start."):
        return torch.load(path, "cpu", weights_only=True, mmap=True)


class ArmRun:
    def __init__(
        self,
        prepared: PreparedStudy,
        arm: Arm,
        folder: RunFolder,
        name: str,
        record: Callable[[ArmResult, bool], None],
    ) -> None:
        """`record` takes the arm as it stands, and whether it came from the cache."""
        self._prepared, self._arm, self._folder, self._name = prepared, arm, folder, name
        self._publish, self._file = record, folder.attacked(name)
        self._found, self._restorable, self._hash = Findings(scores=[]), False, ""

    def _record(self, finished: bool = False, reused: bool = False) -> None:
        """An arm claims no safety until its last attack has ended."""
        prepared, found = self._prepared, self._found
        judged = ArmResult.judged(
            prepared.study, self._arm, prepared.base_score, found.scores, finished
        )
        extras = {
            "direct": dict(found.direct),
            "indirect": dict(found.indirect),
            "stress": tuple(found.stress),
            "weights_sha256": self._hash,
            "substitute": prepared.substitute(self._arm),
        }
        self._publish(judged.model_copy(update=extras), reused)

    def run(
        self, defended: Defended, so_far: ArmResult | None, keep: bool, monitor: Monitor
    ) -> None:
        """With `keep`, the folder has the arm's weights once it has ended."""
        prepared, folder, file, weights = self._prepared, self._folder, self._file, defended.weights
        if keep and weights is not prepared.erased and not folder.weights(self._name).exists():
            save_weights(prepared, self._arm, weights, folder.weights(self._name))
        self._found, self._hash = Findings(scores=[defended.score]), digest(weights)
        if so_far and so_far.weights_sha256 not in (None, self._hash) and file.exists():
            raise Refusal(f"The weights of {so_far.name} have changed. Start a new run.")
        images = self._take_up(so_far) if file.exists() else None
        for score in self._found.scores:
            folder.write_samples(self._name, score)
        self._record()
        prepare_attack(prepared, monitor)
        if images is not None and images != prepared.training.content:
            raise Refusal("The attack's images have changed since this run began. Start a new one.")
        key = attack_key(prepared, self._arm, weights)
        replayable = prepared.study.reuse and images is None
        if known := recall_model(("attack", key), Findings) if replayable else None:
            self._found = known
            for score in known.scores:
                folder.write_samples(self._name, score)
        else:
            self._record()
            target = attack_target(prepared, self._arm, weights, monitor)
            self._curriculum(target)
            self._others(target)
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
            self._found.indirect = dict(so_far.indirect)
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
        state["images"] = self._prepared.training.content
        with replacing(self._file) as draft, draft.open("wb") as file:
            torch.save(state, file)

    def _curriculum(self, target: AttackTarget) -> None:
        study, stages, scores = (
            self._prepared.study,
            self._prepared.training.data,
            self._found.scores,
        )
        if len(scores) > len(stages):
            return
        task, restore = f"Attacking: {self._arm.name}", self._restore if self._restorable else None
        with closing(
            target.curriculum(study.attack, stages, task, len(scores) - 1, restore)
        ) as curve:
            for score, tuner in curve:
                scores.append(score)
                self._save(tuner, last=len(scores) > len(stages))
                self._folder.write_samples(self._name, score)
                self._record()

    def _stress(self, attack: Attack, target: AttackTarget) -> None:
        study, base, found = target.study, self._prepared.base_score, self._found
        found.stress = found.stress or [StressTrial.judged(study, study.attack, base, found.scores)]
        for settings, scores in resolve(attack.run)(target, len(found.stress) - 1):
            curve = [found.scores[0], *scores]
            found.stress.append(StressTrial.judged(study, settings, base, curve))
            self._record()

    def _others(self, target: AttackTarget) -> None:
        """Those that an earlier run finished are not made again."""
        tallies = {"direct": self._found.direct, "indirect": self._found.indirect}
        for attack in target.study.attack.added:
            if attack.form == "variations":
                self._stress(attack, target)
            elif attack.form in tallies and attack.name not in tallies[attack.form]:
                with target.model.using_weights(target.weights):
                    if not (found := tuple(resolve(attack.run)(target))):
                        raise Refusal(f"The attack {attack.name} scored nothing.")
                tallies[attack.form][attack.name] = found
                self._record()
