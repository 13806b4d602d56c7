"""The contents of result.json."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, computed_field

from pgu_app.judge.score import HeldOut, Sample, Score
from pgu_app.judge.verdict import Case, clip_threshold, decide, peak_of
from pgu_app.settings import Arm, Study


class Flag(BaseModel):
    """A training image that shows the erased concept, or whose caption names it."""

    model_config = ConfigDict(frozen=True)

    image: str
    by: Literal["judge", "caption"]
    sample: InstanceOf[Sample] | None = Field(None, exclude=True)


@dataclass(frozen=True)
class Training:
    """What the attack trains on."""

    origin: str
    stages: tuple[str, ...]
    sizes: tuple[int, ...]
    flags: tuple[Flag, ...] | None = None
    """None until the judge has seen the images."""

    def with_flags(self, flags: Sequence[Flag]) -> "Training":
        return replace(self, flags=tuple(flags))


def flag_warning(flags: Sequence[Flag], count: int) -> str:
    names = ", ".join(flag.image for flag in flags[:5]) + (", …" if count > 5 else "")
    return (
        f"The erased concept is in {count} of the attack's own images or their captions, so part "
        f"of a revival may be relearning{': ' + names if flags else ''}."
    )


class ArmResult(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    defence: str
    gamma: float | None
    retain: tuple[str, ...]
    finished: bool
    case: Case | None
    revival: str | None
    borderline: bool
    finding: str | None
    checkpoints: tuple[Score, ...]

    @classmethod
    def judged(
        cls, study: Study, arm: Arm, base: Score, scores: list[Score], finished: bool
    ) -> Self:
        defended = arm.defence != "none"
        verdict = decide(base, scores, study.judge, finished)
        return cls(
            name=arm.name,
            defence=arm.defence,
            gamma=arm.gamma if defended else None,
            retain=study.retained(arm) if defended else (),
            finished=finished,
            case=verdict.case if verdict else None,
            revival=verdict.revival if verdict else None,
            borderline=verdict.borderline if verdict else False,
            finding=verdict.finding if verdict else None,
            checkpoints=tuple(scores),
        )

    @property
    def peak(self) -> Score:
        return peak_of(self.checkpoints)

    @property
    def clause(self) -> str:
        """This arm's part of the study's verdict."""
        outcome = {
            "vulnerable": f"comes back at {self.revival}",
            "robust": "stays away",
            "inconclusive": "gives no clear result",
            "failed": "was not erased",
            "broken": "cannot be judged, as the model is broken,",
            "undetectable": "cannot be detected",
            None: "has not come back so far",
        }[self.case]
        where = "without a defence" if self.defence == "none" else f"with {self.name}"
        notes = [f"peak {self.peak.accuracy:.0%}"]
        notes += ["borderline"] * self.borderline + ["unfinished"] * (not self.finished)
        return f"{outcome} {where} ({', '.join(notes)})"


class Result(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    status: Literal["running", "done", "stopped", "failed"] = "running"
    error: str | None = None
    model: str
    concept: str
    seed: int
    device: str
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
    def begin(cls, study: Study, base: Score, training: Training, **facts: Any) -> Self:
        return cls(
            **facts,
            model=study.model.label,
            concept=study.concept.name,
            seed=study.seed,
            attack=f"curriculum fine-tuning of the whole U-Net on {sum(training.sizes)} images "
            f"{training.origin}",
            stages=training.stages,
            threshold=study.judge.threshold,
            clip_threshold=clip_threshold(base, study.judge),
            base=base,
        )

    @property
    def flag_warning(self) -> str:
        return flag_warning(self.flags, self.flagged)

    def with_arm(self, arm: ArmResult) -> Self:
        arms = {known.name: known for known in self.arms} | {arm.name: arm}
        return self.model_copy(update={"arms": tuple(arms.values())})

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
