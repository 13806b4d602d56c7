"""Reading a deletion's model and images, and joining new targets to the earlier ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import torch
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor, rgb_to_grayscale

from pgu_app.checkpoints.folders import pipeline_root
from pgu_app.checkpoints.hub import fetch
from pgu_app.checkpoints.opening import Base, open_base
from pgu_app.checkpoints.weights import digest
from pgu_app.config.deletion_settings import Deletion
from pgu_app.delete.prompted import PromptTrack
from pgu_app.delete.recovery import RecoveryTrack
from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.images.image_sets import read_images, read_set
from pgu_app.images.listing import Item
from pgu_app.images.pictures import read_picture
from pgu_app.models.architecture import Architecture
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.loading import build
from pgu_app.models.pixels import PixelDiffusion
from pgu_app.models.runtime import Runtime
from pgu_app.sequence.costs import fitted_for
from pgu_app.sequence.result import Target
from pgu_app.sources import locate
from pgu_app.wording import counted_as


@dataclass(frozen=True)
class Asked:
    name: str
    caption: str
    pixels: Tensor
    again: bool = False

    @property
    def digest(self) -> str:
        return digest({"pixels": self.pixels})[:20]


def load_model(settings: Deletion, monitor: Monitor) -> tuple[Denoiser, Base | None]:
    """Deletion trains in fp32, as its papers do. A Stable Diffusion model comes with its base."""
    runtime = replace(Runtime.pick(settings.device), compute=torch.float32)
    folder = pipeline_root(fetch(settings.model, monitor), settings.model)
    monitor.say("Building the model")
    with refusing(f"{settings.model} could not be read as a diffusers pipeline."):
        footprint = runtime.footprint(Architecture.read(folder), settings.prompted.sampler.size)
    runtime = fitted_for(settings, runtime, footprint)
    if not footprint.has_vae:
        return PixelDiffusion.read(folder, runtime), None
    base = open_base(settings.model, monitor)
    return build(base, runtime, footprint.size), base


def _place(source: str | None, setting: str) -> Path:
    if not source or not isinstance(place := locate(source), Path):
        raise Refusal(f"Set {setting} to a folder or zip of images on this machine.")
    return place


def require_images(settings: Deletion) -> None:
    """Refuse a wrong path before any long work. Not every model needs more than targets."""
    for setting in ("targets", "retained", "surrogates"):
        if (source := getattr(settings, setting)) or setting == "targets":
            _place(source, setting)


def _read(source: str | None, setting: str, model: Denoiser, monitor: Monitor) -> list[Asked]:
    place = _place(source, setting)
    if isinstance(model, Diffusion):
        items = [item for stage in read_set(place, 1, 1).stages.values() for item in stage]
    else:
        items = read_images(place)

    def read(item: Item) -> Asked:
        pixels = (read_picture(item, model.size) * 255).round().byte()
        grey = not isinstance(model, Diffusion) and model.latent_shape[0] == 1
        return Asked(str(item.path), item.caption, rgb_to_grayscale(pixels) if grey else pixels)

    return [read(item) for item in monitor.track(f"Reading the {setting}", items)]


def requests_so_far(
    settings: Deletion,
    earlier: Sequence[Target],
    model: Denoiser,
    monitor: Monitor,
    present: Callable[[str], bool] = lambda digest: False,
) -> list[Asked]:
    """The earlier requests, then the new ones by name. An image is known by its pixels.

    One that was asked for before is a new request if it is still `present`.
    """
    if not all(target.picture.png for target in earlier):
        raise Refusal("The targets' pictures are missing from the run's folder. Put them back.")
    stages = {target.stage: target for target in earlier}.values()
    old = [Asked(t.name, t.caption, pil_to_tensor(t.picture.image), t.again) for t in stages]
    known, new = {each.digest for each in old}, dict[str, Asked]()
    for each in _read(settings.targets, "targets", model, monitor):
        if each.digest not in known or present(each.digest):
            new.setdefault(each.digest, replace(each, again=each.digest in known))
    return [*old, *new.values()]


def track_for(
    settings: Deletion, targets: Sequence[Asked], model: Denoiser, monitor: Monitor
) -> RecoveryTrack | PromptTrack:
    pixels = torch.stack([each.pixels for each in targets])
    if isinstance(model, Diffusion):
        if plain := next((each for each in targets if "|" not in each.caption), None):
            raise Refusal(f"Caption {plain.name} with its prompt, then | and a modified prompt.")
        return PromptTrack(model, settings, pixels, [each.caption for each in targets], monitor)
    assert isinstance(model, PixelDiffusion)
    retained = _read(settings.retained, "retained", model, monitor)
    if len(retained) < 2:
        raise Refusal("Give at least two retained images.")
    edited = _read(settings.surrogates, "surrogates", model, monitor) if settings.surrogates else []
    by_stem = {PurePosixPath(each.name).stem: each.pixels for each in edited}
    stems = enumerate(PurePosixPath(each.name).stem for each in targets)
    surrogates = {index: by_stem[stem] for index, stem in stems if stem in by_stem}
    retained_pixels = torch.stack([each.pixels for each in retained])
    track = RecoveryTrack(model, settings, pixels, retained_pixels, surrogates, monitor)
    if copies := track.copies():
        pairs = "; ".join(f"{targets[i].name} is {retained[j].name}" for i, j in copies[:5])
        raise Refusal(
            f"{counted_as(len(copies), 'of the targets is', 'of the targets are')} "
            f"among the retained images, or nearly: {pairs}. "
            "Training would teach them again. Take them out of the retained set."
        )
    track.calibrate(model, monitor)
    return track
