"""Phase 1's hooks: the inputs of each layer, gathered within a memory budget.

Algorithm 1 holds a d × d covariance for every layer at once, 28 GB on SD v1.4. Here layers that
read one tensor share one entry, an input with fewer rows than columns keeps the rows, and the
entries are filled a group at a time, with one set of forward passes for each group.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from pgu_app.events import Monitor
from pgu_app.models.layers import Layer

BUDGET = 3 * 2**30
"""Bytes of activations held at once. SD v1.4's widest covariance takes 2.1 GB."""

Passes = Sequence[tuple[int, Callable[[], object]]]
"""Forward passes, each with its number of samples. Each must give the same result every time."""


@dataclass
class Input:
    """One distinct input R: (rows, width), and the layers that read it."""

    layers: list[str]
    rows: int
    width: int

    @property
    def wide(self) -> bool:
        return self.rows < self.width

    @property
    def bytes(self) -> int:
        return 4 * self.width * min(self.rows, self.width)


def unfold(layer: Layer, x: Tensor) -> Tensor:
    """The vectors r that the flattened weight multiplies, one a row."""
    if isinstance(layer, nn.Conv2d):
        assert not isinstance(layer.padding, str)
        x = nn.functional.unfold(
            x, layer.kernel_size, layer.dilation, layer.padding, layer.stride
        ).mT
    return x.reshape(-1, x.shape[-1])


@contextmanager
def _hooked(layers: Mapping[str, Layer], hook: Callable[..., None]) -> Iterator[None]:
    with ExitStack() as stack, torch.no_grad():
        for name, layer in layers.items():
            stack.enter_context(layer.register_forward_hook(partial(hook, name)))
        yield


def find_inputs(layers: Mapping[str, Layer], passes: Passes) -> list[Input]:
    """Trace the first pass for the size of each input and for the layers that share one."""
    inputs: dict[object, Input] = {}
    alive = []  # A freed tensor's id could be given to another.
    traced, forward = passes[0]
    samples = sum(count for count, _ in passes)

    def trace(name: str, layer: Layer, args: tuple[Tensor], output: Tensor) -> None:
        alive.append(args[0])
        conv = isinstance(layer, nn.Conv2d)
        window = conv and (layer.kernel_size, layer.stride, layer.padding, layer.dilation)
        rows = output.numel() // len(layer.weight) // traced * samples
        found = inputs.setdefault((id(args[0]), window), Input([], rows, layer.weight[0].numel()))
        found.layers.append(name)

    with _hooked(layers, trace):
        forward()
    return list(inputs.values())


def group_inputs(inputs: Sequence[Input], budget: int) -> list[list[Input]]:
    groups: list[list[Input]] = []
    for entry in inputs:
        if not groups or sum(held.bytes for held in groups[-1]) + entry.bytes > budget:
            groups.append([])
        groups[-1].append(entry)
    return groups


def gather(
    layers: Mapping[str, Layer], group: Sequence[Input], passes: Passes, monitor: Monitor
) -> dict[str, Tensor]:
    """By each input's first layer: R itself if it is wide, else C = RᵀR. Both are fp32."""
    entries = {entry.layers[0]: entry for entry in group}
    held = {
        name: layers[name].weight.new_zeros(min(entry.rows, entry.width), entry.width)
        for name, entry in entries.items()
    }
    filled = dict.fromkeys(entries, 0)

    def accumulate(name: str, layer: Layer, args: tuple[Tensor], output: Tensor) -> None:
        # Unfolding multiplies an input's size by nine, so large ones go a few samples at a time.
        chunk = max(1, 4096 * len(layer.weight) // output[0].numel())
        # Sums of squared activations overflow fp16.
        with torch.autocast(output.device.type, enabled=False):
            for x in args[0].split(chunk):
                r = unfold(layer, x.float())
                if entries[name].wide:
                    held[name][filled[name] : filled[name] + len(r)] = r
                    filled[name] += len(r)
                else:
                    held[name].addmm_(r.T, r)

    with _hooked({name: layers[name] for name in entries}, accumulate):
        for _, forward in monitor.track("Collecting activations", passes):
            forward()
    return held
