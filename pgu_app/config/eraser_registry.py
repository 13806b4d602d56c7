"""The erasers. A model's eraser also decides the layers and the loss that PGU hardens with."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from pgu_app.config.layer_sets import (
    ADAPTERS,
    ALL_LAYERS,
    CROSS_ATTENTION,
    KEYS_AND_VALUES,
    OUTSIDE_CROSS_ATTENTION,
    SELF_ATTENTION,
    Layers,
)
from pgu_app.config.method_settings import Esd, Rece, Receler, Uce
from pgu_app.config.registry import Registry, StudyMethod


@dataclass(frozen=True, kw_only=True)
class Eraser(StudyMethod):
    """`run(model, study, monitor)` erases the concept from the base weights that the model holds,
    and returns the tensors that it changed. `work(study)` lists its passes.
    """

    layers: Layers = ALL_LAYERS
    """Those that it changes."""
    esd: bool = False
    """Whether hardening goes on with the ESD loss. Otherwise it uses the retain loss."""
    reads: tuple[str, ...] = ()
    """The sections of a study that it reads, besides its own and `concept`."""
    offered: bool = True
    """Whether the page offers to erase with it."""

    @property
    def hardening(self) -> str:
        return f"{'the ESD loss' if self.esd else 'the retain loss'} on {self.layers}"

    @property
    def adds_adapters(self) -> bool:
        return self.layers == ADAPTERS


def _esd(name: str, layers: Layers, offered: bool = False) -> Eraser:
    return Eraser(
        name=name,
        title=name.replace("esd", "ESD"),
        summary=f"Trains {layers} on the ESD loss.",
        run="pgu_app.erase.esd:erase",
        work="pgu_app.erase.esd:work",
        settings=Esd,
        section="esd",
        layers=layers,
        esd=True,
        offered=offered,
    )


ESD_U = _esd("esd-u", OUTSIDE_CROSS_ATTENTION, offered=True)
ESD_X = _esd("esd-x", CROSS_ATTENTION, offered=True)
ERASERS = Registry(
    Eraser,
    ESD_U,
    ESD_X,
    _esd("esd-x-strict", KEYS_AND_VALUES),
    _esd("esd-self", SELF_ATTENTION),
    _esd("esd-all", ALL_LAYERS),
    Eraser(
        name="uce",
        title="UCE",
        summary="Solves for cross-attention K and V that map the concept to another word.",
        run="pgu_app.erase.uce:erase",
        settings=Uce,
        layers=KEYS_AND_VALUES,
        reads=("retain",),
    ),
    Eraser(
        name="rece",
        title="RECE",
        summary="Runs UCE, then finds and erases the embeddings that would restore the concept.",
        run="pgu_app.erase.rece:erase",
        settings=Rece,
        layers=KEYS_AND_VALUES,
        reads=("uce", "retain"),
    ),
    Eraser(
        name="receler",
        title="Receler",
        summary="Trains an adapter after each cross-attention, against adversarial prompts.",
        run="pgu_app.erase.receler:erase",
        work="pgu_app.erase.receler:work",
        settings=Receler,
        layers=ADAPTERS,
        reads=("esd",),
    ),
    Eraser(
        name="other",
        title="Another eraser",
        summary="Names a model that something else erased. It cannot be run.",
        offered=False,
    ),
)
EraserName = Annotated[str, ERASERS.registered]


def erasers_that_train(layers: set[str], among: Iterable[str]) -> tuple[str, ...]:
    """The named erasers that train exactly these of a U-Net's layers."""
    every = list(among)
    return tuple(
        name
        for name, eraser in ERASERS.items()
        if eraser.run and layers and layers == {each for each in every if each in eraser.layers}
    )
