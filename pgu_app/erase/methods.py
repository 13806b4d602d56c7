"""The erasers by name."""

from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import Study
from pgu_app.erase import esd, rece, receler, uce
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.train.work import Work

_ESD = esd.erase, esd.work, ("esd",)
_OTHERS = {
    "uce": (uce.erase, uce.work, ("uce", "retain")),
    "rece": (rece.erase, uce.work, ("uce", "rece", "retain")),
    "receler": (receler.erase, receler.work, ("esd", "receler")),
}
"""Each with its work, and the sections of the study that it reads."""


def erase(model: Diffusion, base: Weights, study: Study, monitor: Monitor) -> Weights:
    """The base with the study's concept erased by the study's eraser."""
    method, _, sections = _OTHERS.get(study.model.method, _ESD)
    part = study.only(*sections)

    def run() -> Weights:
        with model.using_weights(base):
            return method(model, part, monitor)

    return {**base, **cached_tensors(("erased", model.key(base), part), run, study.reuse)}


def erasing_work(study: Study) -> list[Work]:
    return _OTHERS.get(study.model.method, _ESD)[1](study)
