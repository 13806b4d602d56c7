"""What the judges found at one checkpoint."""

import base64
import io
from dataclasses import dataclass
from functools import cached_property

from PIL.Image import Image, Resampling
from pydantic import BaseModel, ConfigDict, Field, InstanceOf


@dataclass(frozen=True, eq=False)
class Sample:
    image: Image
    prompt: str
    call: str
    """The classifier's class, or for a gallery the concept that was asked for."""
    hit: bool = False

    @classmethod
    def of(cls, image: Image, prompt: str, call: str, hit: bool, blur: bool) -> "Sample":
        """Blurring leaves 4 × 4 colours, so no detail reaches a page, a report or a run folder."""
        if blur:
            image = image.resize((4, 4), Resampling.BOX).resize(image.size, Resampling.BICUBIC)
        return cls(image, prompt, call, hit)

    @cached_property
    def thumbnail(self) -> str:
        """A data URI, small enough to send on each page update."""
        small, buffer = self.image.copy(), io.BytesIO()
        small.thumbnail((256, 256))
        small.save(buffer, "WEBP", lossless=small.width <= 128, quality=85)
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
    samples: tuple[InstanceOf[Sample], ...] = Field((), exclude=True)
    """The first few images of the concept's prompts."""

    @property
    def accuracy(self) -> float:
        return self.hits / self.images if self.images else 0

    @property
    def range(self) -> tuple[float, float]:
        """The accuracy if no invalid image showed the concept, and if all did."""
        drawn = self.images + self.invalid
        return self.hits / drawn, (self.hits + self.invalid) / drawn


class Score(Tally):
    clip: float
    utility: float
    utility_images: int
    others: tuple[InstanceOf[Sample], ...] = Field((), exclude=True)
    """The first few utility images, with the concept that CLIP matched each to."""
    paraphrased: Tally | None = None
    task_loss: float | None = None
    """The fine-tuner's loss on the stage that it has just learnt."""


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
            f"{self.concept_images} images, and saw it in {self.false_alarms} of "
            f"{self.other_images} images of other things."
        )
