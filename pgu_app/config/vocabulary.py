"""The words that the app proposes from: prompts, other concepts and substitutes."""

from contextlib import suppress
from pathlib import Path

import yaml

from pgu_app.config.defence_registry import RECOMMENDED
from pgu_app.config.prompts import mentions
from pgu_app.config.settings import Concepts, Settings, Templates, Text
from pgu_app.config.study_settings import Arm, ErasedConcept, Study
from pgu_app.errors import Refusal, refusing
from pgu_app.sources import locate


class Vocabulary(Settings):
    """For one kind of concept."""

    templates: Templates
    judge_templates: Templates
    classifier: Text | None = None
    substitutes: Concepts
    concepts: Concepts

    @classmethod
    def read(cls, source: str, kind: str) -> Vocabulary:
        with refusing(f"The vocabulary {source} has no readable {kind} section."):
            section = yaml.safe_load(Path(locate(source)).read_bytes())[kind]
        return cls.parse(section)


def apart_from(name: str, concepts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(c for c in concepts if not (mentions(c, name) or mentions(name, c)))


def substitute_for(study: Study, arm: Arm) -> str:
    """The arm's own, or the vocabulary's first that is not the concept or a neighbour of it."""
    if arm.substitute:
        return arm.substitute
    concept, near = study.concept, {*study.retain.visual, *study.retain.semantic}
    listed = Vocabulary.read(concept.vocabulary, concept.kind).substitutes
    for word in apart_from(concept.name, listed):
        if word not in near and not any(c.is_named(word) for c in study.model.also_erased):
            return word
    raise Refusal(
        f"No substitute for {concept.name} can be proposed. Give the {arm.defence} arm one."
    )


def kind_of(concept: ErasedConcept, vocabulary: str) -> str:
    """Unless it is given, a style is one that the vocabulary lists."""
    if concept.kind:
        return concept.kind
    with suppress(Refusal):
        if any(map(concept.is_named, Vocabulary.read(vocabulary, "style").concepts)):
            return "style"
    return "object"


def study_about(study: Study, other: ErasedConcept) -> Study:
    """With the prompts and the classifier for a concept that the model lost before."""
    kind = kind_of(other, study.concept.vocabulary)
    words = Vocabulary.read(study.concept.vocabulary, kind)
    sensitive = other.sensitive or study.concept.sensitive
    facts = {"name": other.name, "kind": kind, "templates": words.templates, "sensitive": sensitive}
    changes: dict[str, Settings] = {
        "concept": study.concept.model_copy(update=facts),
        "model": study.model.model_copy(update={"also_erased": ()}),
    }
    # A defence's study has no judge.
    if judge := getattr(study, "judge", None):
        rest = apart_from(other.name, words.concepts)
        changes["judge"] = judge.model_copy(
            update={
                "templates": words.judge_templates,
                "classifier": other.classifier or words.classifier or judge.classifier,
                "label": other.label,
                "utility": rest[:: len(rest) // 12 + 1],
            }
        )
    return study.model_copy(update=changes)


def proposed_substitute(study: Study) -> str | None:
    with suppress(Refusal):
        return substitute_for(study, Arm(defence=RECOMMENDED.name))
    return None
