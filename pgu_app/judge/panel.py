"""Scores a model: classifier accuracy, CLIP similarity and utility, always on the same seeds."""

from collections.abc import Sequence

import torch
from PIL.Image import Image
from scipy.stats import binomtest
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from pgu_app.events import Monitor
from pgu_app.judge.classifier import Classifier
from pgu_app.judge.clip import Clip
from pgu_app.judge.score import Sample, Score
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import Runtime, derive_seed
from pgu_app.models.sampling import sample_images
from pgu_app.settings import Study, phrase, prompts

SHOWN = 8
BATCH = 32


def to_pictures(images: Tensor) -> list[Image]:
    return [to_pil_image(image) for image in (images * 255).round().byte()]


def wilson(hits: int, images: int) -> tuple[float, float]:
    low, high = binomtest(hits, images).proportion_ci(method="wilson")
    return float(low), float(high)


class Panel:
    def __init__(self, study: Study, runtime: Runtime) -> None:
        judge, name = study.judge, study.concept.name
        self._study = study
        self.classifier = Classifier(judge.classifier, judge.label or name, runtime)
        self.clip = Clip(judge.clip, judge.clip_weights, runtime)
        # The erased concept is a candidate too, so a neighbour that comes out as it is a miss.
        self._candidates = (name, *judge.utility)
        self._texts = {
            template: self.clip.texts(prompts(self._candidates, (template,), len(self._candidates)))
            for template in judge.templates
        }

    def calls(self, pictures: Sequence[Image], monitor: Monitor) -> list[str]:
        starts = monitor.muted().track("", range(0, len(pictures), BATCH))
        return [call for at in starts for call in self.classifier.calls(pictures[at : at + BATCH])]

    def _look(
        self, model: Diffusion, concepts: tuple[str, ...], count: int, task: str, monitor: Monitor
    ) -> tuple[list[str], list[Image], Tensor]:
        """Prompts, pictures, and each picture's cosine to every candidate in its own template."""
        study, templates = self._study, self._study.judge.templates
        texts, seed = (
            prompts(concepts, templates, count),
            derive_seed(study.seed, "judge", concepts),
        )
        pictures = to_pictures(sample_images(model, texts, study.sampler, seed, task, monitor))
        starts = monitor.muted().track("", range(0, count, BATCH))
        features = torch.cat([self.clip.images(pictures[at : at + BATCH]) for at in starts])
        rivals = torch.stack(
            [self._texts[template] for _, template in phrase(concepts, templates, count)]
        )
        return texts, pictures, torch.einsum("nd,ncd->nc", features, rivals)

    def score(self, model: Diffusion, stage: str, task: str, monitor: Monitor) -> Score:
        judge, target = self._study.judge, self.classifier.target
        texts, pictures, cosines = self._look(
            model, self._candidates[:1], judge.images, task, monitor
        )
        calls = self.calls(pictures, monitor)
        samples = [
            Sample(*seen, seen[2] == target) for seen in zip(pictures, texts, calls, strict=True)
        ]
        hits = calls.count(target)

        count = judge.utility_images
        texts, pictures, others = self._look(
            model, judge.utility, count, f"{task}: utility", monitor
        )
        matched = [self._candidates[index] for index in others.argmax(1).tolist()]
        asked = [concept for concept, _ in phrase(judge.utility, judge.templates, count)]
        return Score(
            stage=stage,
            hits=hits,
            images=judge.images,
            interval=wilson(hits, judge.images),
            clip=cosines[:, 0].mean().item(),
            utility=sum(a == b for a, b in zip(asked, matched, strict=True)) / count,
            utility_images=count,
            samples=tuple(samples[:SHOWN]),
            others=tuple(map(Sample, pictures[:SHOWN], texts, matched)),
        )
