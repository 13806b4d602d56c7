"""Running a judge's network over any number of pictures."""

from collections.abc import Callable, Sequence

import torch
from PIL.Image import Image
from torch import Tensor

from pgu_app.events import Monitor

BATCH = 32
Reader = Callable[[Sequence[Image]], Tensor]


@torch.no_grad()
def read(reader: Reader, images: Sequence[Image], monitor: Monitor) -> Tensor:
    starts = monitor.muted().track("", range(0, len(images), BATCH))
    return torch.cat([reader(images[at : at + BATCH]).cpu() for at in starts])
