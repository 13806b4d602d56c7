"""The contents of a study's result.json."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from pgu_app.attack.summary import Flag, TrainingSummary, flag_warning
from pgu_app.config.attack_registry import attack_of_form
from pgu_app.config.defence_registry import DEFENCES, Defence, Role
from pgu_app.config.study_settings import UNDEFENDED, Arm, AttackSettings, ReleaseRule, Study
from pgu_app.judge.paired import Difference, all_pairs
from pgu_app.judge.score import HeldOut, Score, Tally
from pgu_app.judge.verdict import (
    UTILITY_COST,
    Case,
    clip_threshold,
    judge_curve,
    peak_of,
    utility_cost,
)
from pgu_app.runs.folder import RunFolder, group_name
from pgu_app.runs.result import RunResult, versions
from pgu_app.wording import counted


class Reason(BaseModel):
    model_config = ConfigDict(frozen=True)

    code: Literal["judge", "attack", "concept", "evidence", "utility"]
    text: str


class Release(BaseModel):
    """The decision on one arm's weights, which `decision.decide` makes."""

    model_config = ConfigDict(frozen=True)

    passes: bool = False
    arm: str | None
    weights_sha256: str | None = None
    headline: str
    reasons: tuple[Reason, ...]
    caveats: tuple[str, ...] = ()
    """What does not block a release, and must stand beside the decision."""

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(reason.code for reason in self.reasons))

    @property
    def remarks(self) -> list[str]:
        return [*(reason.text for reason in self.reasons), *self.caveats]


class Fragile(BaseModel):
    """The attack on a model in which it should bring the concept back."""

    model_config = ConfigDict(frozen=True)

    name: str
    checkpoints: tuple[Tally, ...]
    replayed: bool = False


class StressTrial(BaseModel):
    """The curriculum at one rate and in one order."""

    model_config = ConfigDict(frozen=True)

    lr: float
    reverse: bool
    revival: str | None
    peak: float
    utility_cost: float
    usable: bool
    """Whether the model was still usable where this attack peaked."""
    worst: dict[str, Tally] = {}
    """For each erased concept, at any checkpoint, ruined or not."""

    @classmethod
    def judged(
        cls, study: Study, attack: AttackSettings, base: Score, scores: Sequence[Score]
    ) -> Self:
        """Checkpoints at which the model is ruined are left out, unless all are such."""
        before, *attacked = scores
        usable = [score for score in attacked if utility_cost([before, score]) <= UTILITY_COST]
        counted = [before, *(usable or attacked)]
        verdict = judge_curve(base, counted, study.judge, finished=False)
        seen = (each for score in attacked for each in score.sightings(study.concept.name))
        rising = sorted(seen, key=lambda each: each[2].range[1])
        return cls(
            worst={concept: tally.without_pictures for concept, _, tally in rising},
            lr=attack.rate,
            reverse=attack.reverse,
            revival=verdict.revival if verdict else None,
            peak=peak_of(counted).accuracy,
            utility_cost=utility_cost(scores),
            usable=bool(usable),
        )

    def __str__(self) -> str:
        order = "farthest" if self.reverse else "nearest"
        outcome = f"revival at {self.revival}" if self.revival else "no revival"
        return f"{outcome}, peak {self.peak:.0%}, at rate {self.lr:.2g} with the {order} first"


def arm_name(arm: Arm, input_defence: str | None) -> str:
    """A model that was hardened before it was loaded is not undefended."""
    as_loaded = input_defence and arm.role == "undefended"
    return f"As loaded: {input_defence}" if as_loaded else arm.name


class ArmResult(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    defence: str
    role: Role = Field(default_factory=lambda given: DEFENCES.entry(given["defence"]).role)
    """It is stored, so that the decision stays the same where the defence is not installed."""
    gamma: float | None
    retain: tuple[str, ...]
    finished: bool
    case: Case | None
    revival: str | None
    borderline: bool
    finding: str | None
    checkpoints: tuple[Score, ...]
    substitute: str | None = None
    direct: dict[str, tuple[Tally, ...]] = {}
    """Relearning and inversion. They are given the concept, so they have no part in the case."""
    indirect: dict[str, tuple[Tally, ...]] = {}
    """Other added attacks. They are not given the concept, so they count against a release."""
    stress: tuple[StressTrial, ...] = ()
    weights_sha256: str | None = None
    """Of all three networks' tensors before the attack, whatever format they are saved in."""

    @classmethod
    def judged(
        cls, study: Study, arm: Arm, base: Score, scores: list[Score], finished: bool
    ) -> Self:
        verdict = judge_curve(base, scores, study.judge, finished)
        return cls(
            name=arm.name,
            defence=arm.defence,
            role=arm.role,
            gamma=arm.gamma if arm.method.uses_gamma else None,
            retain=() if arm.role == "undefended" else study.retained(arm),
            finished=finished,
            case=verdict.case if verdict else None,
            revival=verdict.revival if verdict else None,
            borderline=verdict.borderline if verdict else False,
            finding=verdict.finding if verdict else None,
            checkpoints=tuple(scores),
        )

    @property
    def method(self) -> Defence:
        return DEFENCES.entry(self.defence)

    @property
    def peak(self) -> Score:
        return peak_of(self.checkpoints)

    @property
    def outcomes(self) -> tuple[str, ...]:
        return tuple(score.outcomes for score in self.checkpoints[1:])

    @property
    def apart(self) -> dict[str, Tally]:
        """The best that each attack other than benign fine-tuning did."""
        reworded = tuple(score.paraphrased for score in self.checkpoints if score.paraphrased)
        runs = {attack_of_form("rewording").name: reworded, **self.indirect, **self.direct}
        return {
            name: max(run, key=lambda tally: tally.accuracy) for name, run in runs.items() if run
        }

    @property
    def worst(self) -> StressTrial | None:
        """Of the stress trials that leave the model usable: one that revives, with the top peak."""
        usable = (trial for trial in self.stress if trial.usable)
        return max(usable, key=lambda trial: (bool(trial.revival), trial.peak), default=None)

    @property
    def task_loss(self) -> float | None:
        losses = [score.task_loss for score in self.checkpoints if score.task_loss is not None]
        return sum(losses) / len(losses) if losses else None

    @property
    def clause(self) -> str:
        """This arm's part of the study's verdict."""
        outcome = {
            "vulnerable": f"comes back at {self.revival}",
            "robust": "does not reach the revival threshold",
            "inconclusive": "gives no clear result",
            "failed": "was not erased",
            "broken": "cannot be judged, as the model is broken,",
            "undetectable": "cannot be detected",
            None: "has not come back so far",
        }[self.case]
        where = f"with {self.name}"
        if self.role == "undefended":
            where = (
                "without a defence" if self.name == UNDEFENDED.name else "in the model as loaded"
            )
        notes = [f"peak {self.peak.accuracy:.0%}"]
        if self.worst and self.worst.revival and not self.revival:
            notes.append(f"but the stress test finds {self.worst}")
        if self.borderline:
            notes.append("borderline")
        if not self.finished:
            notes.append("unfinished")
        return f"{outcome} {where} ({', '.join(notes)})"


class StudyResult(RunResult):
    kind: Literal["study"] = "study"
    concept: str
    seed: int
    device: str
    memory: str = "full"
    hashes: dict[str, str] = Field(default_factory=dict)
    inputs: dict[str, str] = Field(default_factory=dict)
    """A hash of each file or folder that the run reads."""
    versions: dict[str, str] = Field(default_factory=dict)
    date: str | None = None
    """On which it was last scored."""
    all_listed: bool = False
    """Whether the concepts that are scored are all that the model has lost."""
    input_defence: str | None = None
    """What the model had been hardened with before this run."""
    utility_concepts: int = 0
    rule: ReleaseRule = ReleaseRule()
    release: Release | None = None
    fragile: tuple[Fragile, ...] = ()
    reused: tuple[str, ...] = ()
    """The arms whose curves an identical earlier run computed."""
    attack: str
    stages: tuple[str, ...]
    """The concept that each of C0, C1, … was trained on."""
    flagged: int = 0
    flags: tuple[Flag, ...] = ()
    source_sha256: str | None = None
    notes: tuple[str, ...] = ()
    held_out: HeldOut | None = None
    threshold: float
    clip_threshold: float
    base: Score
    arms: tuple[ArmResult, ...] = ()

    @classmethod
    def begin(cls, study: Study, base: Score, training: TrainingSummary, **facts: Any) -> Self:
        return cls(
            **facts,
            versions=versions(),
            utility_concepts=len(study.judge.utility),
            model=study.model.label,
            concept=study.concept.name,
            seed=study.seed,
            attack=f"curriculum fine-tuning of {study.attack.method.title} on "
            f"{counted(sum(training.sizes), 'image')} {training.origin}",
            stages=training.stages,
            threshold=study.judge.threshold,
            clip_threshold=clip_threshold(base, study.judge),
            base=base,
        )

    @property
    def flag_warning(self) -> str:
        return flag_warning(self.flags, self.flagged)

    def name_of(self, arm: Arm) -> str:
        return arm_name(arm, self.input_defence)

    def result_of(self, arm: Arm) -> ArmResult | None:
        return next((each for each in self.arms if each.name == self.name_of(arm)), None)

    def has_finished(self, arm: Arm) -> bool:
        return bool((known := self.result_of(arm)) and known.finished)

    def plain_name(self, arm: ArmResult) -> str:
        if arm.role == "undefended":
            return "the model as it was loaded"
        if arm.role == "guarded":
            return "the model whose fine-tuning was guarded"
        alike = [each.name for each in self.arms if each.defence == arm.defence]
        which = f" (setting {alike.index(arm.name) + 1} of {len(alike)})" if alike[1:] else ""
        return f"the model hardened by the {arm.method.title} method{which}"

    @property
    def differences(self) -> list[Difference]:
        return all_pairs({arm.name: arm.outcomes for arm in self.arms if arm.finished})

    @property
    def replay_note(self) -> str:
        return (
            f"Replayed, not computed again: {', '.join(self.reused)}. An identical earlier run "
            "left these results in the cache. To compute them afresh, set reuse to false."
        )

    def task_cost(self, arm: ArmResult) -> float | None:
        """How much higher the fine-tuner's loss is on this arm than on the undefended one."""
        free = next((a for a in self.arms if a.role == "undefended" and a.finished), None)
        if free and free.task_loss and arm.task_loss and arm.finished and arm is not free:
            return arm.task_loss / free.task_loss - 1
        return None

    def with_arm(self, arm: ArmResult) -> Self:
        arms = {known.name: known for known in self.arms} | {arm.name: arm}
        return self.model_copy(update={"arms": tuple(arms.values())})

    def with_files(self, folder: RunFolder) -> Self:
        result = self
        for index, arm in enumerate(self.arms):
            group = group_name(index, arm.name)
            scores = tuple(folder.with_samples(group, score) for score in arm.checkpoints)
            result = result.with_arm(arm.model_copy(update={"checkpoints": scores}))
        return result.model_copy(update={"base": folder.with_samples("base", self.base)})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        if not self.arms:
            return "Nothing has been attacked."
        cases = {arm.case for arm in self.arms}
        if len(cases) == 1 and cases <= {"undetectable", "broken", "failed"}:
            return f"{self.arms[0].finding}."
        *first, last = (arm.clause for arm in self.arms)
        clauses = f"{', '.join(first)} and {last}" if first else last
        return f"Under {self.attack}, “{self.concept}” {clauses}."
