"""First contact: five quick checks that a study can work with these weights on this machine."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pgu_app.attack.curriculum import fine_tuning, fine_tuning_steps
from pgu_app.attack.data import StageData
from pgu_app.checkpoints.weights import changed
from pgu_app.config.defence_registry import PGU
from pgu_app.config.layer_sets import ALL_LAYERS
from pgu_app.config.study_settings import Arm, Study
from pgu_app.errors import Stopped, describe
from pgu_app.events import Monitor
from pgu_app.harden import pgu
from pgu_app.harden.retain import RetainSet
from pgu_app.judge.panel import Judged, Panel
from pgu_app.models.layers import layers_of
from pgu_app.models.loading import load_study_models
from pgu_app.models.runtime import generator
from pgu_app.plan.prices import Prices, room_for
from pgu_app.wording import counted

IMAGES = 8
SMALL = {
    "judge.head_images": 24,
    "judge.utility_images": 1,
    "esd.sampler.steps": 4,
    "harden.samples": 1,
    "harden.steps": 1,
    "attack.epochs": 1,
    "reuse": False,
}
Finding = tuple[bool, str]


@dataclass(frozen=True)
class Check:
    title: str
    passed: bool
    detail: str
    seconds: float


class _Checks:
    def __init__(self, study: Study, monitor: Monitor) -> None:
        loaded, self._monitor = load_study_models(study, monitor), monitor
        self.runtime = loaded.model.runtime
        known = {"model.also_erased": [], "model.all_listed": True}
        self._study = study.model_copy(update={"model": loaded.settings}).with_values(SMALL | known)
        self._model, self._base = loaded.model, loaded.base
        self._weights = loaded.erased.weights if loaded.erased else loaded.base.weights
        monitor.say("Loading the judges")
        self._panel = Panel(self._study, self.runtime, monitor)

    @cached_property
    def _drawn(self) -> Judged:
        self._panel.prepare(self._model, self._base, self._monitor)
        concepts = (self._study.concept.name,)
        return self._panel.draw_and_judge(self._model, concepts, IMAGES, "Drawing", self._monitor)

    def draws(self) -> Finding:
        name = self._study.concept.name
        count = self._drawn.matches.count(name)
        return 2 * count >= IMAGES, f"CLIP takes {count} of {IMAGES} images for “{name}”."

    def sees(self) -> Finding:
        panel = self._panel
        count = self._drawn.calls.count(panel.detector.target)
        how = f", with a trial head fitted on {panel.held_out.fitted_on}" if panel.held_out else ""
        return 2 * count >= IMAGES, f"The classifier finds it in {count} of {IMAGES} images{how}."

    def finite(self) -> Finding:
        model, study = self._model, self._study
        peaks: dict[str, float] = {}

        def note(layer: Any, _: Any, output: Tensor) -> None:
            peaks[names[layer]] = output.abs().max().item()

        names = {layer: name for name, layer in layers_of(model.unet, ALL_LAYERS).items()}
        with model.using_weights(self._weights), ExitStack() as hooks:
            retain = RetainSet(model, self._base.weights, study, study.retain.visual, self._monitor)
            (_, forward), *_ = retain.passes()
            for layer in names:
                hooks.enter_context(layer.register_forward_hook(note))
            forward()
        if bad := [name for name, peak in peaks.items() if not peak < float("inf")]:
            return False, f"The output of {bad[0]} is not finite on {self.runtime}."
        return True, f"The largest of {len(peaks)} layers' outputs is {max(peaks.values()):.3g}."

    def hardens(self) -> Finding:
        with self._model.using_weights(self._weights):
            trained = pgu.harden(
                self._model, self._base.weights, self._study, Arm(defence=PGU.name), self._monitor
            )
        moved = changed(trained, self._weights)
        largest = max(((moved[k] - self._weights[k]).abs().max().item() for k in moved), default=0)
        return bool(moved), f"{len(moved)} of {len(trained)} tensors moved, by up to {largest:.2g}."

    def attacks(self) -> Finding:
        model, attack = self._model, self._study.attack
        estimate = Prices.timed(model, 1).of([fine_tuning_steps(attack, [attack.batch])])
        estimate.checked("The attack", room_for(self.runtime))
        # Only the batch's size matters here, so noise stands in for its images.
        noise = torch.rand(2 * attack.batch, 2, 2, *model.latent_shape, generator=generator(0))
        with model.using_weights(self._weights), fine_tuning(model, attack, 0) as tuner:
            # The second step is the first to meet the optimiser's moments.
            data = StageData([self._study.retain.visual[0]] * len(noise), noise)
            tuner.train(data, "Fine-tuning", self._monitor)
            moved = any(state["exp_avg"].any() for state in tuner.optimizer.state.values())
            free = self.runtime.free_bytes()
        batch = counted(attack.batch, "image")
        ran = f"Two steps of {batch} ran. {free / 1e9:.1f} GB are free after them."
        return bool(moved), ran


def run_checks(study: Study, monitor: Monitor) -> Iterator[Check]:
    """A model that does not load is refused. After that, one failure does not hide the next."""
    checks = _Checks(study, monitor)
    steps: dict[str, Callable[[], Finding]] = {
        "The base model draws the concept": checks.draws,
        "The judge sees it": checks.sees,
        "Activations are finite": checks.finite,
        "A hardening step moves the weights": checks.hardens,
        "An attack step fits": checks.attacks,
    }
    for title in monitor.track("Checking", list(steps)):
        start = time.monotonic()
        try:
            passed, detail = steps[title]()
        except Stopped:
            raise
        except Exception as error:
            passed, detail = False, describe(error)
        yield Check(title, passed, detail, time.monotonic() - start)
