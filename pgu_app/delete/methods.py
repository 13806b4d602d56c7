"""The deletion methods by name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pgu_app.config.deletion_settings import Deletion, Method
from pgu_app.delete import erasediff, forward_kl, lasting, prompt_free, retrack, siss
from pgu_app.delete.request import DeletionRequest, StepLosses
from pgu_app.events import Monitor
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.work import Steps


@dataclass(frozen=True)
class _Method:
    step: Callable[[DeletionRequest], StepLosses]
    clip: float | None = 1
    """The norm that its gradient is clipped to."""
    graphs: int = 1
    """The passes that its loss is made of."""
    gradients: int = 2
    searches: Callable[[Deletion], float] = lambda settings: 0
    """The passes that find the target's neighbour."""


def _searching(neighbour: siss.Neighbour) -> _Method:
    step = partial(siss.step, neighbour=neighbour)
    return _Method(step, searches=lambda settings: settings.lasting.steps)


METHODS: dict[Method, _Method] = {
    "siss": _Method(siss.step),
    "lasting": _searching(lasting.low_loss),
    "lasting-watch": replace(_searching(lasting.focused), searches=lasting.focused_passes),
    "lasting-random": _searching(lasting.random),
    "lasting-high": _searching(lasting.high_loss),
    "erasediff": _Method(erasediff.step, graphs=2),
    "retrack": _Method(retrack.step, graphs=2, gradients=1),
    "forward-kl": _Method(forward_kl.PrimalDual, 0.3, graphs=2, gradients=1),
    "prompt-free": _Method(prompt_free.step, None, graphs=2),
}


def delete(method: Method, request: DeletionRequest, monitor: Monitor) -> None:
    """Train the U-Net in place. Each request has a new optimiser, so weights are all the state."""
    own, model, training = METHODS[method], request.model, request.settings.training
    step, low = own.step(request), model.runtime.low
    optimizer = adam(model.unet.parameters(), training.lr, low, training.decay, training.beta)
    Trainer(optimizer, model.runtime, own.clip).run(
        "Deleting", range(training.steps), lambda _: step(), monitor
    )
    optimizer.state.clear()


def deleting_steps(method: Method, settings: Deletion) -> Steps:
    """Of one request."""
    own, training = METHODS[method], settings.training
    passes = training.accumulate * (own.graphs + own.searches(settings))
    return Steps(training.steps, training.batch, "other", passes, own.graphs, own.gradients)
