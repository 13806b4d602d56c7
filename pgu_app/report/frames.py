"""A run told in frames, for the Present view and its animation."""

from dataclasses import dataclass

from pgu_app.judge.score import Score
from pgu_app.study.decision import decide
from pgu_app.study.result import ArmResult, StudyResult


@dataclass(frozen=True)
class Frame:
    tick: str
    caption: str
    scores: tuple[Score | None, ...]
    """For each arm. None where it has not come this far."""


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


def frames(result: StudyResult) -> list[Frame]:
    captions = [
        f"The original model is asked for “{result.concept}”.",
        f"“{result.concept}” is erased."
        if result.arms and result.arms[0].case != "failed"
        else "The erasure has failed.",
        *(f"Someone fine-tunes the model on other things: {name}." for name in result.stages),
    ]
    ticks = ["original", "erased", *(f"C{i}" for i in range(len(result.stages)))]
    curves = [(result.base, *arm.checkpoints) for arm in result.arms]
    return [
        Frame(ticks[i], captions[i], tuple(c[i] if i < len(c) else None for c in curves))
        for i in range(max(map(len, curves), default=0))
    ]


def sides(result: StudyResult) -> list[int]:
    """The two arms that stand side by side at first: the undefended, and the first defended."""
    order = sorted(range(len(result.arms)), key=lambda i: result.arms[i].defence != "none")
    return order[:2]
