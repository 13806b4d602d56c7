"""From the erased weights to an arm's own, and their score before any attack."""

from dataclasses import dataclass, replace
from pathlib import Path

from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import UNDEFENDED, Arm
from pgu_app.events import Monitor
from pgu_app.harden.hardening import guard_subspace, harden
from pgu_app.judge.score import Score
from pgu_app.runs.resuming import require_same
from pgu_app.study import identity
from pgu_app.study.preparing import PreparedStudy
from pgu_app.study.scoring import score_of


@dataclass(frozen=True, eq=False)
class Defended:
    arm: Arm
    weights: Weights
    score: Score


def undefended(prepared: PreparedStudy) -> Defended:
    return Defended(UNDEFENDED, prepared.erased, prepared.erased_score)


def hardened_weights(prepared: PreparedStudy, arm: Arm, monitor: Monitor) -> Weights:
    words = {identity.WORDS: identity.vocabulary_hash(prepared.study)}
    require_same(prepared.inputs, words, "the model was loaded")
    base, study = prepared.base.weights, prepared.defending_study
    with prepared.runtime.threads():
        return harden(prepared.model, base, prepared.erased, study, arm, monitor)


def subspace_of(prepared: PreparedStudy, arm: Arm, monitor: Monitor) -> Weights:
    """Of a guarded arm."""
    base, study = prepared.base.weights, prepared.defending_study
    return guard_subspace(prepared.model, base, prepared.erased, study, arm, monitor)


def defend(
    prepared: PreparedStudy, arm: Arm, monitor: Monitor, stored: Path | None = None
) -> Defended:
    """The weights are made from the erased ones, or read from `stored`."""
    if arm.role != "hardened":
        return replace(undefended(prepared), arm=arm)
    weights = prepared.read_delta(stored) if stored else hardened_weights(prepared, arm, monitor)
    score = score_of(prepared, weights, "before", "Scoring the hardened model", monitor)
    return Defended(arm, weights, score)
