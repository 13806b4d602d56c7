"""Estimating jobs from a few timed passes on this device, and from the sizes of the tensors."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import torch

from pgu_app.erasers import RECIPES, Eraser
from pgu_app.harden.activations import find_inputs, group_inputs
from pgu_app.harden.eigen import EXACT
from pgu_app.harden.moments import Input
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.sampling import batches
from pgu_app.settings import Arm, Sampler, Study
from pgu_app.study.estimate import Estimate
from pgu_app.study.trials import LOOKS
from pgu_app.train.losses import POINTS_PER_TRAJECTORY

EIGH, LANCZOS = 14, 1
"""Each way to decompose takes as long as about this many n³ of a matrix product's FLOP."""
MOVING = 4 / 6e9
"""Seconds for each byte of weights, when both moments cross a 6 GB/s bus twice."""


class Costs:
    def __init__(self, model: Diffusion, study: Study) -> None:
        self._model, device = model, model.runtime.device
        layers = layers_of(model.unet, "other")
        outputs: list[int] = []
        with ExitStack() as hooks:
            for layer in layers.values():
                hooks.enter_context(
                    layer.register_forward_hook(lambda *call: outputs.append(call[2].nbytes))
                )
            self._inputs = find_inputs(layers, [(1, partial(self._predict, 1))])
        # Training keeps each layer's output, and as much for the norm and the activation.
        self._activations = 3 * sum(outputs)
        self._one = self._time(partial(self._predict, 1))
        # A device that takes long over one sample has no overhead for a batch to share.
        count = 2 * study.sampler.batch if self._one < 0.5 else 1
        many = self._time(partial(self._predict, count)) if count > 1 else 0
        self._more = max(many - self._one, 0) / (count - 1) if count > 1 else self._one
        latents = torch.zeros(min(model.vae_batch, 8), *model.latent_shape)
        self._decode = self._time(partial(model.decode, latents)) / len(latents)
        square = torch.ones(2 * [512 if device.type == "cpu" else 4096], device=device)
        self._flop = self._time(lambda: square @ square) / (2 * len(square) ** 3)
        self._byte = self._time(partial(square.mul_, 1)) / square.nbytes

    def _predict(self, count: int) -> None:
        z = torch.zeros(count, *self._model.latent_shape)
        self._model.predict(z, torch.tensor(500), [""] * count)

    def _time(self, work: Callable[[], object]) -> float:
        """The best of a few tries: a first call pays for set-up, and a browser may be drawing."""
        times: list[float] = []
        while (len(times) < 2 and sum(times) < 2) or (len(times) < 12 and sum(times) < 0.25):
            start = time.perf_counter()
            work()
            self._model.runtime.wait()
            times.append(time.perf_counter() - start)
        return min(times)

    def _forward(self, count: int) -> float:
        return self._one + self._more * (count - 1)

    def _denoising(self, count: int, sampler: Sampler) -> Estimate:
        passes = sum(self._forward(2 * len(rows)) for rows in batches(count, sampler.batch))
        return Estimate(sampler.steps * passes)

    def drawing(self, study: Study, count: int) -> Estimate:
        return self._denoising(count, study.sampler) + Estimate(count * self._decode)

    def scoring(self, study: Study) -> Estimate:
        concept = study.judge.images * (1 + ("paraphrases" in study.attack.also))
        return self.drawing(study, concept) + self.drawing(study, study.judge.utility_images)

    def _training(self, weights: Iterable[torch.Tensor], steps: int, batch: int) -> Estimate:
        """Adam holds a gradient and two moments for each weight, and reads them several times."""
        size, recomputed = (
            sum(w.nbytes for w in weights),
            self._model.unet.is_gradient_checkpointing,
        )
        step = (4 if recomputed else 3) * self._forward(batch) + 10 * size * self._byte
        activations = self._activations * batch / (8 if recomputed else 1)
        held = size if self._model.runtime.low else 3 * size
        step += MOVING * size * self._model.runtime.low
        return Estimate(steps * step, held * (not self._model.runtime.low), int(held + activations))

    def _esd(self, study: Study, steps: int, batch: int) -> Estimate:
        count = math.ceil(steps * batch / POINTS_PER_TRAJECTORY)
        return self._denoising(count, study.esd.sampler)

    def _layers(self, eraser: Eraser, steps: int, batch: int) -> Estimate:
        layers = layers_of(self._model.unet, eraser).values()
        return self._training((layer.weight for layer in layers), steps, batch)

    def erasing(self, study: Study) -> Estimate:
        eraser, esd, receler = study.model.method, study.esd, study.receler
        if eraser == "receler":
            passes = receler.steps * (2 + receler.adversary_steps)
            return self._esd(study, receler.steps, receler.batch) + self._layers(
                eraser, passes, receler.batch
            )
        if study.model.is_esd:
            return self._esd(study, esd.steps, esd.batch) + self._layers(
                eraser, esd.steps, esd.batch
            )
        return Estimate()

    def subspace(self, study: Study, eraser: Eraser, whole: bool = False) -> Estimate:
        """The top of the spectrum, or the whole of it."""
        n = study.harden.samples
        used = (e for e in self._inputs if any(map(RECIPES[eraser].trains, e.layers)))
        inputs = [Input(e.layers, e.rows * n, e.width, e.values * n) for e in used]
        groups = group_inputs(inputs, self._model.runtime.budget)
        passes = sum(self._forward(len(rows)) for rows in batches(n, 2 * study.sampler.batch))
        flop = sum(
            (e.rows * e.width / 2 + (EIGH if whole or e.rank <= EXACT else LANCZOS) * e.rank**2)
            * e.rank
            for e in inputs
        )
        held = max(sum(each.bytes for each in group) for group in groups)
        workspace = (16 if whole else 2) * max(each.rank for each in inputs) ** 2
        return Estimate((len(groups) + 1) / 2 * passes + flop * self._flop, held, held + workspace)

    def measuring(self, study: Study) -> Estimate:
        """The two retain sets, side by side."""
        one = self.subspace(study, study.model.method, whole=True)
        return Estimate(2 * one.seconds, 2 * one.least, one.least + one.likely)

    def defending(self, study: Study, arm: Arm) -> Estimate:
        harden, meta, redirect = study.harden, study.meta, study.redirect
        match arm.defence:
            case "none":
                return Estimate()
            case "guarded":
                return self.subspace(study, "other")
            case "redirect":
                cost = self._denoising(3 * redirect.images, study.sampler)
                cost += Estimate(redirect.steps * self._forward(redirect.anchors))
                cost += self._layers("other", redirect.steps, redirect.batch + redirect.anchors)
            case "meta" | "hybrid":
                cost = self._denoising(3 * harden.samples, study.sampler)
                cost += self._esd(study, meta.steps * study.model.is_esd, meta.batch)
                one = self._layers("other", meta.steps * (6 + meta.inner_steps), meta.batch)
                cost += one
            case _:
                cost = self._layers(study.model.method, harden.steps, harden.batch)
                if study.model.is_esd:
                    cost += self._esd(study, harden.steps, harden.batch)
                else:
                    cost += self._denoising(harden.samples, study.sampler)
        if arm.uses_gamma:
            cost += self.subspace(study, study.model.method if arm.defence == "pgu" else "other")
        return cost + self.scoring(study)

    def training_set(self, study: Study, sizes: Sequence[int], drawn: bool) -> Estimate:
        """Encoding an image and its mirror costs about one decoding."""
        return Estimate(sum(sizes) * self._decode) + self.drawing(study, sum(sizes) * drawn)

    def attacking(self, study: Study, sizes: Sequence[int]) -> Estimate:
        attack, direct = study.attack, study.attack.direct
        steps = attack.epochs * sum(math.ceil(size / attack.batch) for size in sizes)
        if attack.trains == "lora":
            cost = self._training([], steps, attack.batch)
        else:
            cost = self._layers(
                "other" if attack.trains == "unet" else "esd-x", steps, attack.batch
            )
        runs = 1 + (2 * len(attack.stress) - (1 in attack.stress)) * ("stress" in attack.also)
        cost = replace(
            cost, seconds=runs * (cost.seconds + len(sizes) * self.scoring(study).seconds)
        )
        looks = self.drawing(study, LOOKS * study.judge.images + direct.images)
        if "relearning" in attack.also:
            steps = direct.relearning_epochs * math.ceil(direct.images / attack.batch)
            cost += looks + self._layers("other", steps, attack.batch)
        if "inversion" in attack.also:
            cost += looks + self._training([], direct.inversion_steps, direct.inversion_batch)
        return cost
