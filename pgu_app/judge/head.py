"""A classifier for a concept that no pretrained model names: a linear head on frozen features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Study
from pgu_app.events import Monitor
from pgu_app.judge.score import HeldOut
from pgu_app.models.runtime import derive_seed

OTHER = "something else"
DECAY = 0.01

FeaturesOf = Callable[[Sequence[str], int, str], Tensor]
"""The features of the base model's images of some prompts, from a seed, under a task's name."""


@dataclass(frozen=True)
class Head:
    names: Sequence[str]
    weight: Tensor
    bias: Tensor

    @classmethod
    def fit(cls, features: Tensor, labels: Sequence[str]) -> Head:
        """Softmax regression on standardised features: mean cross-entropy + DECAY·‖W‖² / 2."""
        names = list(dict.fromkeys(labels))
        classes = torch.tensor([names.index(label) for label in labels])
        mean, spread = features.mean(0), features.std(0) + 1e-6
        x = (features - mean) / spread
        weight = torch.zeros(len(names), x.shape[1], requires_grad=True)
        bias = torch.zeros(len(names), requires_grad=True)
        optimizer = torch.optim.LBFGS([weight, bias], max_iter=200, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = torch.nn.functional.cross_entropy(x @ weight.T + bias, classes)
            value = value + DECAY * weight.square().sum() / 2
            value.backward()
            return value

        optimizer.step(loss)
        raw = weight.detach() / spread
        return cls(names, raw, bias.detach() - raw @ mean)

    def calls(self, features: Tensor) -> list[str]:
        return [self.names[i] for i in (features @ self.weight.T + self.bias).argmax(1).tolist()]


def shares(study: Study, count: int) -> dict[str, int]:
    """A third for the concept. Its neighbours and images of no prompt share the rest.

    An erased model often draws something unrelated, which the head must have met.
    """
    stages = (stage.concept for stage in study.attack.curriculum if not stage.prompts)
    near = dict.fromkeys(
        [*study.retain.visual, *study.retain.semantic, *study.judge.utility, *stages]
    )
    each = math.ceil(count / 2 / len(near))
    return {
        study.concept.name: math.ceil(count / 3),
        **dict.fromkeys(near, each),
        OTHER: math.ceil(count / 6),
    }


def fit_head(study: Study, features_of: FeaturesOf, monitor: Monitor) -> tuple[Head, HeldOut]:
    """Fit on the concept's own templates, and test on the scored ones with seeds of its own."""

    def sample(task: str, templates: tuple[str, ...], count: int) -> tuple[Tensor, list[str]]:
        features: list[Tensor] = []
        labels: list[str] = []
        for name, size in monitor.track(task, list(shares(study, count).items())):
            texts = (
                [""] * size if name == OTHER else prompts((name,), templates, size + len(labels))
            )
            # Each class starts at another template, so that small classes cover them all together.
            features.append(features_of(texts[-size:], derive_seed(study.seed, task, name), name))
            labels += [name] * size
        return torch.cat(features), labels

    count, target = study.judge.head_images, study.concept.name
    features, labels = sample("Fitting the classifier", study.concept.templates, count)
    head = Head.fit(features, labels)
    features, truth = sample("Testing the classifier", study.judge.templates, math.ceil(count / 2))
    seen = list(zip(truth, head.calls(features), strict=True))
    return head, HeldOut(
        fitted_on=len(labels),
        concept_images=truth.count(target),
        missed=sum(was == target != call for was, call in seen),
        other_images=len(truth) - truth.count(target),
        false_alarms=sum(was != target == call for was, call in seen),
    )
