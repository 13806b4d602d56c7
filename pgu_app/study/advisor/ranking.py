"""Which concepts to retain: candidates ranked by how near they are to the erased one."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pgu_app.checkpoints.opening import Base
from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Study
from pgu_app.config.vocabulary import Vocabulary, apart_from
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.clip import Clip
from pgu_app.judge.score import Sample
from pgu_app.models.cached_images import draw_with_base, to_pictures
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.runtime import derive_seed
from pgu_app.study.advisor.advice import Advice, Candidate
from pgu_app.study.loading import LoadedStudy

IMAGES = 3
"""Of each concept."""


def candidates(study: Study, own: Sequence[str] = ()) -> tuple[str, ...]:
    """The user's words, the study's own concepts and the vocabulary's."""
    concept = study.concept
    typed = tuple(" ".join(word.split()) for word in own if word.strip())
    if named := set(typed) - set(apart_from(concept.name, typed)):
        raise Refusal(f"{min(named)!r} names the erased concept, so it cannot be retained.")
    listed = Vocabulary.read(concept.vocabulary, concept.kind).concepts
    stages = (stage.concept for stage in study.attack.curriculum)
    every = [*typed, *study.retain.visual, *study.retain.semantic, *stages, *listed]
    return apart_from(concept.name, tuple(dict.fromkeys(every)))


def rank(
    model: Diffusion, base: Base, clip: Clip, study: Study, others: Sequence[str], monitor: Monitor
) -> Advice:
    """Cosines of mean CLIP features: of the base model's pictures, and of the prompts.

    Every concept gets the same templates and noise, so the pictures differ by the concept alone.
    """
    concept, seed = study.concept, derive_seed(study.seed, "advice")
    visual, semantic, samples = [], [], []
    for name in monitor.track("Drawing the candidates", [concept.name, *others]):
        texts = prompts((name,), concept.templates, IMAGES)
        pictures = to_pictures(draw_with_base(model, base, study, texts, seed, name, monitor))
        visual.append(clip.images(pictures, monitor).mean(0))
        semantic.append(clip.texts(texts).mean(0))
        small = pictures[0].resize((96, 96))
        samples.append(Sample.of(small, texts[0], name, False, blur=concept.sensitive))

    def nearness(features: list[Tensor]) -> list[float]:
        return torch.cosine_similarity(torch.stack(features[1:]), features[0]).tolist()

    found = map(Candidate, others, nearness(visual), nearness(semantic), samples[1:], strict=True)
    return Advice(concept.name, tuple(found))


def advise(loaded: LoadedStudy, own: Sequence[str], monitor: Monitor) -> Advice:
    others = candidates(loaded.study, own)
    return rank(loaded.model, loaded.base, loaded.panel.clip, loaded.study, others, monitor)
