"""Phase 1: the Core Gradient Space (CGS) of each layer, from its uncentred input covariance."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.harden.activations import BUDGET, Input, Passes, find_inputs, gather, group_inputs
from pgu_app.harden.spectrum import GAMMAS, Comparison, LayerSpectrum, Spectrum, directions
from pgu_app.models.layers import Layer


@dataclass(frozen=True)
class Decomposition:
    input: Input
    spectrum: LayerSpectrum
    basis: Tensor
    """M: (d, k), orthonormal, strongest direction first."""


def decompose(
    layers: Mapping[str, Layer],
    passes: Passes,
    gamma: float,
    monitor: Monitor,
    budget: int = BUDGET,
) -> Iterator[Decomposition]:
    """Each distinct input's eigenvalues, and its leading eigenvectors up to γ, one at a time."""
    inputs = find_inputs(layers, passes)
    group_of = {entry.layers[0]: group for group in group_inputs(inputs, budget) for entry in group}
    held: dict[str, Tensor] = {}
    for entry in monitor.track("Finding the retain subspace", inputs):
        name = entry.layers[0]
        if name not in held:
            held = gather(layers, group_of[name], passes, monitor)
        yield _solve(entry, held.pop(name), gamma)


def _solve(entry: Input, held: Tensor, gamma: float) -> Decomposition:
    """RRᵀ has the non-zero eigenvalues of RᵀR, and Rᵀ maps its eigenvectors onto theirs."""
    if held.device.type == "mps":  # It has no eigensolver.
        held = held.cpu()
    square = held @ held.T if entry.wide else held
    if not square.isfinite().all():
        raise Refusal(f"The inputs of {entry.layers[0]} are not finite. Check the model's weights.")
    values, vectors = torch.linalg.eigh(square)
    eigenvalues = values.flip(0).clamp(min=0).cpu().numpy()
    basis = vectors[:, len(values) - directions(eigenvalues, gamma) :].flip(1)
    if entry.wide:
        basis = torch.linalg.qr(held.T @ basis).Q
    return Decomposition(entry, LayerSpectrum(eigenvalues, entry.width), basis)


def core_gradient_space(
    layers: Mapping[str, Layer],
    passes: Passes,
    gamma: float,
    monitor: Monitor,
    budget: int = BUDGET,
) -> dict[str, Tensor]:
    """M for each layer, on the layer's device. Layers that share an input share the tensor."""
    bases: dict[str, Tensor] = {}
    for found in decompose(layers, passes, gamma, monitor, budget):
        device = layers[found.input.layers[0]].weight.device
        bases |= dict.fromkeys(found.input.layers, found.basis.to(device))
    return bases


def spectrum(layers: Mapping[str, Layer], passes: Passes, monitor: Monitor) -> Spectrum:
    found = decompose(layers, passes, GAMMAS[0], monitor)
    return {name: each.spectrum for each in found for name in each.input.layers}


def compare(
    layers: Mapping[str, Layer], first: Passes, second: Passes, monitor: Monitor
) -> Comparison:
    """Both spectra and their overlap. The vectors, which take gigabytes, are not kept."""
    ours, theirs, overlaps = {}, {}, {}
    for a, b in zip(
        decompose(layers, first, GAMMAS[-1], monitor),
        decompose(layers, second, GAMMAS[-1], monitor.muted()),
        strict=True,
    ):
        overlap = _overlap(a, b)
        for name in a.input.layers:
            ours[name], theirs[name], overlaps[name] = a.spectrum, b.spectrum, overlap
    return Comparison(ours, theirs, overlaps)


def _overlap(a: Decomposition, b: Decomposition) -> NDArray[np.floating]:
    """‖M_aᵀM_b‖² / min(k_a, k_b) at each γ: 1 if one subspace holds the other, 0 if orthogonal."""
    sums = (a.basis.T @ b.basis).square().cumsum(0).cumsum(1)
    table = np.pad(sums.cpu().numpy(), ((1, 0), (1, 0)))
    k_a, k_b = ([directions(d.spectrum.eigenvalues, gamma) for gamma in GAMMAS] for d in (a, b))
    return table[k_a, k_b] / np.maximum(np.minimum(k_a, k_b), 1)
