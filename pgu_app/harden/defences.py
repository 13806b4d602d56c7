"""The defences that change weights, by name."""

from collections.abc import Callable

from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import Arm, Study
from pgu_app.config.vocabulary import substitute_for
from pgu_app.events import Monitor
from pgu_app.harden import control, hybrid, meta, pgu, redirect
from pgu_app.harden.earlier import earlier_prompts
from pgu_app.models.diffusion import Diffusion
from pgu_app.train.work import Work

Defence = Callable[[Diffusion, Weights, Study, Arm, Monitor], Weights]
"""Trains the U-Net, which holds the erased weights, and returns the tensors that it trained."""

_METHODS: dict[str, tuple[Defence, Callable[[Study, Arm], list[Work]], str]] = {
    "pgu": (pgu.harden, pgu.work, "harden"),
    "control": (control.harden, control.work, "harden"),
    "meta": (meta.harden, meta.work, "meta"),
    "hybrid": (hybrid.harden, hybrid.work, "meta"),
    "redirect": (redirect.harden, redirect.work, "redirect"),
}
"""Each with its work, and its own section of the study."""
DEFENCES = tuple(_METHODS)


def harden(
    model: Diffusion, base: Weights, erased: Weights, study: Study, arm: Arm, monitor: Monitor
) -> Weights:
    """The erased weights after the arm's defence, which can read nothing of attack or judges."""
    method, _, section = _METHODS[arm.defence]
    part = study.only("sampler", "esd", "harden", section)
    spelt = arm.model_copy(update={"retain": study.retained(arm)})
    anchors: tuple[str, ...] = ()
    if arm.defence == "redirect":
        spelt = spelt.model_copy(update={"substitute": substitute_for(study, arm)})
        anchors = redirect.anchored(study, arm)

    def run() -> Weights:
        with model.using_weights(erased):
            return method(model, base, part, spelt, monitor)

    words = anchors, earlier_prompts(study)
    key = "hardened", model.key(base), model.key(erased), part, spelt, words
    return {**erased, **cached_tensors(key, run, study.reuse)}


def hardening_work(study: Study, arm: Arm) -> list[Work]:
    return _METHODS[arm.defence][1](study, arm)
