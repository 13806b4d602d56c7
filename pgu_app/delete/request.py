"""One request as a method sees it, and the pieces that all methods share.

With γ = √ᾱ_t and σ = √(1 − ᾱ_t), the denoising loss is ℓ(y) = ‖ε_θ(γy + σε, t) − ε‖². As in
SISS, a loss is summed over an image's elements and averaged over the batch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pgu_app.config.deletion_settings import Deletion
from pgu_app.models.denoiser import Denoiser

StepLosses = Callable[[], Iterator[Tensor]]
"""Yields the parts of one step's loss. It may then change the gradients that they have left."""


def squared(x: Tensor) -> Tensor:
    return x.square().flatten(1).sum(1)


@dataclass(frozen=True)
class Rows:
    """Each row has a retained image x, a target a, and one t and ε."""

    x: Tensor
    a: Tensor
    t: Tensor
    noise: Tensor

    def __getitem__(self, which: Tensor) -> Rows:
        return Rows(self.x[which], self.a[which], self.t[which], self.noise[which])


@dataclass(frozen=True)
class DeletionRequest:
    model: Denoiser
    settings: Deletion
    forget: Tensor
    """(n, c, h, w) in [-1, 1], or latents."""
    retained: Tensor
    """The same, or pixels as bytes."""
    rng: torch.Generator
    prompt: str | None = None
    """Of the Stable Diffusion track, whose latents have no range to stay in."""
    surrogate: Callable[[], Tensor] | None = None

    def retained_images(self, which: Tensor | slice) -> Tensor:
        x = self.retained[which].to(self.model.runtime.device)
        return x / 127.5 - 1 if x.dtype == torch.uint8 else x

    def draw(self) -> Rows:
        training, device = self.settings.training, self.model.runtime.device
        (low, high), size = training.timesteps, (training.batch,)
        x = self.retained_images(torch.randint(len(self.retained), size, generator=self.rng))
        a = self.forget[torch.randint(len(self.forget), size, generator=self.rng)]
        t = torch.randint(low, high + 1, size, generator=self.rng)
        noise = torch.randn(x.shape, generator=self.rng)
        return Rows(x, a.to(device), t.to(device), noise.to(device))

    def noised(self, y: Tensor, rows: Rows) -> Tensor:
        gamma, sigma = self.model.scales(rows.t)
        return gamma * y + sigma * rows.noise

    def noise_from(self, y: Tensor, z: Tensor, t: Tensor) -> Tensor:
        """The ε that would have made z from y."""
        gamma, sigma = self.model.scales(t)
        return (z - gamma * y) / sigma

    def predict(self, z: Tensor, t: Tensor) -> Tensor:
        return self.model.noise_in(z, t, [self.prompt or ""] * len(z))

    def loss(self, y: Tensor, rows: Rows) -> Tensor:
        """ℓ(y) of each row."""
        return squared(self.predict(self.noised(y, rows), rows.t) - rows.noise)

    def accumulated(self, loss: Callable[[], Tensor]) -> Iterator[Tensor]:
        count = self.settings.training.accumulate
        return (loss() / count for _ in range(count))

    def combined(
        self,
        losses: Callable[[], tuple[Tensor, Tensor]],
        weights: Callable[[float, float, float], tuple[float, float]],
    ) -> Iterator[Tensor]:
        """StepLosses along u·G₁ + v·G₂, where (u, v) = weights(‖G₁‖², ⟨G₁, G₂⟩, ‖G₂‖²)."""
        parameters, count = [*self.model.unet.parameters()], self.settings.training.accumulate
        second = [torch.zeros_like(p) for p in parameters]
        for _ in range(count):
            one, other = losses()
            with _accumulating(parameters, second):
                (other / count).backward(inputs=parameters, retain_graph=True)
            # Its activations must go before the next pass makes its own.
            del other
            yield one / count
        first = [p.grad for p in parameters if p.grad is not None]
        pairs = (first, first), (first, second), (second, second)
        u, v = weights(*(_dot(*pair) for pair in pairs))
        torch._foreach_mul_(first, u)
        torch._foreach_add_(first, second, alpha=v)

    def shorter(self, steps: int) -> DeletionRequest:
        training = self.settings.training.model_copy(update={"steps": steps})
        return replace(self, settings=self.settings.model_copy(update={"training": training}))


@contextmanager
def _accumulating(parameters: list[Tensor], sums: list[Tensor]) -> Iterator[None]:
    """A backward pass in the block adds to `sums` in place, so no third gradient is made."""
    own = [p.grad for p in parameters]
    for p, total in zip(parameters, sums, strict=True):
        p.grad = total
    yield
    for p, gradient in zip(parameters, own, strict=True):
        p.grad = gradient


def _dot(first: list[Tensor], second: list[Tensor]) -> float:
    products = [a.flatten() @ b.flatten() for a, b in zip(first, second, strict=True)]
    return torch.stack(products).sum().item()
