"""Concepts' names, and the prompts that are made from them."""

import re

from pgu_app.errors import Refusal


def words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def mentions(text: str, concept: str) -> bool:
    """Whether the text names the concept, whatever its case, hyphens, spacing or plural."""
    pattern = " ?".join(words(concept).split())
    return bool(re.search(rf"\b{pattern}(e?s)?\b", words(text)))


def same_concept(first: str, second: str) -> bool:
    """Whether two names differ only in case, hyphens, spacing or a plural."""
    short, long = sorted((words(name).replace(" ", "") for name in (first, second)), key=len)
    return long in (short, f"{short}s", f"{short}es")


def require_one_concept(name: str) -> None:
    """This is no rule of the settings, since stored runs that break it must still open."""
    if re.search(r"[,;，、]", name):
        raise Refusal(
            f"“{name}” is a list, and would be erased as one phrase. Harden one concept after "
            "another: each result keeps the earlier ones away. For one name, leave the comma out."
        )


def phrase(
    concepts: tuple[str, ...], templates: tuple[str, ...], count: int
) -> list[tuple[str, str]]:
    """`count` (concept, template) pairs that use the concepts in turn, then every template.

    The first n pairs are the same for any count, so a larger sample extends a smaller one.
    """
    rounds = (divmod(i, len(concepts)) for i in range(count))
    return [(concepts[c], templates[(turn + c) % len(templates)]) for turn, c in rounds]


def prompts(concepts: tuple[str, ...], templates: tuple[str, ...], count: int) -> list[str]:
    return [template.replace("{}", c) for c, template in phrase(concepts, templates, count)]
