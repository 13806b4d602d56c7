"""LASTING (arXiv 2609.25166): SISS on the target's neighbour that the model recovers best.

The formulas are rebuilt from the prose of the paper's appendix.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from pgu_app.delete.request import Request, Rows
from pgu_app.models.runtime import generator

BANK, BANK_SEED = (50, 100, 150, 200, 250) * 2, 20260713
SHARP_STEPS, SHARP_RADIUS = 8, 8 / 255


def _within(request: Request, y: Tensor, a: Tensor, radius: float) -> Tensor:
    near = a + (y - a).clamp(-radius, radius)
    return near.clamp(-1, 1) if request.prompt is None else near


def descend(
    request: Request,
    loss: Callable[[Tensor], Tensor],
    y: Tensor,
    a: Tensor,
    size: float,
    radius: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """One signed step from y that stays within `radius` of a, with the loss and its slope at y."""
    with torch.enable_grad():
        values = loss(y := y.detach().requires_grad_())
        (slope,) = torch.autograd.grad(values.sum(), y)
    return _within(request, y.detach() - size * slope.sign(), a, radius), values.detach(), slope


def low_loss(request: Request, rows: Rows, direction: int = 1) -> Tensor:
    """J steps of r / J on ℓ, at each row's own t and ε. r is ε on a scale of −1 to 1."""
    lasting, y = request.settings.lasting, rows.a
    radius = 2 * lasting.epsilon
    for _ in range(lasting.steps):
        size = direction * radius / lasting.steps
        y, *_ = descend(request, lambda y: request.loss(y, rows), y, rows.a, size, radius)
    return y


def high_loss(request: Request, rows: Rows) -> Tensor:
    return low_loss(request, rows, -1)


def random(request: Request, rows: Rows) -> Tensor:
    """The low-loss neighbour's change, with random signs, so that the two have equal norms."""
    signs = 2 * torch.randint(2, rows.a.shape, generator=request.rng).to(rows.a.device) - 1
    moved = rows.a + signs * (low_loss(request, rows) - rows.a)
    return _within(request, moved, rows.a, 2 * request.settings.lasting.epsilon)


def focused(request: Request, rows: Rows) -> Tensor:
    """Two steps in place of J: one for every row, and one more where recovery is sharpest.

    The first step's slope says what share of its loss each row can lose within the radius.
    """
    radius = 2 * request.settings.lasting.epsilon
    y, values, slope = descend(
        request, lambda y: request.loss(y, rows), rows.a, rows.a, radius, radius
    )
    sharp = (slope.abs().flatten(1).sum(1) / values).topk(max(len(y) // 4, 1)).indices
    few = rows[sharp]
    y[sharp], *_ = descend(
        request, lambda y: request.loss(y, few), y[sharp], few.a, radius / 2, radius
    )
    return y


def sharpness(request: Request, index: int) -> float:
    """R = (B(a) − min B(a + δ)) / B(a), where B is the mean loss over a fixed bank of (t, ε)."""
    a = y = request.forget[:1].to(request.model.runtime.device)
    noise = torch.randn(len(BANK), *a.shape[1:], generator=generator(BANK_SEED + index))
    bank = Rows(a, a, torch.tensor(BANK, device=a.device), noise.to(a.device))
    seen, size = [], SHARP_RADIUS / SHARP_STEPS
    for _ in range(SHARP_STEPS + 1):
        y, value, _ = descend(
            request, lambda y: request.loss(y, bank).mean(), y, a, size, SHARP_RADIUS
        )
        seen.append(value.item())
    return 1 - min(seen) / seen[0]
