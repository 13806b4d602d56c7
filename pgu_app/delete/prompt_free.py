"""Prompt-free instance unlearning (Lee et al., 2026), reconstructed: it has no code.

The noised target is denoised towards a surrogate, with weight h = κt, and ℓ(x) has weight 1 − h.
Where the two gradients conflict, the surrogate's loses its part along the retain gradient.
"""

from functools import partial

from torch import Tensor

from pgu_app.delete.request import DeletionRequest, StepLosses
from pgu_app.delete.retrack import nearest, towards


def step(request: DeletionRequest) -> StepLosses:
    surrogate = request.surrogate() if request.surrogate else nearest(request)[:1]
    surrogate, kappa = (
        surrogate.to(request.model.runtime.device),
        request.settings.baselines.prompt_free_kappa,
    )

    def losses() -> tuple[Tensor, Tensor]:
        rows = request.draw()
        h = kappa * rows.t
        return ((1 - h) * request.loss(rows.x, rows)).mean(), (
            h * towards(request, rows, surrogate)
        ).mean()

    def weights(retain: float, dot: float, _: float) -> tuple[float, float]:
        return 1 - dot / retain if dot < 0 else 1, 1

    return partial(request.combined, losses, weights)
