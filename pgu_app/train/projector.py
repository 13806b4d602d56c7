"""Keeps an optimiser's steps out of a subspace of each layer's inputs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor


def project_steps(optimizer: torch.optim.Optimizer, bases: Mapping[Tensor, Tensor]) -> None:
    """From now on, (W − W₀)·M = 0 for each weight W: (out, d) with its orthonormal M: (d, k).

    The gradient loses its part in M first, G ← G − G·M·Mᵀ, which is all that SGD needs. Adam
    rescales each element and so steps back into M. The weights are therefore put right after
    each step, W ← W − (W·M − W₀·M)·Mᵀ. Measuring from W₀ keeps rounding errors from adding up,
    and W₀·M is far smaller than a copy of W₀. The d × d projector M·Mᵀ is never formed.
    """
    anchors = {weight: weight.detach().flatten(1) @ basis for weight, basis in bases.items()}

    @torch.no_grad()
    def project_gradients(*_: Any) -> None:
        for weight, basis in bases.items():
            if (gradient := weight.grad) is not None:
                gradient -= (gradient.flatten(1) @ basis @ basis.T).view(weight.shape)

    @torch.no_grad()
    def correct_weights(*_: Any) -> None:
        for weight, basis in bases.items():
            weight -= ((weight.flatten(1) @ basis - anchors[weight]) @ basis.T).view(weight.shape)

    optimizer.register_step_pre_hook(project_gradients)
    optimizer.register_step_post_hook(correct_weights)
