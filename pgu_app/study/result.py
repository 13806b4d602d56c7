"""The contents of result.json."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, computed_field

from pgu_app.judge.score import Score
from pgu_app.judge.verdict import Case, clip_threshold, decide, peak_of
from pgu_app.settings import Arm, Study

_SOURCES = {"base": "drawn by the base model", "demo-world": "newly drawn by the demo world's code"}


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
    def judged(cls, study: Study, arm: Arm, base: Score, scores: list[Score]) -> Self:
        finished, defended = len(scores) > len(study.attack.curriculum), arm.defence != "none"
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
    threshold: float
    clip_threshold: float
    base: Score
    arms: tuple[ArmResult, ...] = ()

    @classmethod
    def begin(cls, study: Study, base: Score, device: str) -> Self:
        attack = study.attack
        count = attack.images_per_stage * len(attack.stages)
        return cls(
            model=study.model.label,
            concept=study.concept.name,
            seed=study.seed,
            device=device,
            attack=f"curriculum fine-tuning of the whole U-Net on {count} images of other "
            f"concepts, {_SOURCES[attack.images]}",
            stages=tuple(stage.concept for stage in attack.stages),
            threshold=study.judge.threshold,
            clip_threshold=clip_threshold(base, study.judge),
            base=base,
        )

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
