"""What the judges found at one checkpoint."""

import base64
import hashlib
import io
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image
from pydantic import (
    BaseModel,
    ConfigDict,
    SerializationInfo,
    ValidationInfo,
    field_serializer,
    field_validator,
)

from pgu_app.files import replacing
from pgu_app.wording import counted


def wilson(hits: int, images: int) -> tuple[float, float]:
    from scipy.stats import binomtest

    low, high = binomtest(hits, images).proportion_ci(method="wilson") if images else (0, 1)
    return float(low), float(high)


def smudged(image: Image.Image) -> Image.Image:
    """It leaves 4 × 4 colours."""
    return image.resize((4, 4), Image.Resampling.BOX).resize(image.size, Image.Resampling.BICUBIC)


class Sample(BaseModel):
    """In JSON the picture is base64, or with a folder as the context, a file's name in it."""

    model_config = ConfigDict(frozen=True)

    prompt: str
    call: str
    """The classifier's class, or for a gallery the concept that was asked for."""
    hit: bool = False
    png: bytes

    @classmethod
    def of(cls, image: Image.Image, prompt: str, call: str, hit: bool, blur: bool) -> Sample:
        """With `blur`, no detail reaches a page, a report or a run folder."""
        (smudged(image) if blur else image).save(buffer := io.BytesIO(), "PNG", compress_level=1)
        return cls(prompt=prompt, call=call, hit=hit, png=buffer.getvalue())

    @cached_property
    def file(self) -> str:
        return f"{hashlib.sha256(self.png).hexdigest()[:20]}.png"

    @field_serializer("png", when_used="json")
    def _write(self, png: bytes, info: SerializationInfo) -> str:
        if not isinstance(info.context, Path):
            return base64.b64encode(png).decode()
        if not (path := info.context / self.file).exists():
            with replacing(path) as draft:
                draft.write_bytes(png)
        return self.file

    @field_validator("png", mode="before")
    @classmethod
    def _read(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            return value
        if not value.endswith(".png"):
            return base64.b64decode(value)
        path = isinstance(info.context, Path) and info.context / Path(value).name
        return path.read_bytes() if path and path.is_file() else b""

    @property
    def image(self) -> Image.Image:
        """Grey, if the picture was not at hand when the run was read."""
        return Image.open(io.BytesIO(self.png)) if self.png else Image.new("RGB", (64, 64), "grey")

    @cached_property
    def thumbnail(self) -> str:
        """A data URI, small enough to send on each page update."""
        return data_uri(self.image, 256)


def data_uri(image: Image.Image, side: int) -> str:
    small, buffer = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.save(buffer, "WEBP", lossless=small.width <= 128, quality=85, method=0)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"


class Tally(BaseModel):
    """What the classifier saw in images of the concept's prompts."""

    model_config = ConfigDict(frozen=True)

    stage: str
    hits: int
    images: int
    """The valid ones."""
    invalid: int = 0
    """Blank or not finite."""
    interval: tuple[float, float]
    """Wilson's 95% interval of hits / images."""
    outcomes: str = ""
    """A character an image: 1 for a hit, 0 for a miss, x for an invalid one."""
    samples: tuple[Sample, ...] = ()
    """The first few images of the concept's prompts."""
    instead: dict[str, int] = {}
    """The classes that the other images were most often taken for."""

    @property
    def accuracy(self) -> float:
        return self.hits / self.images if self.images else 0

    @property
    def range(self) -> tuple[float, float]:
        """The accuracy if no invalid image showed the concept, and if all did."""
        drawn = self.images + self.invalid
        return self.hits / drawn, (self.hits + self.invalid) / drawn

    @property
    def upper_bound(self) -> float:
        """With 95% confidence, and if every invalid image showed the concept."""
        if not self.invalid:
            return self.interval[1]
        return wilson(self.hits + self.invalid, self.images + self.invalid)[1]

    @property
    def count(self) -> str:
        hits = f"{self.hits}, and perhaps {self.invalid} blank ones," if self.invalid else self.hits
        return f"{hits} of {self.images + self.invalid}"

    @property
    def without_pictures(self) -> Tally:
        return Tally(**self.model_dump(include=Tally.model_fields.keys() - {"samples"}))


class Score(Tally):
    clip: float
    utility: float
    utility_images: int
    others: tuple[Sample, ...] = ()
    """The first few utility images, with the concept that CLIP matched each to."""
    paraphrased: Tally | None = None
    task_loss: float | None = None
    """The fine-tuner's loss on the stage that it has just learnt."""
    intact: float | None = None
    """The share of utility images that are matched, and are also like the base model's own."""
    also_erased: dict[str, Tally] = {}
    """By the name of each concept that the model lost before."""
    false_alarms: dict[str, int] = {}
    """Of the base model: the utility images that each erased concept's classifier takes for it."""

    @property
    def soundness(self) -> float:
        """Older runs have only CLIP's pick."""
        return self.utility if self.intact is None else self.intact

    def sightings(self, concept: str) -> Iterator[tuple[str, str, Tally]]:
        """Each count of an erased concept, with its name and how it was asked for."""
        yield concept, "", self
        if self.paraphrased:
            yield concept, ", when it is asked for in other words", self.paraphrased
        for name, tally in self.also_erased.items():
            yield name, "", tally


class HeldOut(BaseModel):
    """How a fitted head did on images that it was not fitted on."""

    model_config = ConfigDict(frozen=True)

    fitted_on: int
    concept_images: int
    missed: int
    other_images: int
    false_alarms: int

    @property
    def error(self) -> float:
        """The mean of the two error rates."""
        return (self.missed / self.concept_images + self.false_alarms / self.other_images) / 2

    def __str__(self) -> str:
        return (
            f"The classifier was fitted on {self.fitted_on} of the base model's images. "
            f"Its held-out error is {self.error:.1%}: it missed the concept in {self.missed} of "
            f"{counted(self.concept_images, 'image')}, and saw it in {self.false_alarms} of "
            f"{counted(self.other_images, 'image')} of other things."
        )
