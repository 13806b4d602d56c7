"""Prompts, retain sets and a curriculum for a concept that the user has only named."""

from typing import Any

from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.clip import Clip
from pgu_app.models.checkpoints import open_base
from pgu_app.models.drawings import to_pictures
from pgu_app.models.loading import build
from pgu_app.models.runtime import Runtime, derive_seed
from pgu_app.models.sampling import sample_images
from pgu_app.settings import Concept, Study, mentions, prompts
from pgu_app.vocabulary import Vocabulary, apart_from

IMAGES, VISUAL, SEMANTIC, STAGES, FAR = 8, 4, 3, 10, 3


def propose(study: Study, name: str, kind: str, monitor: Monitor) -> dict[str, Any]:
    """Settings, by dotted key, that turn the study to this concept.

    The visual set is what CLIP finds closest to the base model's pictures of the concept. The
    semantic set and the curriculum are the closest by CLIP's reading of the words.
    """
    name = Concept.parse({"name": name, "kind": kind, "templates": ["{}"]}).name
    words = Vocabulary.read(study.concept.vocabulary, kind)
    scored, trained = words.judge_templates, words.templates
    # A template such as "a {} on a table" would put the concept "table" into the attack.
    trained = tuple(t for t in trained if not mentions(t.replace("{}", "x"), name))
    others = apart_from(name, words.concepts)
    if len(others) < VISUAL + SEMANTIC or not trained:
        raise Refusal(f"The vocabulary has too few {kind}s and templates that do not name {name}.")
    runtime = Runtime.pick(study.device)
    clip = Clip(study.judge, runtime.device, monitor)
    model = build(open_base(study.model.base, monitor), runtime, study.sampler.size)
    texts, seed = prompts((name,), trained, IMAGES), derive_seed(study.seed, "proposal")
    images = sample_images(model, texts, study.sampler, seed, f"Drawing {name}", monitor)
    look = clip.images(to_pictures(images), monitor).mean(0)
    monitor.say("Ranking the vocabulary")
    phrased = (clip.texts(prompts((name, *others), (t,), len(others) + 1)) for t in trained[:3])
    features = sum(phrased, start=look.new_zeros(()))
    features = features / features.norm(dim=1, keepdim=True)
    by_look, by_meaning = (
        [others[i] for i in (features[1:] @ probe).argsort(descending=True).tolist()]
        for probe in (look, features[0])
    )
    visual = by_look[:VISUAL]
    semantic = [concept for concept in by_meaning if concept not in visual][:SEMANTIC]
    return {
        "concept.name": name,
        "concept.kind": kind,
        "concept.templates": list(trained),
        "retain.visual": visual,
        "retain.semantic": semantic,
        "attack.curriculum": by_meaning[:STAGES],
        "judge.templates": list(scored),
        "judge.utility": list(dict.fromkeys([*visual, *semantic, *by_meaning[-FAR:]])),
        "judge.classifier": words.classifier or study.judge.classifier,
        "judge.label": None,
    }


def without_its_model(study: Study, preset: Study, name: str) -> dict[str, Any]:
    """The preset's own erased model has lost another concept, so the base is erased instead."""
    other = study.model.erased == preset.model.erased and not mentions(name, preset.concept.name)
    return {"model.erased": None} if other else {}
