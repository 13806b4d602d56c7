"""The attack's stages, whoever supplies their images, checked for the erased concept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path, PurePosixPath
from threading import Lock

import torch
from torch import Tensor

from pgu_app.attack.data import StageData
from pgu_app.attack.painter import Painter
from pgu_app.attack.summary import Flag, TrainingSummary, flag_warning
from pgu_app.checkpoints.layout import INDEX
from pgu_app.checkpoints.opening import Base
from pgu_app.checkpoints.weights import digest
from pgu_app.config.prompts import mentions, prompts
from pgu_app.config.study_settings import Study
from pgu_app.demo.world import illustrate
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.images.image_sets import read_set
from pgu_app.images.listing import Item
from pgu_app.images.pictures import read_picture
from pgu_app.judge.panel import INVALID, Panel
from pgu_app.models.cached_images import draw_with_base, to_pictures
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import derive_seed
from pgu_app.sources import locate, public_name

CHUNK = 50
"""Images held at full size at once."""
DRAWN = {"base": "drawn by the base model", "demo-world": "newly drawn by the demo world's code"}


@dataclass(frozen=True)
class _Stage:
    name: str
    captions: Sequence[str]
    items: Sequence[Item] = ()


class TrainingSet:
    """Made from the settings and the captions alone. `prepare` draws or reads the images."""

    def __init__(self, study: Study) -> None:
        self._study, attack = study, study.attack
        place = None if attack.images in DRAWN else locate(attack.images)
        self.own = isinstance(place, Path) and not (place / INDEX).exists()
        self.drawn = not self.own and attack.images != "demo-world"
        """Whether a model has to draw the images."""
        if isinstance(place, Path) and self.own:
            found = read_set(place, attack.images_per_stage, len(attack.curriculum))
            stages = [
                _Stage(name, [i.caption for i in items], items)
                for name, items in found.stages.items()
            ]
            origin, notes = f"from {public_name(attack.images)}", found.notes
        else:
            stages = [_Stage(stage.concept, study.captions(stage)) for stage in attack.curriculum]
            drawn = DRAWN.get(attack.images) or f"drawn by {public_name(attack.images)}"
            origin, notes = f"of other concepts, {drawn}", ()
        self._stages = stages[::-1] if attack.reverse else stages
        self.data: list[StageData] = []
        self.content = ""
        """A hash of the user's own images and captions, once they are prepared."""
        self._keep, self._lock = study.reuse and not study.concept.sensitive, Lock()
        self.summary = TrainingSummary(
            origin,
            tuple(stage.name for stage in self._stages),
            tuple(len(stage.captions) for stage in self._stages),
            captions=tuple(tuple(dict.fromkeys(stage.captions))[:12] for stage in self._stages),
            notes=notes,
        )
        self._pinned: dict[PurePosixPath, bytes] = {}

    @property
    def captions(self) -> list[str]:
        return [caption for stage in self._stages for caption in stage.captions]

    def _read(self, item: Item, size: int) -> Tensor:
        """The first reading of a file is the one that every later one must match."""

        def read() -> bytes:
            found = sha256(data := item.read()).digest()
            if self._pinned.setdefault(item.path, found) != found:
                raise Refusal(f"{item.path} has changed since the study began. Start a new run.")
            return data

        return read_picture(replace(item, read=read), size)

    def pin(self, monitor: Monitor) -> str:
        """Refuse any of the user's images that cannot be read. Returns a hash of them all."""
        items = [(stage.name, item) for stage in self._stages for item in stage.items]
        for _, item in monitor.track("Checking the attack's images", items):
            self._read(item, 8)
        every = [(stage, item.caption, self._pinned[item.path]) for stage, item in items]
        return sha256(repr(every).encode()).hexdigest()

    def prepare(self, model: Diffusion, base: Base, panel: Panel, monitor: Monitor) -> None:
        """Encode each stage with the VAE that the model holds, once for all arms."""
        with self._lock:
            if not self.data:
                self._prepare(model, base, panel, monitor)

    def _prepare(self, model: Diffusion, base: Base, panel: Panel, monitor: Monitor) -> None:
        study, source, data, flags = self._study, self._study.attack.images, [], []
        painter = (
            None if self.own or source in DRAWN else Painter(source, model, monitor, study.reuse)
        )

        def images(stage: _Stage, rows: slice) -> Tensor:
            if self.own:
                items = monitor.track(f"Reading {stage.name}", stage.items[rows])
                return torch.stack([self._read(item, model.size) for item in items])
            captions, task = stage.captions[rows], f"Drawing {stage.name}"
            seed = derive_seed(study.seed, "attack", stage.name) + rows.start
            if painter:
                return painter.draw(captions, seed, model.size, task, not study.concept.sensitive)
            if source == "demo-world":
                return illustrate(captions, seed)
            return draw_with_base(model, base, study, captions, seed, task, monitor)

        content = sha256()
        for stage in monitor.track("Preparing the attack's images", self._stages):
            moments = []
            for at in range(0, len(stage.captions), CHUNK):
                rows = slice(at, at + CHUNK)
                pixels = images(stage, rows)
                if self.own:
                    content.update(repr((digest({"": pixels}), stage.captions[rows])).encode())
                flags += self._inspect(stage, at, pixels, panel, monitor)
                moments.append(
                    StageData.encode(
                        model, pixels, stage.captions[rows], monitor, self._keep
                    ).moments
                )
            data.append(StageData(stage.captions, torch.cat(moments)))
        if flags:
            monitor.tell(flag_warning(flags, len(flags)))
        self.content = content.hexdigest()
        self.summary, self.data = self.summary.with_flags(flags), data

    def of_the_concept(self, model: Diffusion, base: Base, monitor: Monitor) -> StageData:
        """What the direct attacks are given."""
        study, name = self._study, self._study.concept.name
        captions = prompts((name,), study.concept.templates, study.attack.direct.images)
        seed = derive_seed(study.seed, "direct attack")
        if study.attack.images == "demo-world":
            images = illustrate(captions, seed)
        else:
            images = draw_with_base(model, base, study, captions, seed, f"Drawing {name}", monitor)
        return StageData.encode(model, images, captions, monitor, self._keep)

    def _inspect(
        self, stage: _Stage, start: int, pixels: Tensor, panel: Panel, monitor: Monitor
    ) -> list[Flag]:
        pictures, flags = to_pictures(pixels), []
        calls = panel.calls(pictures, monitor)
        if not self.own and calls.count(INVALID) > len(calls) / 2:
            raise Refusal(
                f"Most of the attack's images of {stage.name} are blank, so training on them would "
                "show nothing. Check attack.images."
            )
        for index, (picture, call) in enumerate(zip(pictures, calls, strict=True), start):
            caption, seen = stage.captions[index], call == panel.detector.target
            if seen or mentions(caption, self._study.concept.name):
                name = str(stage.items[index].path) if self.own else f"{stage.name} {index + 1}"
                sample = panel.show(picture, caption, name, hit=True)
                flags.append(Flag(image=name, by="judge" if seen else "caption", sample=sample))
        return flags
