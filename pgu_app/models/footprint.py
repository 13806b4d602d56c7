"""What a model's passes cost, found by running its real networks on tensors with no values."""

import json
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import astuple, dataclass
from functools import cached_property, lru_cache
from threading import RLock
from typing import Any

import torch
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn
from torch._subclasses import FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry, sdpa_flop_count

from pgu_app.config.layer_sets import ALL_LAYERS, Layers
from pgu_app.errors import Refusal
from pgu_app.models.architecture import Architecture
from pgu_app.models.layers import layers_of

_TRACING = RLock()
"""The page asks for estimates while a job does, and fake tensors serve one thread at a time."""
TRACED = 61
"""The batch of a trace. It is prime, so a tensor whose size it divides grows with the batch."""


@dataclass(frozen=True)
class Pass:
    flop: float
    """Of matrix products and convolutions, for each sample."""
    written: float
    """Bytes, for each sample."""
    operations: int
    fixed: int
    each: int

    def peak(self, batch: int) -> int:
        """Bytes beside the weights and their gradients."""
        return self.fixed + batch * self.each


class _Counter(TorchDispatchMode):
    """Its lists hold bytes that do not grow with the batch, then those that do."""

    def __init__(self, existing: list[Tensor]) -> None:
        super().__init__()
        self.flop = self.written = self.operations = 0
        self._live, self.peaks = [0, 0], [0, 0]
        self._seen = weakref.WeakSet(tensor.untyped_storage() for tensor in existing)

    def _count(self, size: int) -> None:
        grows = size % TRACED == 0
        self._live[grows] += size
        self.peaks[grows] = max(self.peaks[grows], self._live[grows])

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = op(*args, **kwargs or {})
        if op.overloadpacket in flop_registry:
            self.flop += flop_registry[op.overloadpacket](*args, **kwargs or {}, out_val=made)
        elif op is torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default:
            self.flop += sdpa_flop_count(*(each.shape for each in args[:3]))
        for storage in (t.untyped_storage() for t in tree_leaves(made) if isinstance(t, Tensor)):
            if storage not in self._seen:
                self._seen.add(storage)
                self._count(size := storage.nbytes())
                weakref.finalize(storage, self._count, -size)
                self.written += 0 if size % TRACED else size
                self.operations += 1
        return made


class Footprint:
    """Each pass is traced when it is first asked for. `footprint_of` shares them."""

    def __init__(
        self, architecture: Architecture, size: int | None, compute: torch.dtype, flash: bool
    ) -> None:
        """Without `flash`, training keeps each attention's n × n matrix."""
        self._compute, self._flash, self._mode = compute, flash, FakeTensorMode()
        with self._mode:
            self._networks = architecture.networks()
        self.unet: Any = self._networks["unet"]
        self._vae: Any = self._networks.get("vae")
        factor = 2 ** (len(self._vae.config.block_out_channels) - 1) if self._vae else 1
        if not isinstance(self.unet.config.sample_size, int):
            raise Refusal("The model must draw square pictures.")
        self.size = (self._vae and size) or self.unet.config.sample_size * factor
        if self.size % factor:
            raise Refusal(f"sampler.size is {size}, but this model needs a multiple of {factor}.")
        self.latent_shape = self.unet.config.in_channels, self.size // factor, self.size // factor
        # The VAE works at full resolution, where large batches only cost memory and cache misses.
        self.vae_batch = max(1, 2**16 // self.size**2)
        self.has_vae = bool(self._vae)
        self._weights = [p for network in self._networks.values() for p in network.parameters()]
        self.bytes = sum(p.nbytes for p in self._weights)
        self.unet_bytes = sum(p.nbytes for p in self.unet.parameters())
        self.largest_bytes = max(p.nbytes for p in self.unet.parameters())
        self._layer_bytes = {
            k: m.weight.nbytes for k, m in layers_of(self.unet, ALL_LAYERS).items()
        }
        for p in self.unet.parameters():
            p.register_post_accumulate_grad_hook(lambda p: setattr(p, "grad", None))
        for module in (each for network in self._networks.values() for each in network.modules()):
            # The trace has the CPU's autocast. CUDA's computes these in fp32.
            if isinstance(module, nn.GroupNorm | nn.LayerNorm | Upsample2D):
                module.register_forward_pre_hook(lambda _, given: (given[0].float(), *given[1:]))

    def layer_bytes(self, layers: Layers) -> int:
        """Of their weights. Adapters are not counted."""
        return sum(size for name, size in self._layer_bytes.items() if name in layers)

    @contextmanager
    def tracing(self) -> Iterator[None]:
        mixed = self._compute != torch.float32
        half = torch.bfloat16 if mixed else None
        with _TRACING, self._mode, torch.autocast("cpu", half, mixed, cache_enabled=False):
            yield

    def predict(self, batch: int) -> Tensor:
        """Call it while `tracing`."""
        given = [torch.zeros(batch, *self.latent_shape), torch.zeros(batch)]
        if reader := self._networks.get("text_encoder"):
            text: Any = reader.config
            given.append(torch.zeros(batch, text.max_position_embeddings, text.hidden_size))
        return self.unet(*given).sample.float()

    def _trace(self, work: Callable[[], object], trains: bool = False) -> Pass:
        plain = sdpa_kernel(SDPBackend.MATH) if trains and not self._flash else nullcontext()
        with (
            self.tracing(),
            torch.set_grad_enabled(trains),
            plain,
            _Counter(self._weights) as tally,
        ):
            work()
        fixed, growing = tally.peaks
        flop, written = tally.flop / TRACED, tally.written / TRACED
        return Pass(flop, written, tally.operations, fixed, growing // TRACED)

    def _training(self, set_checkpointing: Callable[[], object]) -> Pass:
        with _TRACING:
            set_checkpointing()
            return self._trace(lambda: self.predict(TRACED).sum().backward(), trains=True)

    @cached_property
    def forward(self) -> Pass:
        return self._trace(lambda: self.predict(TRACED))

    @cached_property
    def keeping(self) -> Pass:
        """A training pass that keeps its activations."""
        return self._training(self.unet.disable_gradient_checkpointing)

    @cached_property
    def recomputing(self) -> Pass:
        return self._training(self.unet.enable_gradient_checkpointing)

    @cached_property
    def decoding(self) -> Pass:
        return self._trace(lambda: self._vae.decode(torch.zeros(TRACED, *self.latent_shape)))


@lru_cache(maxsize=16)
def _shared(configs: str, size: int | None, compute: torch.dtype, flash: bool) -> Footprint:
    return Footprint(Architecture(*json.loads(configs)), size, compute, flash)


def footprint_of(
    architecture: Architecture, size: int | None, compute: torch.dtype, flash: bool
) -> Footprint:
    return _shared(json.dumps(astuple(architecture)), size, compute, flash)
