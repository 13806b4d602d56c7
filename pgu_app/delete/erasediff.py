"""EraseDiff (Wu et al., 2025), as SISS runs it: the target is trained towards uniform noise.

G = Gx + max(0, η − ⟨Gx, Ga⟩ / ‖Ga‖²)·Ga
"""

from functools import partial

import torch
from torch import Tensor

from pgu_app.delete.request import DeletionRequest, StepLosses, squared


def losses(request: DeletionRequest) -> tuple[Tensor, Tensor]:
    rows = request.draw()
    uniform = torch.rand(rows.a.shape, generator=request.rng).to(rows.a.device)
    forget = squared(request.predict(request.noised(rows.a, rows), rows.t) - uniform)
    return request.loss(rows.x, rows).mean(), forget.mean()


def step(request: DeletionRequest) -> StepLosses:
    def weights(_: float, dot: float, forget: float) -> tuple[float, float]:
        return 1, max(0, request.settings.baselines.erasediff_eta - dot / forget) if forget else 0

    return partial(request.combined, partial(losses, request), weights)
