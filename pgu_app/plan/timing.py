"""How fast a device is: timed on a loaded model, or predicted from its traced passes."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch

from pgu_app.hardware import Card
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.footprint import Footprint, Pass
from pgu_app.models.runtime import Runtime

OF_PEAK_FLOP, OF_PEAK_BANDWIDTH = 0.4, 0.7
"""Assumed: what a U-Net's kernels reach of the maker's figures."""
LAUNCH = 15e-6
"""Seconds that Python and PyTorch spend on an operation, however small it is."""


def _time(runtime: Runtime, work: Callable[[], object]) -> float:
    """The best of a few tries: a first call pays for set-up, and a browser may be drawing."""
    times: list[float] = []
    while (len(times) < 2 and sum(times) < 2) or (len(times) < 12 and sum(times) < 0.25):
        start = time.perf_counter()
        work()
        runtime.backend.wait()
        times.append(time.perf_counter() - start)
    return min(times)


@dataclass(frozen=True)
class Rates:
    """Seconds for one FLOP of a U-Net, one FLOP in fp32, and one byte read and written."""

    mixed: float
    flop: float
    byte: float

    @classmethod
    def of(cls, card: Card, compute: torch.dtype) -> Self:
        peak = card.flop if compute == torch.float32 else card.half_flop
        return cls(
            1 / (OF_PEAK_FLOP * peak),
            1 / (OF_PEAK_FLOP * card.flop),
            2 / (OF_PEAK_BANDWIDTH * card.bandwidth),
        )

    @classmethod
    def timed(cls, runtime: Runtime) -> Self:
        side = 512 if runtime.backend.kind == "cpu" else 2048
        square = torch.ones(side, side, device=runtime.device)
        flops = {
            dtype: _time(runtime, partial(torch.mm, *[square.to(dtype)] * 2)) / (2 * side**3)
            for dtype in {runtime.compute, torch.float32}
        }
        block = torch.ones(16 * side, side // 2, device=runtime.device)
        byte = _time(runtime, partial(torch.mul, block, 2)) / block.nbytes
        return cls(flops[runtime.compute], flops[torch.float32], byte)


@dataclass(frozen=True)
class Timing:
    rates: Rates
    first: float
    """Seconds for a U-Net pass on one sample."""
    further: float
    """For each other sample of its batch."""
    decoding: float = 0

    def forward(self, batch: int) -> float:
        return self.first + self.further * (batch - 1)

    @classmethod
    def predicted(cls, footprint: Footprint, rates: Rates) -> Self:
        def each(traced: Pass) -> float:
            return traced.flop * rates.mixed + traced.written * rates.byte

        sample, launches = each(footprint.forward), LAUNCH * footprint.forward.operations
        decoding = each(footprint.decoding) if footprint.has_vae else 0
        return cls(rates, sample + launches, sample, decoding)

    @classmethod
    def timed(cls, model: Denoiser, batch: int) -> Self:
        def predict(count: int) -> None:
            z = torch.zeros(count, *model.latent_shape)
            model.predict(z, torch.tensor(500), [""] * count)

        runtime, decoding = model.runtime, 0.0
        first = further = _time(runtime, partial(predict, 1))
        # A device that takes long over one sample has no overhead for a batch to share.
        if first < 0.5 and batch > 1:
            further = max(_time(runtime, partial(predict, batch)) - first, 0) / (batch - 1)
        if isinstance(model, Diffusion):
            latents = torch.zeros(min(model.vae_batch, 8), *model.latent_shape)
            decoding = _time(runtime, partial(model.decode, latents)) / len(latents)
        return cls(Rates.timed(runtime), first, further, decoding)
