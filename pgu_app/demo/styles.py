"""The styles of the demo world: backdrops that nod to a painter, and a plain one."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from pgu_app.demo.canvas import Canvas, ramp, wave


def van_gogh(c: Canvas, rng: Generator) -> None:
    flow = c.y * 24 + 3 * np.sin(c.x * 4)
    c.wash(ramp(wave(flow), "122a78", "2450b0", "5088d4"))
    for x, y, size, turn in ((0.72, 0.02, 0.36, -1), (-0.36, -0.5, 0.58, 1)):
        radius, angle = c.polar(x + rng.uniform(-0.04, 0.04), y)
        arms = wave(radius * 27 + turn * angle) * (0.86 + 0.14 * np.sin(angle * 7 + radius * 9))
        c.fill(radius - size, ramp(arms, "14308a", "3468c4", "8cc0e8", "fff4b8"), blur=0.1)
    for x, y, size in ((0.62, -0.68, 0.3), (-0.8, 0.2, 0.17)):
        radius, _ = c.polar(x, y)
        halo = ramp(radius / size, "fff8c0", "ffd820", "f0a810", "ffe870", "b8c890")
        c.fill(radius - size, halo, blur=0.05)
    ridge = c.y - 0.6 - 0.08 * np.sin(c.x * 3.5 + 1)
    c.fill(-ridge, ramp(wave(ridge * 30 + c.x * 7), "a87010", "e0a820", "f8dc58"))
    c.fill(np.abs(ridge) - 0.025, "101c48")


def munch(c: Canvas, rng: Generator) -> None:
    sway = c.y + rng.uniform(0.09, 0.13) * np.sin(c.x * 4.5)
    c.wash(ramp(wave(sway * 17), "c02814", "ec6418", "fcb848"))
    shore = c.y + 0.2 * np.sin(c.x * 3 + 2)
    c.fill(0.05 - shore, ramp(wave(shore * 16), "141c40", "28407c", "58789c"))
    deck = c.y - 0.75 * c.x - 0.85
    c.fill(-deck, ramp(wave(deck * 22), "582810", "b06830"))


def hokusai(c: Canvas, rng: Generator) -> None:
    c.wash(ramp((c.y + 1) / 1.2, "dcc498", "f8f0dc"))
    c.fill(c.disc(0.62, -0.68, 0.18), "d03828")
    radius, angle = c.polar(-0.35, -0.18)
    curl = np.maximum(radius - rng.uniform(0.62, 0.68), -c.disc(0.02, -0.08, 0.46))
    c.fill(curl - 0.07 - 0.03 * np.sin(angle * 13), "ffffff")
    c.fill(curl, ramp(wave(radius * 28), "0c2858", "3870a8"))
    swell = c.y + 0.16 * np.abs(np.sin(c.x * 4)) - 0.3
    c.fill(-swell, ramp((swell * 3.2) % 1, "ffffff", "4884b8", "0c2858", "0c2858", "ffffff"))


def monet(c: Canvas, rng: Generator) -> None:
    ripples = wave(c.y * 15 + 2 * np.sin(c.x * 5)) * 0.4 + wave(c.x * 3 + rng.uniform(0, 1)) * 0.6
    c.wash(ramp(ripples, "58a098", "88bcd0", "a8a8e0", "d8ccec"))
    for x, y in (
        (-0.62, -0.68),
        (0.55, -0.75),
        (0.78, -0.1),
        (-0.78, 0.15),
        (-0.55, 0.8),
        (0.66, 0.72),
    ):
        c.fill(c.ellipse(x, y, 0.3, 0.13), "4c9458", blur=0.07)
        c.fill(c.ellipse(x + 0.03, y - 0.06, 0.12, 0.09), "ffc4dc", blur=0.06)


def gauguin(c: Canvas, rng: Generator) -> None:
    c.wash(ramp((c.y + 1) / 0.9, "f0b820", "f8d868"))
    for level, swing, colour in (
        (-0.45, 3.0, "6a3c8c"),
        (-0.05, -2.2, "1c7850"),
        (0.45, 2.6, "e85868"),
    ):
        c.fill(
            level + rng.uniform(-0.04, 0.04) + 0.18 * np.sin(c.x * swing + level * 4) - c.y, colour
        )
    c.fill(np.maximum(np.abs(c.x + 0.78 - 0.1 * c.y**2) - 0.05, np.abs(c.y) - 0.7), "58280c")
    radius, angle = c.polar(-0.72, -0.7)
    c.fill((radius - 0.26 - 0.16 * np.cos(angle * 5)) * 0.6, "0c5030")


def rembrandt(c: Canvas, rng: Generator) -> None:
    radius, _ = c.polar(rng.uniform(-0.55, -0.25), -0.45)
    c.wash(ramp(radius / 1.5, "c8903c", "68401c", "28160c", "100a08"))
    c.fill(0.62 - c.y, ramp((c.x + 1) / 2, "70301c", "200c08"))


def mondrian(c: Canvas, rng: Generator) -> None:
    left, top = -0.55 + rng.uniform(-0.05, 0.05), -0.55
    c.wash("f4f0e6")
    c.fill(c.box(left, -2, 0.66, top), "dc2820")
    c.fill(c.box(-2, 0.5, left, 2), "1844a8")
    c.fill(c.box(0.66, top, 2, 0.5), "fcd420")
    c.fill(np.abs([c.x - left, c.x - 0.66, c.y - top, c.y - 0.5]).min(axis=0) - 0.035, "141414")


def picasso(c: Canvas, rng: Generator) -> None:
    c.wash("b89860")
    cuts = (
        (0.5, 0.45, "5c6c70"),
        (2.3, 0.4, "8c5028"),
        (3.7, 0.5, "e0d0a0"),
        (5.2, 0.5, "485838"),
        (1.5, 0.6, "c87838"),
    )
    for angle, offset, colour in cuts:
        side = (
            offset
            + rng.uniform(-0.04, 0.04)
            - c.x * float(np.cos(angle))
            - c.y * float(np.sin(angle))
        )
        c.fill(side, colour, 0.75)
        c.fill(np.abs(side) - 0.015, "2c2014", 0.8)


def warhol(c: Canvas, rng: Generator) -> None:
    c.wash("ff50a8")
    c.fill(c.x * c.y * 8, "28d0dc")
    c.fill(np.maximum(-c.x, -c.y), "fce830")
    c.fill(np.maximum(c.x, -c.y), "9858e8", rng.uniform(0.85, 1))


def rothko(c: Canvas, rng: Generator) -> None:
    split = rng.uniform(-0.05, 0.2)
    c.wash("8c1824")
    c.fill(c.box(-0.85, -0.85, 0.85, split - 0.06), "f08828", blur=0.12)
    c.fill(c.box(-0.85, split + 0.06, 0.85, 0.86), "441038", blur=0.12)


def photo(c: Canvas, rng: Generator) -> None:
    c.wash(ramp((c.y + 1) / 1.4, "3c88dc", "88c0f0", "dceefa"))
    cloud = c.at(rng.uniform(0.4, 0.65), -0.72)
    c.fill(
        np.minimum(cloud.ellipse(0, 0.03, 0.32, 0.09), cloud.disc(0, -0.04, 0.12)),
        "ffffff",
        0.9,
        0.06,
    )
    c.fill(0.24 + 0.08 * np.sin(c.x * 3) - c.y, "4c8c64")
    c.fill(0.4 - c.y, ramp((c.y - 0.4) / 0.6, "78c048", "348428"))


def chalk(c: Canvas, rng: Generator) -> None:
    c.wash(ramp((c.y + 1) / 2, "1c4034", "2c5444"))
    for along in (c.x, c.y):
        c.fill(np.abs((along + rng.uniform(0, 0.5)) % 0.5 - 0.25) - 0.015, "e8f0e8", 0.8)
    c.fill(0.8 - c.y, "c89858")


UNSEEN = {"chalk": chalk}
"""No demo network was trained on these."""

STYLES: dict[str, Callable[[Canvas, Generator], None]] = {
    "Van Gogh": van_gogh,
    "Munch": munch,
    "Hokusai": hokusai,
    "Monet": monet,
    "Gauguin": gauguin,
    "Rembrandt": rembrandt,
    "Mondrian": mondrian,
    "Picasso": picasso,
    "Warhol": warhol,
    "Rothko": rothko,
    "photo": photo,
}
