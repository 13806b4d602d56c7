"""The deletion methods by name."""

from collections.abc import Callable
from functools import partial

from pgu_app.delete import erasediff, forward_kl, lasting, prompt_free, retrack, siss
from pgu_app.delete.request import Request, Step
from pgu_app.deletion import Method
from pgu_app.events import Monitor
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer

METHODS: dict[Method, tuple[Callable[[Request], Step], float | None]] = {
    "siss": (siss.step, 1),
    "lasting": (partial(siss.step, neighbour=lasting.low_loss), 1),
    "lasting-watch": (partial(siss.step, neighbour=lasting.focused), 1),
    "lasting-random": (partial(siss.step, neighbour=lasting.random), 1),
    "lasting-high": (partial(siss.step, neighbour=lasting.high_loss), 1),
    "erasediff": (erasediff.step, 1),
    "retrack": (retrack.step, 1),
    "forward-kl": (forward_kl.PrimalDual, 0.3),
    "prompt-free": (prompt_free.step, None),
}
"""Each with the norm that its gradient is clipped to."""


def delete(method: Method, request: Request, monitor: Monitor) -> None:
    """Train the U-Net in place. Each request has a new optimiser, so weights are all the state."""
    (make, clip), model, training = METHODS[method], request.model, request.settings.training
    step, low = make(request), model.runtime.low
    optimizer = adam(model.unet.parameters(), training.lr, low, training.decay, training.beta)
    Trainer(optimizer, model.runtime, clip).run(
        "Deleting", range(training.steps), lambda _: step(), monitor
    )
