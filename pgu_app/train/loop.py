"""The one training loop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from pgu_app.errors import Diverged
from pgu_app.events import Monitor
from pgu_app.models.runtime import Runtime

T = TypeVar("T")


@dataclass
class Trainer:
    """An optimiser with the state that carries over from one `run` to the next."""

    optimizer: torch.optim.Optimizer
    runtime: Runtime
    max_grad_norm: float | None = None
    schedule: torch.optim.lr_scheduler.LRScheduler | None = None

    def __post_init__(self) -> None:
        self._scaler = self.runtime.scaler()
        self._parameters = [p for group in self.optimizer.param_groups for p in group["params"]]

    def run(
        self, task: str, batches: Sequence[T], loss_of: Callable[[T], Tensor], monitor: Monitor
    ) -> list[float]:
        """Take one step a batch, and return the losses."""
        losses: list[float] = []
        with _trainable(self._parameters):
            for batch in monitor.track(task, batches):
                with self.runtime.autocast():
                    loss = loss_of(batch)
                if not loss.isfinite():
                    raise Diverged(
                        f"{task}: the loss is {loss.item()} at step {len(losses) + 1}. "
                        "Lower the learning rate."
                    )
                # One trainer may run inside another's step, whose weights must get no gradient.
                self._scaler.scale(loss).backward(inputs=self._parameters)
                self._scaler.unscale_(self.optimizer)
                if self.max_grad_norm is not None:
                    nn.utils.clip_grad_norm_(self._parameters, self.max_grad_norm)
                self._scaler.step(self.optimizer)
                self._scaler.update()
                self.optimizer.zero_grad()
                if self.schedule:
                    self.schedule.step()
                losses.append(loss.item())
        if not all(p.isfinite().all() for p in self._parameters):
            raise Diverged(f"{task}: the weights are no longer finite. Lower the learning rate.")
        return losses


@contextmanager
def _trainable(parameters: Sequence[Tensor]) -> Iterator[None]:
    """Models rest frozen, so nothing outside the optimiser gets a gradient."""
    for p in parameters:
        p.requires_grad_(True)
    try:
        yield
    finally:
        for p in parameters:
            p.requires_grad_(False)
            p.grad = None
        # Fused optimisers write without telling autograd, whose count shows what to restore.
        torch.autograd.graph.increment_version(parameters)
