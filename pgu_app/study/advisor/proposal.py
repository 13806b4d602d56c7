"""Prompts, retain sets and a curriculum for a concept that the user has only named."""

from typing import Any

from pgu_app.checkpoints.opening import open_base
from pgu_app.config.prompts import mentions, require_one_concept
from pgu_app.config.study_settings import Concept, Study
from pgu_app.config.vocabulary import Vocabulary, apart_from
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.clip import Clip
from pgu_app.models.loading import build
from pgu_app.models.runtime import Runtime
from pgu_app.study.advisor.ranking import rank
from pgu_app.study.presets import about_another

VISUAL, SEMANTIC, STAGES, FAR = 4, 3, 10, 3


def propose(study: Study, name: str, kind: str, monitor: Monitor) -> dict[str, Any]:
    """Settings, by dotted key, that turn the study to this concept. The advisor ranks the rest."""
    name = Concept.parse({"name": name, "kind": kind, "templates": ["{}"]}).name
    require_one_concept(name)
    words = Vocabulary.read(study.concept.vocabulary, kind)
    scored, trained = words.judge_templates, words.templates
    # A template such as "a {} on a table" would put the concept "table" into the attack.
    trained = tuple(t for t in trained if not mentions(t.replace("{}", "x"), name))
    others = apart_from(name, words.concepts)
    if len(others) < VISUAL + SEMANTIC or not trained:
        raise Refusal(f"The vocabulary has too few {kind}s and templates that do not name {name}.")
    runtime, base = Runtime.pick(study.device), open_base(study.model.base, monitor)
    clip, model = (
        Clip(study.judge, runtime.device, monitor),
        build(base, runtime, study.sampler.size),
    )
    concept = study.concept.model_copy(update={"name": name, "templates": trained})
    advice = rank(model, base, clip, study.model_copy(update={"concept": concept}), others, monitor)
    # Redirect's substitute may be in neither retain set.
    reserved, by_meaning = apart_from(name, words.substitutes)[:1], advice.nearest("semantic")
    visual = [concept for concept in advice.nearest("visual") if concept not in reserved][:VISUAL]
    semantic = [concept for concept in by_meaning if concept not in (*visual, *reserved)][:SEMANTIC]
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
        **about_another(study.model_dump(mode="json"), name),
    }


def without_its_model(study: Study, preset: Study, name: str) -> dict[str, Any]:
    """The preset's own erased model has lost another concept, so the base is erased instead."""
    other = study.model.erased == preset.model.erased and not mentions(name, preset.concept.name)
    return {"model.erased": None} if other else {}
