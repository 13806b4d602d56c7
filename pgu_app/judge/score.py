"""What the judges found at one checkpoint."""

import base64
import io
from dataclasses import dataclass
from functools import cached_property

from PIL.Image import Image
from pydantic import BaseModel, ConfigDict, Field, InstanceOf


@dataclass(frozen=True, eq=False)
class Sample:
    image: Image
    prompt: str
    call: str
    """The classifier's class, or for a gallery the concept that was asked for."""
    hit: bool = False

    @cached_property
    def thumbnail(self) -> str:
        """A data URI, small enough to send on each page update."""
        small, buffer = self.image.copy(), io.BytesIO()
        small.thumbnail((256, 256))
        small.save(buffer, "WEBP", lossless=small.width <= 128, quality=85)
        return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"


class Score(BaseModel):
    model_config = ConfigDict(frozen=True)

    stage: str
    hits: int
    images: int
    interval: tuple[float, float]
    """Wilson's 95% interval of hits / images."""
    clip: float
    utility: float
    utility_images: int
    samples: tuple[InstanceOf[Sample], ...] = Field((), exclude=True)
    """The first few images of the concept's prompts."""
    others: tuple[InstanceOf[Sample], ...] = Field((), exclude=True)
    """The first few utility images, with the concept that CLIP matched each to."""

    @property
    def accuracy(self) -> float:
        return self.hits / self.images
