"""The uncentred covariance C = RᵀR of one layer's inputs, in whichever form takes less memory.

R: (rows, d) holds the vectors that the layer's flattened weight multiplies. All sums are in fp32,
since real activations overflow fp16 when squared.
"""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

from pgu_app.models.layers import Layer

POSITIONS = 8192
"""Of a feature map, worked on at once."""


@dataclass
class Input:
    """One distinct input, and the layers that read it."""

    layers: list[str]
    rows: int
    width: int
    values: int
    """In the input as the layer gets it. Unfolding a 3 × 3 convolution's makes nine times more."""

    @property
    def rank(self) -> int:
        return min(self.rows, self.width)

    @property
    def raw(self) -> bool:
        """Whether the input itself is smaller than its covariance."""
        return self.values < self.width**2

    @property
    def bytes(self) -> int:
        return 4 * min(self.values, self.width**2)


def _patches(x: Tensor, kernel: tuple[int, ...], **window: tuple[int, ...]) -> Tensor:
    return nn.functional.unfold(x, kernel, **window).mT.flatten(0, 1)


def _window(layer: nn.Conv2d) -> dict[str, tuple[int, ...]]:
    return {name: getattr(layer, name) for name in ("stride", "padding", "dilation")}


def _add_gram(covariance: Tensor, r: Tensor) -> None:
    """Add rᵀr. It is symmetric, so a wide one is made from three products of its halves."""
    if (half := r.shape[1] // 2) < 256:
        covariance.addmm_(r.T, r)
        return
    across = r[:, :half].T @ r[:, half:]
    covariance[:half, half:] += across
    covariance[half:, :half] += across.T
    _add_gram(covariance[:half, :half], r[:, :half])
    _add_gram(covariance[half:, half:], r[:, half:])


def _add_three_by_three(covariance: Tensor, x: Tensor) -> None:
    """Add the covariance of x's 3 × 3 patches, at stride 1 and padding 1, with no unfolding.

    Over every patch that touches the map, the block between two kernel positions depends only on
    their offset, so 13 products fill all 81 blocks. The ring of patches that lies beyond the
    layer's padding sees one edge of the map each, and is taken off again.
    """
    channels, line = x.shape[1], x.shape[3] + 2
    blocks = covariance.view(channels, 3, 3, channels, 3, 3)
    # Two zeros after each row and column let one shift of the flat map stand for a 2-D offset.
    flat = nn.functional.pad(x.permute(0, 2, 3, 1), (0, 0, 0, 2, 0, 2)).reshape(-1, channels)
    shifted: dict[int, Tensor] = {}
    for i, j, k, m in product(range(3), repeat=4):
        shift = (k - i) * line + m - j
        if (size := abs(shift)) not in shifted:
            shifted[size] = flat[: len(flat) - size].T @ flat[size:]
        blocks[:, i, j, :, k, m] += shifted[size] if shift >= 0 else shifted[size].T
    for edge, at in ((slice(0, 1), 2), (slice(-1, None), 0)):
        across = _patches(x[:, :, edge], (1, 3), padding=(0, 2))
        down = _patches(x[:, :, :, edge], (3, 1), padding=(1, 0))
        blocks[:, at, :, :, at, :] -= (across.T @ across).view(channels, 3, channels, 3)
        blocks[:, :, at, :, :, at] -= (down.T @ down).view(channels, 3, channels, 3)


class Moments:
    def __init__(self, layer: Layer, entry: Input) -> None:
        self._layer, self.input, self.device = layer, entry, layer.weight.device
        self._raw: list[Tensor] = []
        self._sum = None if entry.raw else self._zeros()

    def _zeros(self) -> Tensor:
        return torch.zeros(self.input.width, self.input.width, device=self.device)

    def _rows(self, x: Tensor) -> Tensor:
        layer = self._layer
        return _patches(x, layer.kernel_size, **_window(layer)) if x.ndim == 4 else x  # type: ignore[arg-type]

    def _chunks(self, x: Tensor) -> tuple[Tensor, ...]:
        return x.split(max(1, POSITIONS * x.shape[1] // x[0].numel()))

    def _accumulate(self, covariance: Tensor, x: Tensor) -> None:
        layer = self._layer
        usual = isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3)
        usual = usual and set(_window(layer).values()) == {(1, 1)}  # type: ignore[arg-type]
        for chunk in self._chunks(x):
            if usual:
                _add_three_by_three(covariance, chunk)
            else:
                _add_gram(covariance, self._rows(chunk))

    def add(self, x: Tensor) -> None:
        x = x if isinstance(self._layer, nn.Conv2d) else x.reshape(-1, x.shape[-1])
        if self._sum is None:
            layout = torch.channels_last if x.ndim == 4 else torch.contiguous_format
            self._raw.append(x.to(torch.float32, copy=True, memory_format=layout))
        else:
            with torch.autocast(self.device.type, enabled=False):
                self._accumulate(self._sum, x.float())

    def _inputs(self) -> Tensor:
        self._raw = [torch.cat(self._raw)] if len(self._raw) > 1 else self._raw
        return self._raw[0]

    def rows(self) -> Tensor:
        """R, which only a raw input can give."""
        return self._rows(self._inputs())

    def covariance(self) -> Tensor:
        if self._sum is None:
            self._accumulate(covariance := self._zeros(), self._inputs())
            return covariance
        return self._sum

    def trace(self) -> float:
        if self._sum is not None:
            return self._sum.diagonal().sum(dtype=torch.float32).item()
        norms = torch.linalg.vector_norm(self._inputs(), dim=1, keepdim=True)
        return self._rows(norms.square()).sum().item()

    def sample(self, count: int, rng: torch.Generator) -> Tensor:
        """(d, count): random vectors that already lean towards the strong directions."""
        if self._sum is not None:
            return self._sum[:, torch.randperm(len(self._sum), generator=rng)[:count]]
        x = self._inputs()
        needed = max(count * len(x) // self.input.rows + 1, 4)
        rows = self._rows(x[torch.randperm(len(x), generator=rng)[: 4 * needed]])
        return rows.T @ torch.randn(len(rows), count, generator=rng).to(self.device)

    def times(self, v: Tensor) -> Tensor:
        """C·v for v: (d, b). From a raw input it is Rᵀ(R·v): a convolution and its gradient."""
        if self._sum is not None:
            return self._sum @ v
        layer, x = self._layer, self._inputs()
        if not isinstance(layer, nn.Conv2d):
            return x.T @ (x @ v)
        kernels, window = v.T.reshape(-1, *layer.weight.shape[1:]), _window(layer)
        kernels = kernels.contiguous(memory_format=torch.channels_last)
        total = torch.zeros_like(kernels)
        for chunk in self._chunks(x):
            y = torch.conv2d(chunk, kernels, **window)  # type: ignore[call-overload]
            total += conv2d_weight(chunk, kernels.shape, y, **window)
        return total.flatten(1).T
