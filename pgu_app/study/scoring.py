"""Scoring weights on a loaded study's judges, or taking the score from the cache."""

from functools import partial

from pgu_app.cache import recall_model, remember_model
from pgu_app.checkpoints.weights import Weights
from pgu_app.events import Monitor
from pgu_app.judge.score import Score
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.parallel import side_by_side
from pgu_app.study.loading import LoadedStudy


def score_of(
    loaded: LoadedStudy, weights: Weights, stage: str, task: str, monitor: Monitor
) -> Score:
    model, panel = loaded.model, loaded.panel
    key = "score", model.key(weights), panel.key, stage
    if known := loaded.study.reuse and recall_model(key, Score):
        return known
    with model.runtime.threads(), model.using_weights(weights):
        score = panel.score(model, stage, task, monitor)
    remember_model(key, score)
    return score


def score_base_and_erased(loaded: LoadedStudy, erased: Weights, monitor: Monitor) -> list[Score]:
    def score(weights: Weights, stage: str, name: str, twin: Diffusion, own: Monitor) -> Score:
        return score_of(loaded.using(twin), weights, stage, f"Scoring the {name} model", own)

    both = (loaded.base.weights, "base", "base"), (erased, "before", "erased")
    return side_by_side(loaded.model, [partial(score, *each) for each in both], monitor)
