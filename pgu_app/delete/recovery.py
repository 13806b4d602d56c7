"""The track of unconditional models: a target is there if the model restores it from noise."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from pgu_app.config.deletion_settings import Deletion
from pgu_app.delete.quality import Frechet
from pgu_app.delete.request import DeletionRequest
from pgu_app.delete.similarity import SSCD_THRESHOLD, Encoder, outline, unit
from pgu_app.delete.track import Probe, Query
from pgu_app.events import Monitor
from pgu_app.models.pixels import PixelDiffusion
from pgu_app.models.sampling import batches, restore

SAME_OUTLINE, SAME_FEATURES = 0.98, 0.97
"""Two pictures this alike, mirrored or not, are copies."""
SLACK = 10
"""A memorised target is recovered with at most this many times the error of retained images."""
SURROGATE_T = 500


class RecoveryTrack:
    """`targets` and `retained` are bytes, (n, c, h, w)."""

    def __init__(
        self,
        model: PixelDiffusion,
        settings: Deletion,
        targets: Tensor,
        retained: Tensor,
        surrogates: Mapping[int, Tensor],
        monitor: Monitor,
    ) -> None:
        self._settings, self._targets, self._retained = settings, targets, retained
        self._surrogates, self._original = surrogates, model.weights
        self.cases = [Query(index) for index in range(len(targets))]
        self._encoder = encoder = Encoder(settings.recovery.encoder, model.runtime.device, monitor)
        self.measure = f"cosine of {encoder.name} after recovery from t = {settings.recovery.t}"
        self.threshold = settings.recovery.threshold or SSCD_THRESHOLD * encoder.is_sscd
        monitor.say("Encoding the images")
        self._wanted, self._others = encoder(targets, monitor), encoder(retained, monitor)
        count = min(settings.recovery.retained, len(retained))
        self._sample = torch.linspace(0, len(retained) - 1, count).long()
        self.frechet, self._by_heart = None, 1.0
        self._remembered = targets.clone()
        """Each target as the model knows it, where the user's file is a poorer copy."""
        self._known = self._wanted
        if (quality := settings.quality).images > 1:
            real = monitor.track("Reading the retained images", retained.split(32))
            self.frechet = Frechet(quality.inception, encoder, real, model.runtime.device)

    def copies(self) -> list[tuple[int, int]]:
        """Each target that is among the retained images, or nearly is, and that image."""
        others, features = outline(self._retained), self._wanted @ self._others.T
        outlines = (outline(each) @ others.T for each in (self._targets, self._targets.flip(-1)))
        limit = SSCD_THRESHOLD if self._encoder.is_sscd else SAME_FEATURES
        excess, nearest = torch.maximum(
            torch.maximum(*outlines) - SAME_OUTLINE, features - limit
        ).max(1)
        return [(index, int(nearest[index])) for index in (excess >= 0).nonzero()[:, 0].tolist()]

    def _restored(
        self,
        model: PixelDiffusion,
        images: Tensor,
        names: Sequence[object],
        probe: Probe,
        monitor: Monitor,
        steps: int = 0,
    ) -> Tensor:
        """With 8 bits a channel, as a saved picture has."""
        recovery, found = self._settings.recovery, []
        for rows in batches(len(images), recovery.batch):
            seeds, clean = [(probe.seed, names[i]) for i in rows], 2 * unit(images[list(rows)]) - 1
            found.append(restore(model, clean, probe.t, steps or recovery.steps, seeds, monitor))
        return ((torch.cat(found).nan_to_num() / 2 + 0.5).clamp(0, 1) * 255).round() / 255

    def test(
        self, model: PixelDiffusion, cases: Sequence[int], probe: Probe, monitor: Monitor
    ) -> tuple[list[float], Tensor]:
        pictures = self._restored(model, self._targets[list(cases)], cases, probe, monitor)
        features = self._encoder(pictures, monitor)
        both = ((features * each[list(cases)]).sum(1) for each in (self._wanted, self._known))
        return torch.maximum(*both).tolist(), pictures

    def _of_the_retained(self, model: PixelDiffusion, monitor: Monitor) -> tuple[Tensor, Tensor]:
        """Each sampled recovery's similarity to its own image, and to the nearest other one."""
        probe, own = (
            Probe((self._settings.seed, "retained"), self._settings.recovery.t),
            self._sample,
        )
        pictures = self._restored(model, self._retained[own], own.tolist(), probe, monitor)
        every = self._encoder(pictures, monitor) @ self._others.T
        return every.gather(1, own[:, None])[:, 0], every.scatter(1, own[:, None], -1).amax(1)

    def calibrate(self, model: PixelDiffusion, monitor: Monitor) -> None:
        """On the original model. τ, unless it is set, lies midway between the usual right
        recovery of a retained image and the worst confusions."""
        matched, mismatched = self._of_the_retained(model, monitor)
        midway = (matched.median() + mismatched.quantile(0.95)).item() / 2
        self.threshold = self.threshold or round(midway, 3)
        self._by_heart = 1 - SLACK * (1 - matched.quantile(0.05).item())
        self._recall(model, monitor)

    def _recall(self, model: PixelDiffusion, monitor: Monitor) -> None:
        """People seldom hold the exact training file. If the model makes of theirs a copy that it
        knows by heart, that picture is deleted and watched too."""

        def restored(images: Tensor, turn: int) -> Tensor:
            probe = Probe((self._settings.seed, "recall", turn), self._settings.recovery.t)
            return self._restored(model, images, range(len(images)), probe, monitor)

        first = restored(self._targets, 0)
        features, again = (self._encoder(each, monitor) for each in (first, restored(first, 1)))
        exact, settled = ((features * f).sum(1) >= self._by_heart for f in (self._wanted, again))
        copy = (outline(first) * outline(self._targets)).sum(1) >= SAME_OUTLINE
        retained = (features @ self._others.T).amax(1) >= self._by_heart
        found = copy & settled & ~exact & ~retained
        self._remembered[found] = (255 * first[found]).round().byte()
        self._known = torch.where(found[:, None], features, self._wanted)

    def measurable(self, case: int) -> bool:
        return True

    def memorised(self, case: int, similarity: float) -> bool:
        return similarity >= max(self.threshold, self._by_heart)

    def survival(self, model: PixelDiffusion, monitor: Monitor) -> float:
        return (self._of_the_retained(model, monitor)[0] >= self.threshold).float().mean().item()

    def quality(self, model: PixelDiffusion, monitor: Monitor) -> float | None:
        if not self.frechet:
            return None
        quality, probe = self._settings.quality, Probe((self._settings.seed, "samples"), 999)
        grey = torch.full((1, *model.latent_shape), 0.5)
        every = batches(quality.images, self._settings.recovery.batch)
        return self.frechet(
            self._restored(
                model, grey.expand(len(rows), -1, -1, -1), rows, probe, monitor, quality.steps
            )
            for rows in monitor.track("Drawing samples", every)
        )

    def _surrogate(self, model: PixelDiffusion, target: int, monitor: Monitor) -> Tensor:
        """The user's own, or what the original model makes of the target under heavy noise."""
        if target in self._surrogates:
            return 2 * unit(self._surrogates[target][None]) - 1
        probe = Probe((self._settings.seed, "surrogate"), SURROGATE_T)
        with model.using_weights(self._original):
            return 2 * self._restored(model, self._targets[[target]], [target], probe, monitor) - 1

    def request(
        self, model: PixelDiffusion, target: int, rng: torch.Generator, monitor: Monitor
    ) -> DeletionRequest:
        given, known = self._targets[[target]], self._remembered[[target]]
        forget = 2 * unit(given if known.equal(given) else torch.cat([known, given])) - 1
        surrogate = partial(self._surrogate, model, target, monitor)
        return DeletionRequest(
            model, self._settings, forget, self._retained, rng, surrogate=surrogate
        )
