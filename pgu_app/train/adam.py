"""Adam with its moments on the device, or resting on the CPU. The steps are the same."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from pgu_app.room import return_ram


class Offloaded(torch.optim.Optimizer):
    """AdamW that brings one tensor's moments to the device at a time."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        if not any(self.state.values()):
            return_ram()
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is None:
                    continue
                state = self.state[p]
                if not state:
                    shapes = {"exp_avg": p.shape, "exp_avg_sq": p.shape, "step": ()}
                    state |= {name: torch.zeros(shape) for name, shape in shapes.items()}
                near = {name: value.to(p.device, copy=True) for name, value in state.items()}
                adamw(
                    [p], [p.grad], [near["exp_avg"]], [near["exp_avg_sq"]], [], [near["step"]],
                    fused=True, amsgrad=False, maximize=False, eps=1e-8, lr=group["lr"],
                    beta1=group["betas"][0], beta2=group["betas"][1],
                    weight_decay=group["weight_decay"],
                )  # fmt: skip
                for name, value in near.items():
                    state[name].copy_(value)


def adam(
    parameters: Iterable[Tensor], lr: float, offload: bool, decay: float = 0, beta: float = 0.9
) -> torch.optim.Optimizer:
    betas = beta, 0.999
    if offload:
        return Offloaded(parameters, {"lr": lr, "betas": betas, "weight_decay": decay})
    return torch.optim.AdamW(parameters, lr, betas, weight_decay=decay, fused=True)
