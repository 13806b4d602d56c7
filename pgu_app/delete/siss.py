"""SISS (Alberti et al., 2025): one pass on a mixture gives both the retain and the forget loss.

G = Gx − c·Ga / ‖Ga‖
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from pgu_app.delete.request import DeletionRequest, Rows, StepLosses, squared

Neighbour = Callable[[DeletionRequest, Rows], Tensor]


def importance(to_x: Tensor, to_a: Tensor, mix: float) -> tuple[Tensor, Tensor]:
    """w_x and w_a from the two regression targets, in a form that cannot overflow."""
    p = torch.sigmoid((squared(to_x) - squared(to_a)) / 2 + math.log(mix / (1 - mix)))
    return (1 - p) / (1 - mix), p / mix


def losses(request: DeletionRequest, neighbour: Neighbour | None = None) -> tuple[Tensor, Tensor]:
    """L_x and L_a. A `neighbour` of the target takes its place throughout."""
    rows, mix = request.draw(), request.settings.siss.mix
    picked = (torch.rand(len(rows.t), generator=request.rng) < mix).to(rows.t.device)
    a = neighbour(request, rows) if neighbour else rows.a
    m = request.noised(torch.where(picked.view(-1, 1, 1, 1), a, rows.x), rows)
    to_x, to_a = (request.noise_from(y, m, rows.t) for y in (rows.x, a))
    (w_x, w_a), f = importance(to_x, to_a, mix), request.predict(m, rows.t)
    return (w_x * squared(f - to_x)).mean(), (w_a * squared(f - to_a)).mean()


def step(request: DeletionRequest, neighbour: Neighbour | None = None) -> StepLosses:
    siss = request.settings.siss

    def weights(retain: float, _: float, forget: float) -> tuple[float, float]:
        c = siss.c * (math.sqrt(retain) if siss.relative else 1)
        return 1, -c / math.sqrt(forget) if forget else 0

    return partial(request.combined, partial(losses, request, neighbour), weights)
