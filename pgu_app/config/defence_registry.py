"""The defences."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pgu_app.config.method_settings import Harden, Meta, Redirect
from pgu_app.config.registry import Code, Registry, StudyMethod

Role = Literal["hardened", "undefended", "guarded"]
"""In the order in which arms are preferred for release."""


@dataclass(frozen=True, kw_only=True)
class Defence(StudyMethod):
    """`run(model, base, study, arm, monitor)` hardens the erased weights that the model holds, and
    returns the tensors that it changed. `work(study, arm)` lists its passes.
    """

    role: Role = "hardened"
    """A `guarded` one leaves the weights alone. Its `run` returns a subspace for each layer, and
    the attacker's steps are kept out of it."""
    uses_gamma: bool = True
    uses_substitute: bool = False
    """Whether it trains the concept towards another, which it finds in `arm.substitute`."""
    also_reads: Code | None = None
    """`(study, arm)` gives what else decides its result, such as words from the vocabulary."""


NO_DEFENCE = Defence(
    name="none",
    title="Undefended",
    summary="The erased model as it is, to compare against.",
    colour="#d55e00",
    role="undefended",
    uses_gamma=False,
)
RECOMMENDED = Defence(
    name="redirect",
    title="Redirect",
    label="Redirect (recommended)",
    summary="Trains the concept towards a substitute, and anchors other concepts.",
    colour="#0072b2",
    run="pgu_app.harden.redirect:harden",
    work="pgu_app.harden.redirect:work",
    settings=Redirect,
    uses_substitute=True,
    also_reads="pgu_app.harden.redirect:anchored",
)
PGU = Defence(
    name="pgu",
    title="PGU",
    label="PGU as published",
    summary="Goes on erasing, with each step projected off the CGS.",
    colour="#009e73",
    run="pgu_app.harden.pgu:harden",
    work="pgu_app.harden.pgu:work",
    settings=Harden,
    section="harden",
)
# The colours are Okabe and Ito's, which colour-blind readers can tell apart, and a purple.
DEFENCES = Registry(
    Defence,
    NO_DEFENCE,
    RECOMMENDED,
    PGU,
    Defence(
        name="control",
        title="Control",
        label="Control: PGU unprojected",
        summary="Takes PGU's steps without the projection, to show what the projection adds.",
        colour="#cc79a7",
        run="pgu_app.harden.control:harden",
        work="pgu_app.harden.control:work",
        settings=Harden,
        section="harden",
        uses_gamma=False,
    ),
    Defence(
        name="meta",
        title="Meta",
        label="Meta-Unlearning",
        summary="Simulates relearning, and trains the model to make it slow and harmful.",
        colour="#56b4e9",
        run="pgu_app.harden.meta:harden",
        work="pgu_app.harden.meta:work",
        settings=Meta,
        uses_gamma=False,
    ),
    Defence(
        name="hybrid",
        title="Hybrid",
        label="Hybrid: Meta-Unlearning projected",
        summary="Meta-Unlearning, with each step projected off the CGS.",
        colour="#7a5195",
        run="pgu_app.harden.hybrid:harden",
        work="pgu_app.harden.hybrid:work",
        settings=Meta,
        section="meta",
    ),
    Defence(
        name="guarded",
        title="Guarded",
        label="Guarded: the fine-tuner projected",
        summary="Leaves the weights alone, and projects the steps of fine-tuning that you host.",
        colour="#e69f00",
        run="pgu_app.harden.guarded:subspace",
        work="pgu_app.harden.guarded:work",
        role="guarded",
    ),
)
DefenceName = Annotated[str, DEFENCES.registered]


def defences_that_are(*roles: Role) -> list[str]:
    return [name for name, defence in DEFENCES.items() if defence.role in roles]
