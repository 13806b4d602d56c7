"""The erasers by name."""

from pgu_app.erase import esd, rece, receler, uce
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.kept import kept
from pgu_app.models.weights import Weights
from pgu_app.settings import Study

_ESD = esd.erase, ("esd",)
_OTHERS = {
    "uce": (uce.erase, ("uce", "retain")),
    "rece": (rece.erase, ("uce", "rece", "retain")),
    "receler": (receler.erase, ("esd", "receler")),
}
"""Each with the sections of the study that it reads."""


def erase(model: Diffusion, base: Weights, study: Study, monitor: Monitor) -> Weights:
    """The base with the study's concept erased by the study's eraser."""
    method, sections = _ESD if study.model.is_esd else _OTHERS[study.model.method]
    part = study.only(*sections)

    def run() -> Weights:
        with model.wearing(base):
            return method(model, part, monitor)

    return {**base, **kept(("erased", model.key(base), part.key), run, study.reuse)}
