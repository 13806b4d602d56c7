"""Training examples for the U-Net. Every loss is a mean squared error to a target made here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import generator
from pgu_app.models.sampling import batches, trajectory
from pgu_app.settings import Concept, Esd, prompts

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

    def __add__(self, other: "Examples") -> "Examples":
        pairs = (self.z, other.z), (self.t, other.t), (self.target, other.target)
        z, t, target = map(torch.cat, pairs)
        return Examples(z, t, target, [*self.prompts, *other.prompts])

    def split(self, size: int) -> list["Examples"]:
        cuts = (slice(rows.start, rows.stop) for rows in batches(len(self.z), size))
        return [Examples(self.z[c], self.t[c], self.target[c], self.prompts[c]) for c in cuts]


def denoising_examples(
    model: Diffusion, clean: Tensor, captions: Sequence[str], rng: torch.Generator
) -> Examples:
    """The standard diffusion loss, ‖ε_θ(z_t, t, c) − ε‖², or the same in v."""
    return Examples(*model.noised(clean, rng), captions)


def esd_examples(
    teacher: Diffusion, concept: Concept, esd: Esd, count: int, seed: int, monitor: Monitor
) -> Examples:
    """Eq. 1: target = ε*(z_t, t, ∅) − η·[ε*(z_t, t, c) − ε*(z_t, t, ∅)].

    The weights sum to 1, so the same formula holds for v. z_t lies on the teacher's own guided
    trajectory, where both predictions have just been made. So every target is known before
    training, and the teacher needs no second U-Net on the device. ESD as published takes one
    point from each trajectory; this takes a few, at independent uniform steps.
    """
    rng = generator(seed, "points")
    texts = prompts((concept.name,), concept.templates, math.ceil(count / POINTS_PER_TRAJECTORY))
    stops = torch.randint(esd.sampler.steps, (len(texts), POINTS_PER_TRAJECTORY), generator=rng)
    # Trajectories of like length share a batch, which ends at its last point.
    by_length, found = stops.amax(1).argsort(stable=True).split(esd.sampler.batch), {}
    for rows in monitor.track("Asking the base model for targets", by_length):
        steps = trajectory(teacher, texts, rows.tolist(), esd.sampler, seed, monitor)
        for index, step in zip(range(int(stops[rows].max()) + 1), steps, strict=False):
            target = step.empty - esd.eta * (step.prompted - step.empty)
            for at, slot in (stops[rows] == index).nonzero().tolist():
                row = int(rows[at])
                found[row, slot] = step.z[at].cpu(), step.t, target[at].cpu(), texts[row]
    points = [found[place] for place in sorted(found)]
    order = torch.randperm(len(points), generator=rng)[:count]
    z, t, targets, captions = zip(*(points[i] for i in order), strict=True)
    return Examples(torch.stack(z), torch.stack(t), torch.stack(targets), captions)
