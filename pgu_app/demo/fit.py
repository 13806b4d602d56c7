"""Training from scratch, shared by every demo network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pgu_app.demo import world
from pgu_app.demo.objects import OBJECTS
from pgu_app.demo.styles import STYLES
from pgu_app.events import Monitor
from pgu_app.models.runtime import Runtime
from pgu_app.train.loop import Trainer


@dataclass(frozen=True)
class Pictures:
    pixels: Tensor
    """(n, 3, 64, 64) in [0, 1]."""
    subjects: Sequence[tuple[str, str]]
    """The object and style of each."""

    @classmethod
    def draw(cls, per_pair: int, seed: int) -> Pictures:
        rng = np.random.default_rng(seed)
        subjects = [(thing, style) for thing in OBJECTS for style in STYLES] * per_pair
        return cls(torch.stack([world.draw(*subject, rng) for subject in subjects]), subjects)

    def without(self, *names: str) -> Pictures:
        others = [i for i, subject in enumerate(self.subjects) if set(names).isdisjoint(subject)]
        return Pictures(self.pixels[others], [self.subjects[i] for i in others])


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024) on matrices, and Adam on the rest.

    torch.optim.Muon takes no convolution kernels and iterates in bf16, which most CPUs emulate.
    """

    def __init__(self, network: nn.Module, lr: float) -> None:
        super().__init__(network.parameters(), {"lr": lr})
        layers = [m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv2d)]
        self._matrices = {m.weight for m in layers if min(m.weight.flatten(1).shape) >= 16}
        rest = [p for p in network.parameters() if p not in self._matrices]
        self._adam = torch.optim.Adam(rest, lr, betas=(0.9, 0.99), fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        lr = self._adam.param_groups[0]["lr"] = self.param_groups[0]["lr"]
        self._adam.step()
        for p in self._matrices:
            if p.grad is None:
                continue
            momentum = self.state[p].setdefault("momentum", torch.zeros_like(p)).lerp_(p.grad, 0.07)
            step = _orthogonalise(p.grad.lerp(momentum, 0.93).flatten(1))
            # The factor gives the step the size of a typical Adam step, so one rate serves both.
            p.mul_(1 - 0.05 * lr).sub_(
                step.reshape(p.shape), alpha=0.2 * lr * max(step.shape) ** 0.5
            )


def _orthogonalise(x: Tensor) -> Tensor:
    if len(x) > x.shape[1]:
        return _orthogonalise(x.T).T
    x = x / (x.norm() + 1e-12)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def fit(
    task: str,
    network: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    lr: float,
    monitor: Monitor,
) -> None:
    """Warm up, hold the rate, then let it fall to zero over the last 60% of the steps."""
    optimizer = Muon(network, lr)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 100, 1, (1 - step / steps) / 0.6)
    )
    trainer = Trainer(optimizer, Runtime.pick("cpu"), max_grad_norm=1.0, schedule=schedule)
    trainer.run(task, range(steps), lambda _: loss(), monitor)
    network.eval()
