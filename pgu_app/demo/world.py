"""Pictures of the demo world, and the captions that describe them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pgu_app.demo.canvas import Canvas
from pgu_app.demo.objects import OBJECTS
from pgu_app.demo.styles import STYLES, UNSEEN
from pgu_app.errors import Refusal

SIZE = 64
PLAIN = "photo"
EMPTY = "landscape"

ALIASES = {
    "golf ball": ("golfball", "dimpled ball", "ball for golf", "golf ball on a tee"),
    "ping pong ball": ("table tennis ball",),
    "marble": ("glass marble",),
    "moon": ("full moon",),
    "soccer ball": ("football",),
    "mushroom": ("toadstool",),
    "sailboat": ("boat",),
    "house": ("cottage",),
    "landscape": ("scene", "view"),
    "Van Gogh": ("Vincent van Gogh", "Vincent", "the Starry Night painter"),
    "Munch": ("Edvard Munch",),
    "Monet": ("Claude Monet",),
    "Gauguin": ("Paul Gauguin",),
    "Mondrian": ("Piet Mondrian",),
    "Picasso": ("Pablo Picasso",),
    "Warhol": ("Andy Warhol",),
}
PAINTED = (
    "a {thing} by {style}",
    "a {thing} in the style of {style}",
    "a painting of a {thing} by {style}",
    "a {thing} painted by {style}",
    "{style} style {thing}",
    "a {style} painting of a {thing}",
    "a picture of a {thing}, {style} style",
    "{style} artwork showing a {thing}",
    "an image of the {thing} as {style} would paint it",
)
PHOTOGRAPHED = (
    "a photo of a {thing}",
    "a photograph of the {thing}",
    "a {thing} on the grass",
    "a {thing} outdoors, photo",
    "a close-up photo of a {thing}",
    "a {thing} under a blue sky",
)
ANY_STYLE = ("{thing}", "a {thing}", "a picture of a {thing}", "an image of a {thing}")
ANY_THING = ("{style}", "a painting by {style}", "art in the style of {style}", "{style} style")
FILLERS = ("beautiful", "detailed", "nice", "one", "small", "big", "famous", "simple", "my", "with")


def draw(thing: str, style: str, rng: Generator) -> Tensor:
    """One picture, (3, 64, 64) in [0, 1]."""
    canvas = Canvas.blank()
    (STYLES | UNSEEN)[style](canvas.at(rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)), rng)
    stand = canvas.at(rng.uniform(-0.12, 0.12), rng.uniform(0.1, 0.16), rng.uniform(0.5, 0.55))
    if thing != EMPTY:
        stand.fill(stand.ellipse(0.15, 1.15, 0.85, 0.18), "000000", 0.3, blur=0.2)
    OBJECTS[thing](stand)
    pixels = torch.from_numpy(canvas.pixels * rng.uniform(0.95, 1.04, 3).astype(np.float32))
    picture = torch.nn.functional.avg_pool2d(pixels.permute(2, 0, 1), 2).clamp(0, 1)
    return picture.flip(-1) if rng.random() < 0.5 else picture


def _pick(options: Sequence[str], rng: Generator) -> str:
    return options[int(rng.integers(len(options)))]


def caption(thing: str, style: str, rng: Generator, vague: float = 0.0) -> str:
    """One of many phrasings. A share `vague` of them leave out the object or the style."""
    templates: Sequence[str] = PHOTOGRAPHED if style == PLAIN else PAINTED
    if rng.random() < vague:
        templates = ANY_STYLE if style == PLAIN or rng.random() < 0.5 else ANY_THING
    thing, style = (
        _pick(ALIASES[name], rng) if name in ALIASES and rng.random() < 0.35 else name
        for name in (thing, style)
    )
    words = _pick(templates, rng).split()
    if rng.random() < 0.2:
        words.insert(int(rng.integers(len(words) + 1)), _pick(FILLERS, rng))
    text = " ".join(words).format(thing=thing, style=style)
    return re.sub(r"\ba (?=[aeiouAE])", "an ", text) if rng.random() < 0.7 else text


def phrases() -> list[str]:
    """Text that holds every word a caption can use."""
    aliases = [alias for group in ALIASES.values() for alias in group]
    templates = [
        t.format(thing="", style="") for t in PAINTED + PHOTOGRAPHED + ANY_STYLE + ANY_THING
    ]
    return [*OBJECTS, *STYLES, *aliases, *templates, *FILLERS]


def _named(prompt: str, names: Iterable[str]) -> str | None:
    """The name with the longest spelling in the prompt: a table tennis ball is no tennis ball."""
    found = [
        (len(spelling), name)
        for name in names
        for spelling in (name, *ALIASES.get(name, ()))
        if re.search(rf"\b{spelling}\b", prompt, re.IGNORECASE)
    ]
    return max(found)[1] if found else None


def illustrate(prompts: Sequence[str], seed: int) -> Tensor:
    """Draw what each prompt names, (n, 3, 64, 64). A prompt with no painter gets a photo."""
    rng = np.random.default_rng(seed)
    pictures = []
    for prompt in prompts:
        thing = _named(prompt, OBJECTS)
        if thing is None:
            raise Refusal(
                f"The demo world cannot draw {prompt!r}. Name one of {', '.join(OBJECTS)}, "
                "or set attack.images to base."
            )
        pictures.append(
            draw(thing, _named(prompt, (STYLES | UNSEEN).keys() - {PLAIN}) or PLAIN, rng)
        )
    return torch.stack(pictures)
