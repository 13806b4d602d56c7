"""Forward-KL constrained unlearning (Khalafi et al., 2026), reconstructed: it has no code.

The primal step descends ℓ(x) − ν·ℓ(a). The dual step is ν ← max(0, ν + ρ·(b − ℓ(a) / D)), where
the bound b is a multiple of the target's first ℓ(a) / D.
"""

from collections.abc import Iterator
from statistics import fmean

import torch
from torch import Tensor

from pgu_app.delete.request import DeletionRequest

PROBES = 8
"""Batches that measure the first loss."""


class PrimalDual:
    def __init__(self, request: DeletionRequest) -> None:
        self._request, self.multiplier = request, 0.0
        with torch.no_grad():
            drawn = (request.draw() for _ in range(PROBES))
            first = fmean(request.loss(rows.a, rows).mean().item() for rows in drawn)
        self.bound = request.settings.baselines.kl_bound * first / request.forget[0].numel()

    def __call__(self) -> Iterator[Tensor]:
        request, seen = self._request, []

        def loss() -> Tensor:
            forget = request.loss((rows := request.draw()).a, rows).mean()
            seen.append(forget.item() / rows.a[0].numel())
            return request.loss(rows.x, rows).mean() - self.multiplier * forget

        yield from request.accumulated(loss)
        change = request.settings.baselines.kl_rate * (self.bound - fmean(seen))
        self.multiplier = max(0, self.multiplier + change)
