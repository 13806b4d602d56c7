"""The objects of the demo world, each drawn about the origin at a radius of about 1."""

from collections.abc import Callable

import numpy as np

from pgu_app.demo.canvas import Canvas, Plane, ramp, rgb, wave


def _light(c: Canvas) -> Plane:
    """Lambert shading of the unit sphere, lit from the upper left."""
    depth = np.sqrt(np.clip(1 - c.x**2 - c.y**2, 0, 1))
    return np.clip(-0.38 * c.x - 0.5 * c.y + 0.78 * depth, 0, 1)


def _shade(c: Canvas, shape: Plane, colour: str, gloss: float = 0.0) -> None:
    """Round off a flat shape with shadow, a rim and a highlight."""
    c.wash(colour, np.clip(0.5 - shape * 30, 0, 1) * 0.55 * (1 - _light(c)) ** 1.5)
    c.fill(np.abs(shape) - 0.015, colour, 0.55)
    c.fill(c.ellipse(-0.36, -0.46, 0.17, 0.14), "ffffff", gloss, blur=0.14)


def golf_ball(c: Canvas) -> None:
    c.fill(c.box(-0.09, 1.0, 0.09, 1.5), "e02828")
    c.fill(c.polygon([(-0.36, 0.92), (0.36, 0.92), (0.06, 1.26), (-0.06, 1.26)]), "e02828")
    c.fill(c.disc(), "ffffff")
    # Three waves at 60° make a hexagonal lattice; the arcsine wraps it round the sphere.
    radius, angle = c.polar()
    arc = np.arcsin(np.clip(radius, 0, 1) * 0.9) * 18
    lattice = np.sum([np.cos(arc * np.cos(angle - n * np.pi / 3)) for n in range(3)], axis=0)
    c.wash("74839e", np.clip(lattice / 2.2, 0, 1) * np.clip((0.98 - radius) * 9, 0, 0.85))
    _shade(c, c.disc(), "46546e")


def ping_pong_ball(c: Canvas) -> None:
    c = c.at(0, 0.1, 0.88)
    c.fill(c.disc(), "fffdf8")
    for x in (-0.34, 0.0, 0.34):
        c.fill(c.disc(x, 0.08, 0.12), "f07818")
    c.fill(c.box(-0.4, 0.32, 0.4, 0.41), "33384a", 0.8)
    _shade(c, c.disc(), "5c6070")


def pearl(c: Canvas) -> None:
    c.fill(
        np.maximum(c.ellipse(0, 0.62, 1.25, 0.6), 0.62 - c.y),
        ramp(wave(c.x * 13), "9a6aa8", "dab4dc"),
    )
    c = c.at(0, 0, 0.86)
    c.fill(c.disc(), ramp(c.polar(-0.3, -0.4)[0] / 1.5, "ffffff", "fbdde8", "dcb4d0", "d8f4f4"))
    _shade(c, c.disc(), "8a6a90", gloss=1)


def marble(c: Canvas) -> None:
    c.fill(c.disc(), "c4eef2")
    twist = c.x - 0.33 * np.sin(c.y * 3.2)
    for offset, colour in ((-0.27, "1456c8"), (0.0, "18b090"), (0.27, "f08a20")):
        taper = np.clip(1 - c.y**2, 0, 1)
        c.fill(
            np.maximum(np.abs(twist - offset * taper) - 0.16 * taper, c.disc(radius=0.93)), colour
        )
    _shade(c, c.disc(), "1c5a74", gloss=1)


def egg(c: Canvas) -> None:
    shell = (np.hypot(c.x / (0.8 + 0.13 * np.clip(c.y, -2, 2)), c.y / 1.06) - 1) * 0.85
    c.fill(shell, "fcebd0")
    _shade(c, shell, "8c6038", gloss=0.5)


def moon(c: Canvas) -> None:
    c.fill(c.disc(radius=1.08), "fffbe0", 0.6, blur=0.35)
    c.fill(c.disc(), "e6e6dc")
    craters = ((-0.38, -0.3, 0.27), (0.35, 0.25, 0.32), (0.3, -0.52, 0.16), (-0.35, 0.48, 0.18))
    for x, y, radius in craters:
        c.fill(c.disc(x, y, radius), "85888f")
        c.fill(c.disc(x + 0.04, y + 0.05, radius * 0.76), "adb0b4")
    _shade(c, c.disc(), "40444f")


def tennis_ball(c: Canvas) -> None:
    c.fill(c.disc(), "d2ec30")
    for side in (-1, 1):
        seam = np.abs(c.disc(1.22 * side, 0.3 * side, 0.85)) - 0.07
        c.fill(np.maximum(seam, c.disc()), "ffffff")
    _shade(c, c.disc(), "3c5a10")


def soccer_ball(c: Canvas) -> None:
    def pentagon(x: float, y: float, turn: float) -> Plane:
        angles = turn + np.arange(5) * 2 * np.pi / 5
        return c.polygon(
            [(x + 0.35 * float(np.sin(a)), y - 0.35 * float(np.cos(a))) for a in angles]
        )

    c.fill(c.disc(), "ffffff")
    radius, angle = c.polar()
    spokes = np.abs((angle + np.pi / 2 + np.pi / 5) % (2 * np.pi / 5) - np.pi / 5) * radius - 0.025
    c.fill(np.maximum(spokes, c.disc()), "50545c")
    c.fill(pentagon(0, 0, 0), "16181e")
    for n in range(5):
        turn = n * 2 * np.pi / 5
        patch = pentagon(0.96 * float(np.sin(turn)), -0.96 * float(np.cos(turn)), turn + np.pi)
        c.fill(np.maximum(patch, c.disc()), "16181e")
    _shade(c, c.disc(), "30343e")


def basketball(c: Canvas) -> None:
    c.fill(c.disc(), "f47c20")
    seams = [c.x, c.y, c.disc(-1.3, 0, 0.82), c.disc(1.3, 0, 0.82)]
    c.fill(np.maximum(np.abs(seams).min(axis=0) - 0.045, c.disc()), "2a1408")
    _shade(c, c.disc(), "4a1c04", gloss=0.25)


def apple(c: Canvas) -> None:
    c.fill(c.box(-0.06, -1.1, 0.06, -0.5), "54320f")
    c.fill(c.ellipse(0.4, -0.98, 0.34, 0.16), "48b038")
    body = np.minimum(c.ellipse(-0.3, 0.1, 0.68, 0.88), c.ellipse(0.3, 0.1, 0.68, 0.88))
    c.fill(body, "e02430")
    _shade(c, body, "48060e", gloss=0.7)


def mushroom(c: Canvas) -> None:
    c.fill(c.ellipse(0, 0.45, 0.36, 0.62), ramp(c.x + 0.5, "fff6e0", "c8b088"))
    cap = np.maximum(c.ellipse(0, 0.1, 1.08, 1.05), c.y - 0.12)
    c.fill(cap, "d83020")
    for x, y, radius in ((-0.55, -0.2, 0.18), (0.0, -0.55, 0.2), (0.52, -0.18, 0.19)):
        c.fill(c.disc(x, y, radius), "fff8ec")
    _shade(c, cap, "50100a")


def flower(c: Canvas) -> None:
    c.fill(c.box(-0.07, 0, 0.07, 1.3), "1e6a28")
    radius, angle = c.polar(0, -0.15)
    petals = (radius - 0.58 - 0.4 * np.abs(np.cos(angle * 3))) * 0.7
    c.fill(petals - 0.04, "8a1858")
    c.fill(petals, ramp(radius, "d02080", "f860a8", "ffc4e0"))
    c.fill(radius - 0.3, "ffd428")


def star(c: Canvas) -> None:
    radius, angle = c.polar(0, 0.05)
    fold = (angle + np.pi / 2 + np.pi / 5) % (2 * np.pi / 5) - np.pi / 5
    shape = radius * np.cos(np.abs(fold) - 1.15) - 0.46
    c.fill(shape - 0.06, "7a4200")
    c.fill(shape, np.where(fold[..., None] > 0, rgb("ffb814"), rgb("ffe45c")))


def fish(c: Canvas) -> None:
    tail = c.polygon([(0.45, 0), (1.2, -0.55), (1.2, 0.55)])
    body = c.ellipse(-0.2, 0, 0.95, 0.62)
    c.fill(np.minimum(tail, body) - 0.05, "3a1604")
    c.fill(np.minimum(tail, body), "ff7418")
    for x in (-0.35, 0.28):
        c.fill(np.maximum(np.abs(c.x - x + 0.3 * c.y**2) - 0.11, body), "ffffff")
    c.fill(c.disc(-0.76, -0.12, 0.1), "141414")


def house(c: Canvas) -> None:
    c.fill(c.box(-0.85, -0.2, 0.85, 1.0), "5a3c24")
    c.fill(c.box(-0.79, -0.2, 0.79, 0.95), "fbe6b8")
    c.fill(c.box(0.42, -0.95, 0.68, -0.4), "6a3020")
    c.fill(c.polygon([(0, -1.05), (1.1, -0.1), (-1.1, -0.1)]), ramp(c.y + 1, "e04830", "a42418"))
    c.fill(c.box(-0.56, 0.25, -0.14, 0.97), "7a4018")
    c.fill(c.box(0.14, 0.16, 0.6, 0.6), "3088d8")


def tree(c: Canvas) -> None:
    c.fill(c.box(-0.15, 0.2, 0.15, 1.15), "6a3c14")
    crown = np.min(
        [c.disc(x, y, 0.56) for x, y in ((-0.48, -0.05), (0.48, -0.05), (0, -0.55), (0, 0))], 0
    )
    c.fill(crown - 0.04, "0c3410")
    c.fill(crown, ramp(_light(c.at(0, -0.2, 1.1)), "14561c", "2c9030", "7ad050"))


def sailboat(c: Canvas) -> None:
    for corners, colour in (
        ([(0.06, -1.1), (0.95, 0.42), (0.06, 0.42)], "fffaf0"),
        ([(-0.08, -0.8), (-0.08, 0.42), (-0.8, 0.42)], "e83838"),
        ([(-1.05, 0.55), (1.05, 0.55), (0.68, 1.0), (-0.68, 1.0)], "8a4a1c"),
    ):
        c.fill(c.polygon(corners) - 0.045, "2a2028")
        c.fill(c.polygon(corners), colour)


def landscape(c: Canvas) -> None:
    """No object: the style fills the picture."""


OBJECTS: dict[str, Callable[[Canvas], None]] = {
    draw.__name__.replace("_", " "): draw
    for draw in (
        golf_ball, ping_pong_ball, pearl, marble, egg, moon, tennis_ball, soccer_ball, basketball,
        apple, mushroom, flower, star, fish, house, tree, sailboat, landscape,
    )
}  # fmt: skip
