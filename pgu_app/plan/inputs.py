"""The models and files that a run reads, as far as is known without the network."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pgu_app.checkpoints.folders import pipeline_root
from pgu_app.checkpoints.hub import fetched
from pgu_app.checkpoints.layout import INDEX
from pgu_app.errors import refusing
from pgu_app.models.architecture import KNOWN, STABLE_DIFFUSION, Architecture
from pgu_app.sources import WEIGHT_SUFFIXES, locate

SAFETY_CHECKER = 1.216e9
DOWNLOADS = {
    "CompVis/stable-diffusion-v1-4": 4.267e9,
    "google/ddpm-cifar10-32": 1.43e8,
    "google/ddpm-celebahq-256": 4.55e8,
    "timm/vit_base_patch16_224.augreg2_in21k_ft_in1k": 3.46e8,
    "timm/vit_base_patch32_clip_224.openai": 6.05e8,
    "facebook/dinov2-small": 8.8e7,
}
"""Bytes that the shipped presets fetch."""


class Sources(NamedTuple):
    model: str
    judges: list[str]
    others: list[str]
    """Any other file or model that may be on the hub."""


@dataclass(frozen=True)
class Inputs:
    architecture: Architecture
    from_the_hub: bool
    judges: float
    """Their bytes."""
    download: float
    notes: tuple[str, ...]


def _weight_bytes(place: Path | None) -> int:
    files = [*place.rglob("*"), place] if place else []
    return sum(f.stat().st_size for f in files if f.suffix in WEIGHT_SUFFIXES and f.is_file())


def _architecture(model: str, notes: list[str]) -> Architecture:
    if isinstance(place := locate(model), str) and place in KNOWN:
        return KNOWN[place]
    if (found := fetched(model)) and (isinstance(place, Path) or any(found.rglob(INDEX))):
        with refusing(f"{model} could not be read as a diffusers pipeline."):
            return Architecture.read(pipeline_root(found, model))
    notes.append(
        f"{model} has not been fetched, and is taken to have Stable Diffusion 1.x's shapes."
    )
    return STABLE_DIFFUSION


def inputs_of(sources: Sources, fresh: bool) -> Inputs:
    """A `fresh` machine has fetched nothing yet. A path that does not exist is refused."""
    (model, judges, others), notes = sources, list[str]()
    architecture, sizes, download = _architecture(model, notes), {}, 0.0
    for source in (model, *judges, *others):
        place, here = locate(source), _weight_bytes(fetched(source))
        usual = DOWNLOADS["CompVis/stable-diffusion-v1-4"] if source == model else 0
        sizes[source] = DOWNLOADS.get(str(place)) or here or usual
        if isinstance(place, str):
            missing = sizes[source] - (0 if fresh else here)
            download += missing if missing > 0.01 * sizes[source] else 0
            if not sizes[source]:
                notes.append(f"The size of {place} is not known, and is not counted.")
    on_the_hub = isinstance(locate(model), str)
    return Inputs(
        architecture, on_the_hub, sum(map(sizes.__getitem__, judges)), download, tuple(notes)
    )
