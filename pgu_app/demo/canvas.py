"""Drawing primitives. Shapes are signed distances, negative inside; y points down."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.floating]
Point = tuple[float, float]

SIDE = 128
"""Pictures are drawn at this size and halved, which smooths their edges."""


def rgb(code: str) -> Plane:
    return np.frombuffer(bytes.fromhex(code), np.uint8).astype(np.float32) / 255


def ramp(value: Plane, *codes: str) -> Plane:
    """Colour a field whose values run from 0 to 1 along evenly spaced colours."""
    stops = np.linspace(0, 1, len(codes))
    channels = np.stack([rgb(code) for code in codes], axis=1)
    return np.stack([np.interp(value, stops, c) for c in channels], -1).astype(np.float32)


def wave(phase: Plane) -> Plane:
    return 0.5 + 0.5 * np.sin(phase)


@dataclass(frozen=True)
class Canvas:
    """Pixels with a coordinate frame. Frames made by `at` share the pixels."""

    pixels: Plane
    x: Plane
    y: Plane
    scale: float = 1.0

    @classmethod
    def blank(cls) -> Canvas:
        axis = np.linspace(-1, 1, SIDE, dtype=np.float32)
        x, y = np.meshgrid(axis, axis)
        return cls(np.zeros((SIDE, SIDE, 3), np.float32), x, y)

    def at(self, x: float, y: float, scale: float = 1.0) -> Canvas:
        return Canvas(self.pixels, (self.x - x) / scale, (self.y - y) / scale, self.scale * scale)

    def wash(self, colour: str | Plane, opacity: float | Plane = 1.0) -> None:
        paint = rgb(colour) if isinstance(colour, str) else colour
        self.pixels[:] += (paint - self.pixels) * np.asarray(opacity, np.float32)[..., None]

    def fill(
        self, shape: Plane, colour: str | Plane, opacity: float = 1.0, blur: float = 0.0
    ) -> None:
        edge = blur + 2.5 / SIDE / self.scale
        self.wash(colour, opacity * np.clip(0.5 - shape / edge, 0, 1))

    def disc(self, x: float = 0, y: float = 0, radius: float = 1) -> Plane:
        return np.hypot(self.x - x, self.y - y) - radius

    def ellipse(self, x: float, y: float, width: float, height: float) -> Plane:
        return (np.hypot((self.x - x) / width, (self.y - y) / height) - 1) * min(width, height)

    def box(self, left: float, top: float, right: float, bottom: float) -> Plane:
        across = np.maximum(left - self.x, self.x - right)
        return np.maximum(across, np.maximum(top - self.y, self.y - bottom))

    def polygon(self, corners: Sequence[Point]) -> Plane:
        """A convex polygon whose corners run clockwise."""
        sides = [
            ((self.x - ax) * (by - ay) - (self.y - ay) * (bx - ax))
            / float(np.hypot(bx - ax, by - ay))
            for (ax, ay), (bx, by) in zip(corners, [*corners[1:], corners[0]], strict=True)
        ]
        return np.max(sides, axis=0)

    def polar(self, x: float = 0, y: float = 0) -> tuple[Plane, Plane]:
        return np.hypot(self.x - x, self.y - y), np.arctan2(self.y - y, self.x - x)
