"""What is kept of Phase 1: enough to give k and the overlap for any γ with no model pass."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

GAMMAS = tuple(step / 100 for step in range(1, 96))
"""The stops of the γ slider."""


def directions(eigenvalues: NDArray[np.floating], gamma: float) -> int:
    """The least k with λ₁ + … + λ_k ≥ γ·Σλ, for eigenvalues in falling order."""
    energy = np.cumsum(eigenvalues, dtype=np.float64)
    return int(np.searchsorted(energy, gamma * energy[-1])) + 1 if energy[-1] > 0 else 0


@dataclass(frozen=True)
class LayerSpectrum:
    eigenvalues: NDArray[np.floating]
    width: int

    def share(self, gamma: float) -> float:
        """k / d."""
        return directions(self.eigenvalues, gamma) / self.width


Spectrum = Mapping[str, LayerSpectrum]


@dataclass(frozen=True)
class Comparison:
    """Two retain sets' spectra, and for each layer the overlap of their subspaces at `GAMMAS`."""

    first: Spectrum
    second: Spectrum
    overlaps: Mapping[str, NDArray[np.floating]]

    def overlap(self, gamma: float) -> dict[str, float]:
        stop = int(np.abs(np.array(GAMMAS) - gamma).argmin())
        return {name: float(values[stop]) for name, values in self.overlaps.items()}
