"""Running a study's eraser, or taking its result from the cache."""

from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.registry import resolve
from pgu_app.config.study_settings import Study
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion


def erase(model: Diffusion, base: Weights, study: Study, monitor: Monitor) -> Weights:
    """The base with the study's concept erased by the study's eraser."""
    method = study.model.method
    part = study.only(method.section, *method.reads)

    def run() -> Weights:
        with model.using_weights(base):
            return resolve(method.run)(model, part, monitor)

    key = "erased", model.key(base), part, *study.cache_key_of(method)
    return {**base, **cached_tensors(key, run, study.reuse)}
