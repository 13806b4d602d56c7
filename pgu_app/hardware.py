"""The machines that a plan can be made for, by name. Sizes are in bytes, and rates a second."""

import os
from dataclasses import dataclass, replace
from typing import Literal

from pgu_app.errors import Refusal

GB, TERA = 10**9, 10**12


@dataclass(frozen=True)
class Card:
    title: str
    kind: Literal["cuda", "mps"]
    memory: float
    """What PyTorch can take: less the driver's share and CUDA's context."""
    precision: Literal["bfloat16", "float16", "float32"]
    """Of the U-Net's passes."""
    half_flop: float
    flop: float
    """The maker's peak rates, in half precision and in fp32."""
    bandwidth: float


@dataclass(frozen=True)
class Hardware:
    card: Card
    ram: float
    disk: float | None = None
    """A Space's quota."""


_T4 = Card("T4", "cuda", 15 * GB, "float16", 65 * TERA, 8 * TERA, 320 * GB)
_L4 = Card("L4", "cuda", 23 * GB, "bfloat16", 121 * TERA, 30 * TERA, 300 * GB)
_A10G = Card("A10G", "cuda", 23 * GB, "bfloat16", 70 * TERA, 31 * TERA, 600 * GB)
_L40S = Card("L40S", "cuda", 47 * GB, "bfloat16", 362 * TERA, 91 * TERA, 864 * GB)
_A100 = Card("A100", "cuda", 84 * GB, "bfloat16", 312 * TERA, 19 * TERA, 2039 * GB)
_H100 = Card("H100", "cuda", 84 * GB, "bfloat16", 989 * TERA, 67 * TERA, 3350 * GB)
_APPLE = Card("Apple M2", "mps", 11.4 * GB, "float32", 3.6 * TERA, 3.6 * TERA, 100 * GB)

HARDWARE = {
    "t4-small": Hardware(_T4, 15 * GB, 50 * GB),
    "t4-medium": Hardware(_T4, 30 * GB, 100 * GB),
    "l4": Hardware(_L4, 30 * GB, 400 * GB),
    "a10g": Hardware(_A10G, 15 * GB, 110 * GB),
    "a10g-large": Hardware(_A10G, 46 * GB, 200 * GB),
    "l40s": Hardware(_L40S, 62 * GB, 380 * GB),
    "a100": Hardware(_A100, 142 * GB, 1000 * GB),
    "h100": Hardware(_H100, 128 * GB),
    "mac-16": Hardware(_APPLE, 17.2 * GB),
    "mac-32": Hardware(replace(_APPLE, memory=22.9 * GB), 34.4 * GB),
}
"""Those with a disk are Hugging Face Spaces, cheapest first."""
_SPACE_NAMES = {"l4x1": "l4", "a10g-small": "a10g", "l40sx1": "l40s", "a100-large": "a100"}


def named(name: str) -> Hardware:
    if found := HARDWARE.get(_SPACE_NAMES.get(name.lower(), name.lower())):
        return found
    raise Refusal(f"There is no hardware {name!r}. Name one of {', '.join(HARDWARE)}.")


def this_space() -> Hardware | None:
    name = os.environ.get("ACCELERATOR", "") if os.environ.get("SPACE_ID") else ""
    return HARDWARE.get(_SPACE_NAMES.get(name, name))
