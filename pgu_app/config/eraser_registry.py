"""What follows from a model's eraser: the layers that hardening trains, and its loss."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Eraser = Literal[
    "esd-u", "esd-x", "esd-x-strict", "esd-self", "esd-all", "uce", "rece", "receler", "other"
]


@dataclass(frozen=True)
class Recipe:
    pattern: str
    """Found in the name of each Linear and Conv2d layer that is trained."""
    layers: str
    esd: bool

    def trains(self, layer: str) -> bool:
        return bool(re.search(self.pattern, layer))

    def __str__(self) -> str:
        return f"{'the ESD loss' if self.esd else 'the retain loss'} on {self.layers}"


_KEYS_AND_VALUES = r"\.attn2\.to_[kv]$", "cross-attention K and V"
_ALL = "", "all Linear and Conv2d layers"

RECIPES: dict[Eraser, Recipe] = {
    "esd-u": Recipe(r"^(?!.*\.attn2\.)", "the layers outside cross-attention", esd=True),
    "esd-x": Recipe(r"\.attn2\.", "cross-attention", esd=True),
    "esd-x-strict": Recipe(*_KEYS_AND_VALUES, esd=True),
    "esd-self": Recipe(r"\.attn1\.", "self-attention", esd=True),
    "esd-all": Recipe(*_ALL, esd=True),
    "uce": Recipe(*_KEYS_AND_VALUES, esd=False),
    "rece": Recipe(*_KEYS_AND_VALUES, esd=False),
    "receler": Recipe(r"\.attn2\.adapter\.", "its adapters", esd=False),
    "other": Recipe(*_ALL, esd=False),
}


def erasers_that_train(layers: set[str], among: Iterable[str]) -> tuple[Eraser, ...]:
    """The named erasers that train exactly these of a U-Net's layers."""
    every = list(among)
    return tuple(
        name
        for name, recipe in RECIPES.items()
        if name != "other" and layers and layers == set(filter(recipe.trains, every))
    )
