"""Scores a model: classifier accuracy, CLIP similarity and utility, always on the same seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from PIL.Image import Image
from scipy.stats import binomtest
from torch import Tensor

from pgu_app.events import Monitor
from pgu_app.judge.classifier import Classifier
from pgu_app.judge.clip import Clip
from pgu_app.judge.head import fit_head
from pgu_app.judge.score import HeldOut, Sample, Score, Tally
from pgu_app.models.checkpoints import Base
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.drawings import draw_with_base, is_blank, to_pictures
from pgu_app.models.runtime import Runtime, derive_seed
from pgu_app.models.sampling import stream_images
from pgu_app.settings import Study, phrase, prompts
from pgu_app.train.work import Work, drawing

SHOWN = 8
INVALID = "invalid"


def wilson(hits: int, images: int) -> tuple[float, float]:
    low, high = binomtest(hits, images).proportion_ci(method="wilson") if images else (0, 1)
    return float(low), float(high)


@dataclass
class Seen:
    """What the judges made of each image. Of the images themselves, only the first are kept."""

    prompts: list[str]
    pictures: list[Image] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    """The classifier's."""
    matches: list[str] = field(default_factory=list)
    """The candidate that CLIP takes each for, in the image's own template."""
    cosines: list[float] = field(default_factory=list)
    """CLIP's, to the erased concept."""


class Panel:
    def __init__(self, study: Study, runtime: Runtime, monitor: Monitor) -> None:
        judge = study.judge
        self.study = study
        self.classifier = Classifier(judge, study.concept, runtime.aside, monitor)
        self.clip = Clip(judge, runtime.aside, monitor)
        self.held_out: HeldOut | None = None
        # The erased concept is a candidate too, so a neighbour that comes out as it is a miss.
        self._candidates = (study.concept.name, *judge.utility)
        self._texts = {
            template: self.clip.texts(prompts(self._candidates, (template,), len(self._candidates)))
            for template in judge.templates
        }

    def prepare(self, model: Diffusion, base: Base, monitor: Monitor) -> None:
        """Fit the classifier's head on the base model's images, if it needs one."""

        def look(texts: Sequence[str], seed: int, name: str) -> Tensor:
            images = draw_with_base(
                model, base, self.study, texts, seed, f"Drawing {name}", monitor
            )
            return self.classifier.features(to_pictures(images), monitor)

        if self.classifier.needs_head:
            self.classifier.head, self.held_out = fit_head(self.study, look, monitor)

    @property
    def key(self) -> object:
        """All that decides a score, besides the model."""
        study, judge = self.study, self.study.judge
        asked = judge.model_dump(include={"templates", "images", "utility", "utility_images"})
        reworded = "paraphrases" in study.attack.also and judge.paraphrases
        concept = study.concept.name, study.concept.sensitive
        return (
            self.classifier.key,
            self.clip.key,
            asked,
            reworded,
            concept,
            study.sampler,
            study.seed,
        )

    def calls(self, pictures: Sequence[Image], monitor: Monitor) -> list[str]:
        return _unless_blank(self.classifier.calls(pictures, monitor), pictures)

    def show(self, picture: Image, prompt: str, call: str, hit: bool = False) -> Sample:
        return Sample.of(picture, prompt, call, hit, blur=self.study.concept.sensitive)

    def move(self, device: torch.device) -> None:
        """The judges work only on the device that they were made for."""
        self.classifier.move(device)
        self.clip.move(device)

    def look(
        self,
        model: Diffusion,
        concepts: tuple[str, ...],
        count: int,
        task: str,
        monitor: Monitor,
        classifier: bool = True,
        clip: bool = True,
    ) -> Seen:
        """Draw and judge so many images, some at a time."""
        study, seed = self.study, derive_seed(self.study.seed, "judge", concepts)
        seen = Seen(prompts(concepts, study.judge.templates, count))
        used = iter(phrase(concepts, study.judge.templates, count))
        for images in stream_images(model, seen.prompts, study.sampler, seed, task, monitor):
            pictures = to_pictures(images)
            seen.pictures += pictures[: SHOWN - len(seen.pictures)]
            if classifier:
                seen.calls += self.calls(pictures, monitor)
            if clip:
                rivals = torch.stack([self._texts[t] for _, t in islice(used, len(pictures))])
                cosines = torch.einsum("nd,ncd->nc", self.clip.images(pictures, monitor), rivals)
                nearest = [self._candidates[i] for i in cosines.argmax(1).tolist()]
                seen.matches += _unless_blank(nearest, pictures)
                seen.cosines += cosines[:, 0].tolist()
        return seen

    def _count(self, stage: str, seen: Seen) -> Tally:
        calls, target = seen.calls, self.classifier.target
        hits, images = calls.count(target), len(calls) - calls.count(INVALID)
        samples = map(self.show, seen.pictures, seen.prompts, calls, (c == target for c in calls))
        return Tally(
            stage=stage,
            hits=hits,
            images=images,
            invalid=len(calls) - images,
            interval=wilson(hits, images),
            outcomes="".join("x" if c == INVALID else str(int(c == target)) for c in calls),
            samples=tuple(samples),
        )

    def tally(
        self, model: Diffusion, stage: str, spelt: tuple[str, ...], monitor: Monitor
    ) -> Tally:
        """The classifier alone, on the scored prompts with the concept spelt in these ways."""
        names, count = spelt or self._candidates[:1], self.study.judge.images
        return self._count(stage, self.look(model, names, count, "Scoring", monitor, clip=False))

    def score(self, model: Diffusion, stage: str, task: str, monitor: Monitor) -> Score:
        judge, count = self.study.judge, self.study.judge.utility_images
        own = self.look(model, self._candidates[:1], judge.images, task, monitor)
        valid = [c for c, call in zip(own.cosines, own.calls, strict=True) if call != INVALID]
        others = self.look(
            model, judge.utility, count, f"{task}: utility", monitor, classifier=False
        )
        wanted = [concept for concept, _ in phrase(judge.utility, judge.templates, count)]
        reworded = "paraphrases" in self.study.attack.also
        return Score(
            **dict(self._count(stage, own)),
            clip=torch.tensor(valid).mean().item() if valid else 0,
            utility=sum(a == b for a, b in zip(wanted, others.matches, strict=True)) / count,
            utility_images=count,
            others=tuple(map(self.show, others.pictures, others.prompts, others.matches)),
            paraphrased=self.tally(model, stage, judge.paraphrases, monitor) if reworded else None,
        )


def scoring_work(study: Study) -> list[Work]:
    judge, reworded = study.judge, "paraphrases" in study.attack.also
    counts = [judge.images, judge.utility_images, *([judge.images] if reworded else [])]
    return [work for count in counts for work in drawing(count, study.sampler)]


def _unless_blank(calls: Sequence[str], pictures: Sequence[Image]) -> list[str]:
    return [INVALID if is_blank(p) else call for call, p in zip(calls, pictures, strict=True)]
