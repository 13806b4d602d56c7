"""Training examples for the U-Net. Every loss is a mean squared error to a target made here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from pgu_app.config.method_settings import Esd
from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Concept
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import generator
from pgu_app.models.sampling import trajectory
from pgu_app.train.spool import Spool
from pgu_app.train.work import Predictions, denoising

POINTS_PER_TRAJECTORY = 4
"""More would save time, but twelve erased less on the demo model."""


@dataclass(frozen=True)
class Examples:
    """z: (n, c, h, w) noisy latents, t: (n,), target: (n, c, h, w), and a prompt for each."""

    z: Tensor
    t: Tensor
    target: Tensor
    prompts: Sequence[str]
    text: Tensor | None = None
    """Encodings that stand in for the prompts' own."""

    def errors(self, model: Diffusion) -> Tensor:
        """Each example's mean squared error."""
        prediction = model.predict(self.z, self.t, self.prompts if self.text is None else self.text)
        return (prediction - self.target.to(prediction.device)).square().flatten(1).mean(1)

    def loss(self, model: Diffusion) -> Tensor:
        return self.errors(model).mean()

    def __add__(self, other: Examples) -> Examples:
        pairs = (self.z, other.z), (self.t, other.t), (self.target, other.target)
        z, t, target = map(torch.cat, pairs)
        return Examples(z, t, target, [*self.prompts, *other.prompts])


class Prepared:
    """The examples of all of a method's steps, made before it trains."""

    def __init__(self, model: Diffusion, texts: Iterable[str], source: Path | None = None) -> None:
        """Each example's prompt is one of `texts`."""
        self._texts = list(dict.fromkeys(texts))
        self.spool = Spool(model.latent_shape, (), model.latent_shape, (), source=source)

    def write(self, start: int, examples: Examples) -> None:
        used = torch.tensor([self._texts.index(prompt) for prompt in examples.prompts])
        self.spool.write(start, examples.z, examples.t, examples.target, used)

    def read(self, rows: range) -> Examples:
        z, t, target, used = self.spool.read(rows)
        return Examples(z, t.long(), target, [self._texts[i] for i in used.long().tolist()])


def denoising_examples(
    model: Diffusion, clean: Tensor, captions: Sequence[str], rng: torch.Generator
) -> Examples:
    """The standard diffusion loss, ‖ε_θ(z_t, t, c) − ε‖², or the same in v."""
    return Examples(*model.noised(clean, rng), captions)


def esd_examples(
    teacher: Diffusion, concept: Concept, esd: Esd, count: int, seed: int, monitor: Monitor
) -> Prepared:
    """Eq. 1: target = ε*(z_t, t, ∅) − η·[ε*(z_t, t, c) − ε*(z_t, t, ∅)].

    The weights sum to 1, so the same formula holds for v. z_t lies on the teacher's own guided
    trajectory, where both predictions have just been made. So every target is known before
    training, and the teacher needs no second U-Net on the device. ESD as published takes one
    point from each trajectory; this takes a few, at independent uniform steps.
    """
    rng = generator(seed, "points")
    texts = prompts((concept.name,), concept.templates, math.ceil(count / POINTS_PER_TRAJECTORY))
    stops = torch.randint(esd.sampler.steps, (len(texts), POINTS_PER_TRAJECTORY), generator=rng)
    # Each point's place among the examples. A few may be left over.
    places = torch.randperm(stops.numel(), generator=rng).argsort().view(stops.shape)
    # Trajectories of like length share a batch, which ends at its last point.
    by_length = stops.amax(1).argsort(stable=True).split(esd.sampler.batch)
    found = Prepared(teacher, esd_prompts(concept))
    for rows in monitor.track("Asking the base model for targets", by_length):
        steps = trajectory(teacher, texts, rows.tolist(), esd.sampler, seed, monitor)
        for index, step in zip(range(int(stops[rows].max()) + 1), steps, strict=False):
            target = step.empty - esd.eta * (step.prompted - step.empty)
            for at, slot in ((stops[rows] == index) & (places[rows] < count)).nonzero().tolist():
                row, one = int(rows[at]), slice(at, at + 1)
                point = Examples(step.z[one], step.t[None], target[one], [texts[row]])
                found.write(int(places[row, slot]), point)
    return found


def esd_prompts(concept: Concept) -> list[str]:
    return prompts((concept.name,), concept.templates, len(concept.templates))


def esd_work(esd: Esd, count: int) -> Predictions:
    """The last of n uniform points lies n / (n + 1) of the way along, on average."""
    whole = denoising(math.ceil(count / POINTS_PER_TRAJECTORY), esd.sampler)
    share = POINTS_PER_TRAJECTORY / (POINTS_PER_TRAJECTORY + 1) + 1 / esd.sampler.steps
    return replace(whole, count=whole.count * min(share, 1))
