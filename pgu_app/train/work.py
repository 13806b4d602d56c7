"""What a method asks of the device. Each method lists its own, beside the code that does it.

tests/test_plan.py counts what the methods really do, and holds these lists to it.
"""

from dataclasses import dataclass

from pgu_app.config.layer_sets import Layers
from pgu_app.config.method_settings import Sampler
from pgu_app.estimate import Memory
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime


@dataclass(frozen=True)
class Predictions:
    """Samples through the U-Net, with no gradient."""

    count: float
    batch: int


@dataclass(frozen=True)
class Decodings:
    """Images through the VAE. Encoding an image and its mirror costs about one."""

    count: int


@dataclass(frozen=True)
class Search:
    """Phase 1: finding the CGS of these layers."""

    layers: Layers
    samples: int
    batch: int
    whole: bool = False
    """Whether it finds two sets' whole spectra side by side, or one set's CGS."""


@dataclass(frozen=True)
class Steps:
    count: int
    batch: int
    layers: Layers | None
    """Those that are trained. With none, the trained weights are too few to count."""
    passes: float = 1
    """Of a batch, forward and backward, in each step."""
    graphs: int = 1
    """The passes whose activations are held at once."""
    gradients: int = 1
    early: bool = False
    """Whether the low-memory mode can step inside the backward pass, and so keep no gradients."""
    moments: int = 2
    resting: int = 0
    """More copies of the weights, which are on the device only if it is roomy."""
    gamma: float | None = None
    """Of the CGS that the steps are projected off."""

    def memory(self, footprint: Footprint, runtime: Runtime) -> tuple[Memory, Memory]:
        """On the device and in RAM, without the CGS."""
        size = footprint.layer_bytes(self.layers) if self.layers else 0
        gradients = 0 if runtime.low and self.early else self.gradients
        off = (self.moments if runtime.low else 0) + (0 if runtime.roomy else self.resting)
        held = (gradients + self.moments + self.resting - off) * size
        activations = self.graphs * runtime.training(footprint).peak(self.batch)
        if self.gradients > 1:
            # The first backward pass frees nothing, so its own tensors come on top.
            activations += footprint.recomputing.peak(self.batch)
        # A tensor that is being stepped has its gradient and both moments beside it.
        stepping = 3 * footprint.largest_bytes if size else 0
        return Memory(held, held + activations + stepping), Memory(off * size, off * size)


Work = Predictions | Decodings | Search | Steps


def denoising(images: int, sampler: Sampler) -> Predictions:
    return Predictions(2 * images * sampler.steps, 2 * min(sampler.batch, images))


def drawing(images: int, sampler: Sampler) -> list[Work]:
    return [denoising(images, sampler), Decodings(images)]
