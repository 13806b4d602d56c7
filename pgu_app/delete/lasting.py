"""LASTING (arXiv 2609.25166): SISS on the target's neighbour that the model recovers best.

The formulas are rebuilt from the prose of the paper's appendix.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from pgu_app.config.deletion_settings import Deletion
from pgu_app.delete import siss
from pgu_app.delete.request import DeletionRequest, Rows
from pgu_app.models.runtime import generator
from pgu_app.train.work import Steps

BANK, BANK_SEED = (50, 100, 150, 200, 250) * 2, 20260713
SHARP_STEPS, SHARP_RADIUS = 8, 8 / 255


def _within(request: DeletionRequest, y: Tensor, a: Tensor, radius: float) -> Tensor:
    near = a + (y - a).clamp(-radius, radius)
    return near.clamp(-1, 1) if request.prompt is None else near


@torch.enable_grad()
def _slope(loss: Callable[[Tensor], Tensor], y: Tensor) -> tuple[Tensor, Tensor]:
    values = loss(y := y.detach().requires_grad_())
    return values.detach(), torch.autograd.grad(values.sum(), y)[0]


def descend(
    request: DeletionRequest,
    loss: Callable[[Tensor], Tensor],
    y: Tensor,
    a: Tensor,
    size: float,
    radius: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """One signed step from y that stays within `radius` of a, with the loss and its slope at y."""
    values, slope = _slope(loss, y)
    return _within(request, y - size * slope.sign(), a, radius), values, slope


def low_loss(request: DeletionRequest, rows: Rows, direction: int = 1) -> Tensor:
    """J steps of r / J on ℓ, at each row's own t and ε. r is ε on a scale of −1 to 1."""
    lasting, y = request.settings.lasting, rows.a
    radius = 2 * lasting.epsilon
    for _ in range(lasting.steps):
        size = direction * radius / lasting.steps
        y, *_ = descend(request, lambda y: request.loss(y, rows), y, rows.a, size, radius)
    return y


def high_loss(request: DeletionRequest, rows: Rows) -> Tensor:
    return low_loss(request, rows, -1)


def random(request: DeletionRequest, rows: Rows) -> Tensor:
    """The low-loss neighbour's change, with random signs, so that the two have equal norms."""
    signs = 2 * torch.randint(2, rows.a.shape, generator=request.rng).to(rows.a.device) - 1
    moved = rows.a + signs * (low_loss(request, rows) - rows.a)
    return _within(request, moved, rows.a, 2 * request.settings.lasting.epsilon)


def focused(request: DeletionRequest, rows: Rows) -> Tensor:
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


step = partial(siss.step, neighbour=low_loss)
high_loss_step = partial(siss.step, neighbour=high_loss)
random_step = partial(siss.step, neighbour=random)
focused_step = partial(siss.step, neighbour=focused)


def search_passes(settings: Deletion) -> float:
    return settings.lasting.steps


def focused_passes(settings: Deletion) -> float:
    batch = settings.training.batch
    return 1 + max(batch // 4, 1) / batch


def sharpness_steps(settings: Deletion) -> Steps:
    batch = min(settings.training.batch, len(BANK))
    return Steps(SHARP_STEPS + 1, batch, None, len(BANK) / batch)


def sharpness(request: DeletionRequest, index: int) -> float:
    """R = (B(a) − min B(a + δ)) / B(a), where B is the mean loss over a fixed bank of (t, ε)."""
    a = y = request.forget[:1].to(request.model.runtime.device)
    noise = torch.randn(len(BANK), *a.shape[1:], generator=generator(BANK_SEED + index))
    t, noise = torch.tensor(BANK, device=a.device), noise.to(a.device)
    # The whole bank at once would take more memory than a training step.
    cuts = (each.split(request.settings.training.batch) for each in (t, noise))
    bank = [Rows(a, a, *part) for part in zip(*cuts, strict=True)]

    def loss(rows: Rows, y: Tensor) -> Tensor:
        return request.loss(y, rows).sum() / len(BANK)

    seen, size = [], SHARP_RADIUS / SHARP_STEPS
    for _ in range(SHARP_STEPS + 1):
        parts = [_slope(partial(loss, rows), y) for rows in bank]
        value, slope = (torch.stack(each).sum(0) for each in zip(*parts, strict=True))
        y = _within(request, y - size * slope.sign(), a, SHARP_RADIUS)
        seen.append(value.item())
    return 1 - min(seen) / seen[0]
