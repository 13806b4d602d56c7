"""The built-in detector: a timm or transformers model, with its own preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
from PIL.Image import Image
from timm.data import (
    ImageNetInfo,
    create_transform,
    infer_imagenet_subset,
    resolve_model_data_config,
)
from torch import Tensor

from pgu_app.checkpoints.folders import configuration, read_config
from pgu_app.checkpoints.hub import fetch
from pgu_app.checkpoints.weights import digest
from pgu_app.config.prompts import words
from pgu_app.config.study_settings import Study
from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.judge.batching import Reader, read
from pgu_app.judge.detector import Draw, LoadedDetector
from pgu_app.judge.head import Head, fit_head
from pgu_app.judge.score import HeldOut


@dataclass(frozen=True)
class Network:
    module: torch.nn.Module
    labels: Sequence[str]
    """Each may list several names, separated by commas."""
    logits: Reader
    features: Reader | None = None
    general: bool = False
    """Whether it has ImageNet's classes or none, and so was not made for the user's concept."""


def _timm(folder: Path, device: torch.device) -> Network:
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).to(device).eval()
    prepare = create_transform(**resolve_model_data_config(model))

    def features(images: Sequence[Image]) -> Tensor:
        return model.forward_head(model.forward_features(pixels(images)), pre_logits=True)

    def pixels(images: Sequence[Image]) -> Tensor:
        return torch.stack([prepare(image) for image in images]).to(device)

    labels = model.pretrained_cfg.get("label_names")
    if subset := not labels and infer_imagenet_subset(model):
        labels = ImageNetInfo(subset).label_descriptions()
    labels = labels or [str(index) for index in range(model.num_classes)]
    return Network(
        model, labels, lambda images: model(pixels(images)), features, bool(subset) or not labels
    )


def _transformers(folder: Path, device: torch.device) -> Network:
    from transformers import AutoImageProcessor, AutoModelForImageClassification
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    model, found = AutoModelForImageClassification.from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    if missing := found["missing_keys"]:
        raise Refusal(f"The classifier lacks {min(missing)}. Give one with a trained head.")
    model.to(device).eval()
    prepare = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    labels = [model.config.id2label[index] for index in range(model.config.num_labels)]
    return Network(
        model,
        labels,
        lambda images: model(**prepare(list(images), return_tensors="pt").to(device)).logits,
    )


class Classifier(LoadedDetector):
    def __init__(self, study: Study, device: torch.device, monitor: Monitor) -> None:
        self._study, judge, concept = study, study.judge, study.concept
        source, label = judge.classifier, judge.label or concept.name
        folder = fetch(source, monitor)
        with refusing(
            f"The classifier {source} did not load. Give a timm or transformers folder or hub name."
        ):
            is_timm = "architecture" in read_config(folder / "config.json")
            self._network = network = (_timm if is_timm else _transformers)(folder, device)
        self.identity = configuration(folder), digest(network.module.state_dict())
        names = [text.split(",") for text in network.labels]
        # ImageNet's "impressionist" would be a thing in the picture, never its style.
        usable = judge.label or not (network.general and concept.kind == "style")
        matches = [usable and words(label) in map(words, each) for each in names]
        self.needs_head = judge.head == "fitted" or (
            network.general and not judge.label and not any(matches)
        )
        if self.needs_head and network.features is None:
            raise Refusal(f"A head can be fitted only on a timm model, and {source} is not one.")
        if not self.needs_head and not any(matches):
            some = ", ".join(each[0] for each in names[:6]) + (", …" if len(names) > 6 else "")
            raise Refusal(
                f"The classifier {source} has no class {label!r}. Set judge.label to one of its "
                f"classes ({some}), or judge.head to fitted."
            )
        self.target = concept.name if self.needs_head else label
        self._labels = [label if hit else each[0] for each, hit in zip(names, matches, strict=True)]
        self.head: Head | None = None

    @property
    def key(self) -> object:
        head = self.head and (self.head.names, digest({"w": self.head.weight, "b": self.head.bias}))
        return self.identity, self.target, head

    def prepare(self, draw: Draw, monitor: Monitor) -> HeldOut | None:
        def features_of(texts: Sequence[str], seed: int, name: str) -> Tensor:
            return self.features(draw(texts, seed, f"Drawing {name}"), monitor)

        if not self.needs_head:
            return None
        self.head, held_out = fit_head(self._study, features_of, monitor)
        return held_out

    def move(self, device: torch.device) -> None:
        self._network.module.to(device)

    def features(self, images: Sequence[Image], monitor: Monitor) -> Tensor:
        assert self._network.features
        return read(self._network.features, images, monitor)

    def calls(self, images: Sequence[Image], monitor: Monitor) -> list[str]:
        """The most likely class of each image."""
        if self.needs_head:
            assert self.head
            return self.head.calls(self.features(images, monitor))
        best = read(self._network.logits, images, monitor).argmax(1)
        return [self._labels[index] for index in best.tolist()]
