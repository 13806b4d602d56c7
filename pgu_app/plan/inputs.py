"""The models and files that a study or a deletion reads, as far as is known without the network."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import open_clip

from pgu_app.attack.training_set import DRAWN
from pgu_app.checkpoints.folders import pipeline_root
from pgu_app.checkpoints.hub import fetch, fetched
from pgu_app.checkpoints.layout import INDEX
from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.study_settings import Judge, Study
from pgu_app.config.vocabulary import Vocabulary
from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.images.image_sets import read_images
from pgu_app.models.architecture import KNOWN, STABLE_DIFFUSION, Architecture
from pgu_app.sequence.requests import require_images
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


@dataclass(frozen=True)
class Inputs:
    architecture: Architecture
    from_the_hub: bool
    judges: float
    """Their bytes."""
    fits_a_head: bool
    download: float
    notes: tuple[str, ...]


def clip_source(judge: Judge) -> str:
    """Its folder or hub name, if it has one."""
    if judge.clip not in open_clip.list_models():
        return judge.clip
    known = open_clip.get_pretrained_cfg(judge.clip, judge.clip_weights or "")
    return known.get("hf_hub", "").rstrip("/")


def sources_of(settings: Study | Deletion) -> tuple[str, list[str], list[str]]:
    """The model, the judges, and any other file or model that may be on the hub."""
    if isinstance(settings, Deletion):
        encoder = settings.recovery.encoder
        return settings.model, [] if encoder == "pixels" else [encoder], []
    judge = settings.judge
    images = None if settings.attack.images in DRAWN else settings.attack.images
    judges, others = [judge.classifier, clip_source(judge)], [settings.model.erased, images]
    return settings.model.base, list(filter(None, judges)), list(filter(None, others))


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


def inputs_of(settings: Study | Deletion, fresh: bool) -> Inputs:
    """A `fresh` machine has fetched nothing yet. A path that does not exist is refused."""
    (model, judges, others), notes = sources_of(settings), list[str]()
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
    head = isinstance(settings, Study) and (
        settings.judge.head == "fitted"
        or (settings.concept.kind == "style" and settings.judge.classifier in DOWNLOADS)
    )
    on_the_hub = isinstance(locate(model), str)
    return Inputs(
        architecture, on_the_hub, sum(map(sizes.__getitem__, judges)), head, download, tuple(notes)
    )


def count_targets(settings: Deletion) -> int:
    """With none at hand, one."""
    with suppress(Refusal):
        if settings.targets and isinstance(place := locate(settings.targets), Path):
            return len(read_images(place))
    return 1


def require_inputs(settings: Study | Deletion, monitor: Monitor) -> None:
    """Refuse a wrong path or hub name once, before the many runs that would each fail on it."""
    model, judges, others = sources_of(settings)
    for source in (model, *judges, *others):
        locate(source)
    if isinstance(settings, Deletion):
        require_images(settings)
    else:
        Vocabulary.read(settings.concept.vocabulary, settings.concept.kind)
    for source in (*others, model):
        fetch(source, monitor)
