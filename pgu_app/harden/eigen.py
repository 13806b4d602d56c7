"""The leading eigenvectors M: (d, k) of a covariance, the fewest that hold γ of its trace."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pgu_app.errors import Refusal
from pgu_app.harden.moments import Moments
from pgu_app.harden.spectrum import directions
from pgu_app.models.runtime import generator

EXACT = 2048
"""Up to this rank a full decomposition takes about a second, and is always used."""
SETTLED, GROWTH = 0.03, 1.15
"""The search ends once growing its space by this factor lowers k by at most this share."""


def _solver(matrix: Tensor) -> Tensor:
    """Of the GPUs, only CUDA's solvers are trusted with matrices of this size."""
    return matrix if matrix.is_cuda else matrix.cpu()


def _require_finite(moments: Moments) -> float:
    if not math.isfinite(trace := moments.trace()):
        raise Refusal(
            f"The inputs of {moments.input.layers[0]} are not finite. Check the model's weights."
        )
    return trace


def exact(moments: Moments, gamma: float) -> tuple[NDArray[np.floating], Tensor]:
    """Every eigenvalue, falling, and M.

    RRᵀ has the non-zero eigenvalues of RᵀR, and Rᵀ maps its eigenvectors onto theirs.
    """
    _require_finite(moments)
    wide = moments.input.raw and moments.input.rows < moments.input.width
    held = _solver(moments.rows() if wide else moments.covariance())
    values, vectors = torch.linalg.eigh(held @ held.T if wide else held)
    eigenvalues = values.flip(0).clamp(min=0).cpu().numpy()
    basis = vectors[:, len(values) - directions(eigenvalues, gamma) :].flip(1)
    return eigenvalues, torch.linalg.qr(held.T @ basis).Q if wide else basis


def leading(moments: Moments, gamma: float, exact_up_to: int = EXACT) -> Tensor:
    """M by block Lanczos, which finds the top of the spectrum and takes the total from the trace.

    With Q an orthonormal basis of the Krylov space, the eigenvalues of T = QᵀCQ are the energies
    that their vectors really hold. So M keeps γ exactly as the full decomposition's does, and only
    k can be a little larger. A spectrum too flat to settle in half the rank is decomposed in full.
    """
    rank, width, device = moments.input.rank, moments.input.width, moments.device
    if rank <= exact_up_to:
        return exact(moments, gamma)[1]
    wanted, size = gamma * _require_finite(moments), max(rank // 1280 * 16, 4)
    block = moments.sample(size, generator("lanczos"))
    q, t = block.new_zeros(width, 0), block.new_zeros(0, 0)
    checked, last = 0, math.inf
    while wanted and len(t) + size <= rank // 2:
        # The second round mends a block that the first left with nothing but rounding error.
        block = torch.linalg.qr(_solver(block)).Q.to(device)
        block = torch.linalg.qr(_solver(block - q @ (q.T @ block))).Q.to(device)
        q, block = torch.cat([q, block], dim=1), moments.times(block)
        t = torch.nn.functional.pad(t, (0, size, 0, size))
        t[:, -size:] = q.T @ block
        block = block - q @ t[:, -size:]
        if t.diagonal().sum() >= wanted and len(t) >= GROWTH * checked:
            values, vectors = torch.linalg.eigh(_solver(t), UPLO="U")
            k = int((values.flip(0).cumsum(0) < wanted).sum()) + 1
            if last - k <= SETTLED * k:
                return q @ vectors[:, -k:].flip(1).to(device)
            checked, last = len(t), k
    return exact(moments, gamma)[1]
