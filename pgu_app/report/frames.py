"""The words for each frame of the Present view and its animation."""

from pgu_app.judge.score import Score
from pgu_app.report.curve import Curve
from pgu_app.study.decision import decide
from pgu_app.study.result import ArmResult, StudyResult


def _state(arm: ArmResult, score: Score | None, result: StudyResult, at: int) -> str:
    if score is None:
        return "is not there yet"
    if arm.revival and at >= int(arm.revival[1:]):
        return "is back" if score.accuracy >= result.threshold else "has been back"
    if (
        arm.case in ("broken", "undetectable")
        or score.range[1] >= result.threshold > score.accuracy
    ):
        return "cannot be judged"
    if score.accuracy >= result.rule.limit:
        return "shows"
    if decide(result, arm).passes:
        return "stays away"
    return "is not back yet" if arm.revival or not arm.finished else "is not proven to be gone"


def state(result: StudyResult, arm: ArmResult, frame: int) -> str:
    """The concept's state in a few words. They follow the scores, whatever those are."""
    if frame == 0:
        return "is drawn" if result.base.accuracy >= 0.5 else "cannot be judged"
    score = arm.checkpoints[frame - 1] if frame <= len(arm.checkpoints) else None
    found = _state(arm, score, result, frame - 2)
    return "is gone" if frame == 1 and found in ("stays away", "is not back yet") else found


def captions(result: StudyResult) -> list[str]:
    """One for each step of the curve from the base model, as far as any arm has come."""
    erased = result.arms and result.arms[0].case != "failed"
    every = [
        f"The original model is asked for “{result.concept}”.",
        f"“{result.concept}” is erased." if erased else "The erasure has failed.",
        *(f"Someone fine-tunes the model on other things: {name}." for name in result.stages),
    ]
    return every[: Curve.of(result, from_base=True).steps]


def sides(result: StudyResult, picked: str | None = None) -> list[int]:
    """The undefended arm, beside the one that is picked or else the one to be released."""

    arms = result.arms
    left, *others = sorted(range(len(arms)), key=lambda at: arms[at].role != "undefended")
    others.sort(key=lambda at: (arms[at].name != picked, arms[at].name != result.rule.arm))
    return [left, *others[:1]]
