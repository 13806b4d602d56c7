"""The words that the app proposes from: prompts, other concepts and substitutes."""

from pathlib import Path

import yaml

from pgu_app.errors import Refusal, refusing
from pgu_app.settings import Arm, Concepts, Settings, Study, Templates, Text, mentions
from pgu_app.sources import locate


class Vocabulary(Settings):
    """For one kind of concept."""

    templates: Templates
    judge_templates: Templates
    classifier: Text | None = None
    substitutes: Concepts
    concepts: Concepts

    @classmethod
    def read(cls, source: str, kind: str) -> "Vocabulary":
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
        if word not in near:
            return word
    raise Refusal(f"No substitute for {concept.name} can be proposed. Give the redirect arm one.")
