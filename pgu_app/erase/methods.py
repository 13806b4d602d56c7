"""The erasers by name."""

from pgu_app.erase import esd, rece, receler, uce
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.weights import Weights
from pgu_app.settings import Study

_OTHERS = {"uce": uce.erase, "rece": rece.erase, "receler": receler.erase}


def erase(model: Diffusion, base: Weights, study: Study, monitor: Monitor) -> Weights:
    """The base with the study's concept erased by the study's eraser."""
    method = esd.erase if study.model.is_esd else _OTHERS[study.model.method]
    with model.wearing(base):
        return {**base, **method(model, study, monitor)}
