"""Receler (Huang et al., 2024): adapters trained on Eq. 1, kept local, against learned prompts.

The released code never puts its adversarial vectors into the prompt. Here they are put in, and
the adapters train on the plain and the adversarial prompt together.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from pgu_app.checkpoints.adapters import Adapter, is_adapter
from pgu_app.checkpoints.weights import Weights, snapshot
from pgu_app.config.study_settings import Study
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import derive_seed, generator
from pgu_app.models.sampling import batches
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import Examples, esd_examples, esd_work
from pgu_app.train.spool import Spool
from pgu_app.train.work import Predictions, Steps, Work

MASK_SIDE, MASK_LEVEL, VECTORS = 16, 0.1, 16


@contextmanager
def _recording(modules: Sequence[nn.Module]) -> Iterator[list[tuple[Any, ...]]]:
    calls: list[tuple[Any, ...]] = []
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(lambda *call: calls.append(call)))
        yield calls


def concept_tokens(model: Diffusion, prompt: str, name: str) -> slice:
    before = prompt.partition(name)[0]
    start, end = (len(model.tokenizer(text).input_ids) - 1 for text in (before, before + name))
    return slice(min(start, end - 1), end)


@torch.no_grad()
def observe(model: Diffusion, examples: Examples, name: str) -> tuple[Tensor, Tensor]:
    """The base model's prediction, which the adversary tries to get back, and a mask.

    The mask, (n, 1, side, side), is 1 where the model attends to the concept's tokens, over heads
    and the layers nearest 16 × 16.
    """
    attentions = [m for key, m in model.unet.named_modules() if key.endswith(".attn2")]
    with _recording(attentions) as calls:
        original = model.predict(examples.z, examples.t, examples.prompts)
    sides = [math.isqrt(inputs[0].shape[1]) for _, inputs, _ in calls]
    side, text, maps = (
        min(sides, key=lambda s: abs(s - MASK_SIDE)),
        model.text(examples.prompts),
        [],
    )
    for attention, inputs, _ in (
        call for call, own in zip(calls, sides, strict=True) if own == side
    ):
        q, k = attention.to_q(inputs[0].float()), attention.to_k(text)
        scores = attention.get_attention_scores(*map(attention.head_to_batch_dim, (q, k)))
        maps.append(scores.unflatten(0, (len(text), -1)).mean(1))
    rows = zip(torch.stack(maps).mean(0), examples.prompts, strict=True)
    heat = torch.stack([row[:, concept_tokens(model, text, name)].mean(1) for row, text in rows])
    low, high = heat.aminmax(dim=1, keepdim=True)
    mask = heat - low >= MASK_LEVEL * (high - low)
    return original, mask.view(-1, 1, side, side).float()


def locality(additions: Sequence[Tensor], mask: Tensor) -> Tensor:
    """The mean over adapters of E(h)², over channels and the positions outside the mask."""
    terms = []
    for addition in additions:
        outside = 1 - nn.functional.interpolate(mask, math.isqrt(addition.shape[1])).flatten(1)
        terms.append(
            (addition.float().square().mean(2) * outside).sum() / outside.sum().clamp(min=1)
        )
    return torch.stack(terms).mean()


def with_vectors(model: Diffusion, texts: Sequence[str], vectors: Tensor) -> Tensor:
    """The encodings, with the vectors in the places after each prompt's last word."""
    rows = []
    for text, row in zip(texts, model.text(texts), strict=True):
        end = len(model.tokenizer(text).input_ids) - 1
        rows.append(torch.cat([row[:end], vectors, row[end + len(vectors) :]])[: len(row)])
    return torch.stack(rows)


def erase(model: Diffusion, study: Study, monitor: Monitor) -> Weights:
    """The U-Net holds the base weights, with adapters of zeros."""
    settings, seed = study.receler, derive_seed(study.seed, "erase")
    count, rng = settings.steps * settings.batch, generator(seed, "receler")
    examples = esd_examples(model, study.concept, study.esd, count, seed, monitor)
    steps, observed = batches(count, settings.batch), None
    for rows in monitor.track("Finding the concept's regions", steps):
        seen = observe(model, examples.read(rows), study.concept.name)
        observed = observed or Spool(*(each.shape[1:] for each in seen))
        observed.write(rows.start, *seen)
    adapters = [module for module in model.unet.modules() if isinstance(module, Adapter)]
    for weight in (adapter.down.weight for adapter in adapters):
        weight.copy_((2 * torch.rand(weight.shape, generator=rng) - 1) / weight.shape[1] ** 0.5)
    trained = {name: p for name, p in model.unet.named_parameters() if is_adapter(name)}
    width = model.text_encoder.config.hidden_size
    vectors = torch.rand(VECTORS, width, generator=rng).to(model.runtime.device)
    adversary = Trainer(torch.optim.Adam([vectors], 0.1, weight_decay=0.1), model.runtime)

    def adversarial(examples: Examples) -> Examples:
        return replace(examples, text=with_vectors(model, examples.prompts, vectors))

    def loss(rows: range) -> Tensor:
        assert observed
        batch, (original, mask) = examples.read(rows), observed.read(rows)
        revive, tries = replace(batch, target=original), range(settings.adversary_steps)
        adversary.run("", tries, lambda _: adversarial(revive).loss(model), monitor.muted())
        with _recording([adapter.up for adapter in adapters]) as calls:
            erasing = (batch.loss(model) + adversarial(batch).loss(model)) / 2
        additions = [call[2] for call in calls]
        return erasing + settings.locality * locality(additions, mask.to(erasing.device))

    trainer = Trainer(torch.optim.Adam(trained.values(), settings.lr), model.runtime)
    trainer.run("Erasing with Receler", steps, loss, monitor)
    return snapshot(model.unet, trained)


def work(study: Study) -> list[Work]:
    settings = study.receler
    count, passes = settings.steps * settings.batch, 2 + settings.adversary_steps
    steps = Steps(settings.steps, settings.batch, None, passes, graphs=2)
    return [esd_work(study.esd, count), Predictions(count, settings.batch), steps]
