"""ReTrack (Shi et al., 2026): a noised target is denoised towards its nearest retained images."""

from functools import partial

import torch
from torch import Tensor

from pgu_app.delete.request import DeletionRequest, Rows, StepLosses, squared


def nearest(request: DeletionRequest) -> Tensor:
    """(k, c, h, w): the retained images nearest the targets' mean, by Euclidean distance."""
    a, count = request.forget.mean(0).to(request.model.runtime.device), len(request.retained)
    distances = torch.cat(
        [squared(request.retained_images(slice(i, i + 256)) - a) for i in range(0, count, 256)]
    )
    k = min(request.settings.baselines.retrack_k, count)
    return request.retained_images(distances.topk(k, largest=False).indices.cpu())


def towards(request: DeletionRequest, rows: Rows, neighbours: Tensor) -> Tensor:
    """Σ_j p_j·‖ε_θ(z) − v_j‖², with v_j = (z − γn_j) / σ and p = softmax(−‖v_j‖² / 2)."""
    z = request.noised(rows.a, rows)
    targets = [request.noise_from(neighbour, z, rows.t) for neighbour in neighbours]
    p, f = torch.stack([-squared(v) / 2 for v in targets]).softmax(0), request.predict(z, rows.t)
    return (p * torch.stack([squared(f - v) for v in targets])).sum(0)


def step(request: DeletionRequest) -> StepLosses:
    neighbours, weight = nearest(request), request.settings.baselines.retrack_weight

    def loss() -> Tensor:
        away, rows = towards(request, request.draw(), neighbours), request.draw()
        return (weight * away + (1 - weight) * request.loss(rows.x, rows)).mean()

    return partial(request.accumulated, loss)
