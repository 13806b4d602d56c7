"""The list of concepts that a model has lost, as its file records it. This loads no torch."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from pgu_app.config.prompts import same_concept
from pgu_app.config.study_settings import ErasedConcept
from pgu_app.errors import refusing


def _listed(text: str) -> tuple[ErasedConcept, ...]:
    """ESD and SPM separate several concepts with commas."""
    return tuple(ErasedConcept(name=name) for name in text.split(",") if name.strip())


def erased_from(metadata: Mapping[str, str]) -> str | None:
    """ESD can take a concept out of another's pictures only. Its own name then still draws it."""
    where = metadata.get("erase_from", "").strip()
    everywhere = where in ("", "None") or same_concept(where, metadata.get("erase_concept", ""))
    return None if everywhere else where


@dataclass(frozen=True)
class ErasedConcepts:
    concepts: tuple[ErasedConcept, ...] = ()
    complete: bool = False
    """Whether the model is known to have lost nothing else."""

    @classmethod
    def read(cls, metadata: Mapping[str, str], source: str) -> Self:
        with refusing(f"The list of erased concepts in {source} is damaged. Export it again."):
            if "concepts" in metadata:
                concepts = map(ErasedConcept.model_validate, json.loads(metadata["concepts"]))
                return cls(tuple(concepts), metadata.get("all_listed") == "true")
            if "concept" in metadata:
                # Such a file names only its last concept, so one made from another may have more.
                own = json.loads(metadata.get("settings", "{}")).get("concept", {})
                facts = {key: own[key] for key in ("kind", "sensitive") if key in own}
                last = ErasedConcept(name=metadata["concept"], **facts)
                return cls((last,), "source" not in metadata)
            named = _listed(metadata.get("erase_concept") or metadata.get("prompts", ""))
        return cls() if erased_from(metadata) else cls(named, bool(named))

    def adding(self, more: Iterable[ErasedConcept], complete: bool = False) -> Self:
        """A concept that is named again keeps its place, and takes what is newly said of it."""
        concepts = list(self.concepts)
        for new in more:
            if (at := next((i for i, c in enumerate(concepts) if c.is_named(new.name)), -1)) < 0:
                concepts.append(new)
            else:
                concepts[at] = concepts[at].model_copy(update=new.model_dump(exclude_defaults=True))
        return type(self)(tuple(concepts), self.complete or complete)

    def besides(self, name: str) -> tuple[ErasedConcept, ...]:
        return tuple(concept for concept in self.concepts if not concept.is_named(name))

    @property
    def provenance(self) -> dict[str, str]:
        """A file never says which classifier is to judge it."""
        listed = [each.model_dump(include={"name", "kind", "sensitive"}) for each in self.concepts]
        return {"concepts": json.dumps(listed), "all_listed": json.dumps(self.complete)}

    def __str__(self) -> str:
        names = ", ".join(concept.name for concept in self.concepts)
        if self.complete:
            return names or "none"
        return f"{names}, and perhaps others" if names else "not known"
