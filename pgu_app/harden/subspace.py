"""Phase 1: the Core Gradient Space (CGS) of each layer, from its uncentred input covariance."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pgu_app.events import Monitor
from pgu_app.harden import eigen
from pgu_app.harden.activations import Passes, gather
from pgu_app.harden.moments import Moments
from pgu_app.harden.spectrum import GAMMAS, Comparison, LayerSpectrum, Spectrum, directions
from pgu_app.models.layers import Layer
from pgu_app.models.runtime import BUDGET


@dataclass(frozen=True)
class _Decomposition:
    layers: list[str]
    spectrum: LayerSpectrum
    basis: Tensor
    """On the CPU, since the next decomposition needs all of a 16 GB card."""


def core_gradient_space(
    layers: Mapping[str, Layer],
    passes: Passes,
    gamma: float,
    monitor: Monitor,
    budget: int = BUDGET,
) -> dict[str, Tensor]:
    """M: (d, k) for each layer, orthonormal and on the CPU. Layers with one input share it."""

    def solve(moments: Moments) -> dict[str, Tensor]:
        return dict.fromkeys(moments.input.layers, eigen.leading(moments, gamma).cpu())

    found = map(solve, gather(layers, passes, budget, monitor))
    return {name: basis for shared in found for name, basis in shared.items()}


def _decompose(
    layers: Mapping[str, Layer], passes: Passes, gamma: float, budget: int, monitor: Monitor
) -> Iterator[_Decomposition]:
    def solve(moments: Moments) -> _Decomposition:
        eigenvalues, basis = eigen.exact(moments, gamma)
        entry = moments.input
        return _Decomposition(entry.layers, LayerSpectrum(eigenvalues, entry.width), basis.cpu())

    return map(solve, gather(layers, passes, budget, monitor))


def spectrum(
    layers: Mapping[str, Layer], passes: Passes, monitor: Monitor, budget: int = BUDGET
) -> Spectrum:
    found = _decompose(layers, passes, GAMMAS[0], budget, monitor)
    return {name: each.spectrum for each in found for name in each.layers}


def compare(
    layers: Mapping[str, Layer],
    first: Passes,
    second: Passes,
    monitor: Monitor,
    budget: int = BUDGET,
) -> Comparison:
    """Both spectra and their overlap. The vectors, which take gigabytes, are not kept."""
    ours, theirs, overlaps = {}, {}, {}
    for a, b in zip(
        _decompose(layers, first, GAMMAS[-1], budget, monitor),
        _decompose(layers, second, GAMMAS[-1], budget, monitor.muted()),
        strict=True,
    ):
        overlap = _overlap(a, b, layers[a.layers[0]].weight.device)
        for name in a.layers:
            ours[name], theirs[name], overlaps[name] = a.spectrum, b.spectrum, overlap
    return Comparison(ours, theirs, overlaps)


def _overlap(a: _Decomposition, b: _Decomposition, device: torch.device) -> NDArray[np.floating]:
    """‖M_aᵀM_b‖² / min(k_a, k_b) at each γ: 1 if one subspace holds the other, 0 if orthogonal."""
    sums = (a.basis.to(device).T @ b.basis.to(device)).square().cumsum(0).cumsum(1)
    table = np.pad(sums.cpu().numpy(), ((1, 0), (1, 0)))
    k_a, k_b = ([directions(d.spectrum.eigenvalues, gamma) for gamma in GAMMAS] for d in (a, b))
    return table[k_a, k_b] / np.maximum(np.minimum(k_a, k_b), 1)
