"""Phase 1's hooks: the inputs of each layer, gathered within a memory budget.

Algorithm 1 holds a d × d covariance for every layer at once, 28 GB on SD v1.4. Here layers that
read one tensor share one entry, and the entries are filled a group at a time, with one set of
forward passes for each group.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from pgu_app.events import Monitor
from pgu_app.harden.moments import Input, Moments
from pgu_app.models.layers import Layer

Passes = Sequence[tuple[int, Callable[[], object]]]
"""Forward passes, each with its number of samples. Each must give the same result every time."""


class _Gathered(Exception):
    """Ends a forward pass once its group's last layer has been reached."""


@contextmanager
def _hooked(layers: Mapping[str, Layer], hook: Callable[..., None]) -> Iterator[None]:
    with ExitStack() as stack, torch.no_grad():
        for name, layer in layers.items():
            stack.enter_context(layer.register_forward_hook(partial(hook, name)))
        yield


def find_inputs(layers: Mapping[str, Layer], passes: Passes) -> list[Input]:
    """Trace the first pass for each input's size and readers, in the order that they run."""
    inputs: dict[object, Input] = {}
    seen = WeakTensorKeyDictionary()
    traced, forward = passes[0]
    samples = sum(count for count, _ in passes)

    def trace(name: str, layer: Layer, args: tuple[Tensor], output: Tensor) -> None:
        conv = isinstance(layer, nn.Conv2d)
        window = conv and (layer.kernel_size, layer.stride, layer.padding, layer.dilation)
        rows = output.numel() // len(layer.weight) // traced * samples
        entry = Input([], rows, layer.weight[0].numel(), args[0].numel() // traced * samples)
        inputs.setdefault((seen.setdefault(args[0], name), window), entry).layers.append(name)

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
    layers: Mapping[str, Layer], passes: Passes, budget: int, monitor: Monitor
) -> Iterator[Moments]:
    """Each distinct input in turn. At most `budget` bytes, or one input, are held at once."""
    inputs = find_inputs(layers, passes)
    group_of = {entry.layers[0]: group for group in group_inputs(inputs, budget) for entry in group}
    held: dict[str, Moments] = {}

    def accumulate(name: str, layer: Layer, args: tuple[Tensor], output: Tensor) -> None:
        held[name].add(args[0])
        if name == next(reversed(held)):
            raise _Gathered

    for entry in monitor.track("Finding the retain subspace", inputs):
        if not held:
            for each in group_of[entry.layers[0]]:
                held[each.layers[0]] = Moments(layers[each.layers[0]], each)
            with _hooked({name: layers[name] for name in held}, accumulate):
                for _, forward in monitor.track("Collecting activations", passes):
                    with suppress(_Gathered):
                        forward()
        yield held.pop(entry.layers[0])
