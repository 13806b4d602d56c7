"""`python -m benchmarks.memory` counts SD v1.4's GPU memory at 512 px, with no GPU.

The real passes run on tensors that have sizes and no values, in fp16, while their storages are
added up. What the allocator and the CUDA context take comes on top.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from diffusers import UNet2DConditionModel
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pgu_app.erasers import Eraser
from pgu_app.harden.activations import find_inputs
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import Runtime

OTHER_NETWORKS = 4 * (123_060_480 + 83_653_863)
"""The text encoder and the VAE."""
JUDGES = 4 * (86_567_656 + 151_277_313)
CARD = 24e9
SHARES = {0.7: 0.06, 0.9: 0.21}
"""k / d of a trained model, by γ."""


class Tally(TorchDispatchMode):
    def __init__(self, existing: list[Tensor]) -> None:
        super().__init__()
        self.live = self.peak = 0
        self._seen = weakref.WeakSet(tensor.untyped_storage() for tensor in existing)

    def _free(self, size: int) -> None:
        self.live -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = func(*args, **kwargs or {})
        for storage in (t.untyped_storage() for t in tree_leaves(made) if isinstance(t, Tensor)):
            if storage not in self._seen:
                self._seen.add(storage)
                self.live += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self.live)
        return made


def count() -> dict[str, tuple[float, float]]:
    """Each job's peak bytes in the full mode on a 24 GB card, and in the low-memory mode."""
    runtime = Runtime(torch.device("cpu"), torch.float16, low=True)
    with FakeTensorMode():
        unet = UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
        unet.enable_gradient_checkpointing()

        def predict(batch: int) -> Tensor:
            with runtime.autocast():
                z, text = torch.zeros(batch, 4, 64, 64), torch.zeros(batch, 77, 768)
                return unet(z, torch.zeros(batch), text).sample

        def peak(work: Callable[[], object]) -> int:
            with Tally(list(unet.parameters())) as tally:
                work()
            unet.zero_grad()
            return tally.peak

        def step(batch: int) -> int:
            return peak(lambda: predict(batch).float().square().mean().backward())

        sampling, wide = peak(torch.no_grad()(partial(predict, 8))), step(10)
        inputs = find_inputs(layers_of(unet, "other"), [(100, partial(predict, 100))])
        single = step(1)
        for p in unet.parameters():
            p.register_post_accumulate_grad_hook(lambda p: setattr(p, "grad", None))
        early = step(1)

    def cgs(eraser: Eraser, gamma: float) -> tuple[float, float, float]:
        """All the bases, the largest one, and W₀·M."""
        layers = layers_of(unet, eraser)
        sizes = [4 * SHARES[gamma] * e.width**2 for e in inputs if layers.keys() & e.layers]
        return sum(sizes), max(sizes), SHARES[gamma] * sum(m.weight.nbytes for m in layers.values())

    size, largest = (f(p.nbytes for p in unet.parameters()) for f in (sum, max))
    low, full = size + OTHER_NETWORKS, size + OTHER_NETWORKS + JUDGES
    held = max(runtime.budget, *(each.bytes for each in inputs))
    rows = {}
    for gamma in SHARES:
        bases, basis, anchors = cgs("esd-u", gamma)
        # Lanczos holds about 2.5 k vectors, twice while it grows, and decomposes their T.
        search = 5 * basis + 4 * basis * 2.5**2 * SHARES[gamma]
        first = held + max(sampling, search)
        rows[f"PGU at γ {gamma}"] = (
            full + (bases if 10 * bases < CARD else basis) + anchors + 2 * size + single,
            low + max(first, anchors + early + 2 * largest + basis),
        )
    bases, basis, anchors = cgs("other", 0.7)
    rows["Redirect"] = full + bases + anchors + 2 * size + wide, low + anchors + wide + basis
    rows["The attack"] = full + 2 * size + wide, low + wide + 2 * largest
    rows["Meta-Unlearning"] = rows["The attack"]
    return rows


if __name__ == "__main__":
    for job, peaks in count().items():
        print(f"| {job} | {' | '.join(f'{peak / 1e9:.1f}' for peak in peaks)} |")
