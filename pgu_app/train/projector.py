"""Keeps an optimiser's steps out of a subspace of each layer's inputs."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from pgu_app.models.denoiser import Denoiser
from pgu_app.train.work import Steps


def _subtract(tensor: Tensor, coefficients: Tensor, basis: Tensor) -> None:
    if tensor.is_contiguous():
        tensor.flatten(1).addmm_(coefficients, basis.T, alpha=-1)
    else:  # A user's U-Net may be channels-last, and flattening it makes a copy.
        tensor -= (coefficients @ basis.T).view(tensor.shape)


def project_steps(optimizer: torch.optim.Optimizer, bases: Mapping[Tensor, Tensor]) -> None:
    """From now on, (W − W₀)·M = 0 for each weight W: (out, d) with its orthonormal M: (d, k).

    The gradient loses its part in M first, G ← G − G·M·Mᵀ, which is all that SGD needs. Adam
    rescales each element and so steps back into M. The weights are therefore put right after
    each step, W ← W − (W·M − W₀·M)·Mᵀ. Measuring from W₀ keeps rounding errors from adding up,
    and W₀·M is far smaller than a copy of W₀. The d × d projector M·Mᵀ is never formed.
    An M that rests on another device is fetched for each use.
    """
    anchors = {w: w.detach().flatten(1) @ basis.to(w.device) for w, basis in bases.items()}

    def stepped() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for weight, basis in bases.items():
            if weight.grad is not None:
                yield weight, weight.grad, basis.to(weight.device)

    @torch.no_grad()
    def project_gradients(*call: Any) -> None:
        for _, gradient, basis in stepped():
            _subtract(gradient, gradient.flatten(1) @ basis, basis)

    @torch.no_grad()
    def correct_weights(*call: Any) -> None:
        for weight, _, basis in stepped():
            _subtract(weight, weight.flatten(1) @ basis - anchors[weight], basis)

    optimizer.register_step_pre_hook(project_gradients)
    optimizer.register_step_post_hook(correct_weights)


def placed(bases: Mapping[str, Tensor], model: Denoiser, steps: Steps) -> dict[str, Tensor]:
    """Each layer's M, on the device as far as these steps leave room for it."""
    runtime, distinct = model.runtime, list(dict.fromkeys(bases.values()))
    anchors = sum(
        4 * len(model.unet.get_submodule(k).weight) * m.shape[1] for k, m in bases.items()
    )
    fetched = max((basis.nbytes for basis in distinct), default=0)
    needed = steps.memory(model.footprint, runtime)[0].likely + anchors + fetched
    spare, moved = runtime.spare(runtime.free_bytes(), needed), {}
    for basis in distinct:
        if basis.nbytes <= spare:
            moved[basis], spare = basis.to(runtime.device), spare - basis.nbytes
    return {name: moved.get(basis, basis) for name, basis in bases.items()}
