"""The one training loop."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pgu_app.checkpoints.weights import snapshot
from pgu_app.errors import Diverged
from pgu_app.events import Monitor
from pgu_app.models.runtime import Runtime
from pgu_app.train.adam import Offloaded


@dataclass
class Trainer:
    """An optimiser with the state that carries over from one `run` to the next."""

    optimizer: torch.optim.Optimizer
    runtime: Runtime
    max_grad_norm: float | None = None
    schedule: torch.optim.lr_scheduler.LRScheduler | None = None

    def __post_init__(self) -> None:
        self._scaler = self.runtime.scaler()
        self.parameters = [p for group in self.optimizer.param_groups for p in group["params"]]

    def run[T](
        self,
        task: str,
        batches: Sequence[T],
        loss_of: Callable[[T], Tensor | Iterable[Tensor]],
        monitor: Monitor,
    ) -> list[float]:
        """Take one step a batch, and return the losses.

        A loss may come in parts. Each is differentiated before the next is made, to save memory.
        """
        losses: list[float] = []
        with _trainable(self.parameters):
            for batch in monitor.track(task, batches):
                parts = loss_of(batch)
                early = isinstance(parts, Tensor) and self.runtime.low and not self.max_grad_norm
                losses.append(0)
                with self._stepping_early() if early else self._stepping():
                    for loss in [parts] if isinstance(parts, Tensor) else parts:
                        if not loss.isfinite():
                            raise Diverged(
                                f"{task}: the loss is {loss.item()} at step {len(losses)}. "
                                "Lower the learning rate."
                            )
                        # One trainer may run inside another's step, which must get no gradient.
                        self._scaler.scale(loss).backward(inputs=self.parameters)
                        losses[-1] += loss.item()
                if self.schedule:
                    self.schedule.step()
        if not torch.stack([p.sum() for p in self.parameters]).isfinite().all():
            raise Diverged(f"{task}: the weights are no longer finite. Lower the learning rate.")
        return losses

    @contextmanager
    def _stepping(self) -> Iterator[None]:
        yield
        self._scaler.unscale_(self.optimizer)
        if self.max_grad_norm is not None:
            nn.utils.clip_grad_norm_(self.parameters, self.max_grad_norm)
        self._scaler.step(self.optimizer)
        self._scaler.update()
        self.optimizer.zero_grad()

    @contextmanager
    def _stepping_early(self) -> Iterator[None]:
        """Step each tensor inside the backward pass, so that one gradient exists at a time."""
        scale, overflowed = self._scaler.get_scale(), []

        def step(p: Tensor) -> None:
            assert p.grad is not None
            if self._scaler.is_enabled() and not p.grad.div_(scale).isfinite().all():
                overflowed.append(p)
            else:
                self.optimizer.step()
            p.grad = None

        with ExitStack() as hooks:
            for p in self.parameters:
                hooks.enter_context(p.register_post_accumulate_grad_hook(step))
            yield
        self._scaler.update(scale / 2 if overflowed else scale)

    def finish(self, network: nn.Module) -> dict[str, Tensor]:
        """Copies of the trained tensors, by name. The moments are freed first, to make room."""
        self.optimizer.state.clear()
        own = set(self.parameters)
        return snapshot(network, [name for name, p in network.named_parameters() if p in own])

    def state(self) -> dict[str, Any]:
        """What `restore` needs to go on as if there had been no break."""
        return {
            "parameters": [p.detach() for p in self.parameters],
            "moments": [dict(self.optimizer.state[p]) for p in self.parameters],
            "scaler": self._scaler.state_dict(),
        }

    @torch.no_grad()
    def restore(self, state: Mapping[str, Any]) -> None:
        saved = zip(self.parameters, state["parameters"], state["moments"], strict=True)
        for p, value, moments in saved:
            p.copy_(value)
            home = "cpu" if isinstance(self.optimizer, Offloaded) else p.device
            self.optimizer.state[p] = {k: v.to(home, copy=True) for k, v in moments.items()}
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])


@contextmanager
def _trainable(parameters: Sequence[Tensor]) -> Iterator[None]:
    """Models rest frozen, so nothing outside the optimiser gets a gradient."""
    before = [p.requires_grad for p in parameters]
    for p in parameters:
        p.requires_grad_(True)
    try:
        yield
    finally:
        for p, was in zip(parameters, before, strict=True):
            p.requires_grad_(was)
            p.grad = None
        # Fused optimisers write without telling autograd, whose count shows what to restore.
        torch.autograd.graph.increment_version(parameters)
