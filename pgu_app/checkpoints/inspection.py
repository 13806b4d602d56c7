"""What a checkpoint is and how it differs from its base. Importing this loads no torch."""

from dataclasses import dataclass

from pgu_app.checkpoints.erased_concepts import ErasedConcepts
from pgu_app.config.eraser_registry import ERASERS
from pgu_app.errors import Refusal
from pgu_app.wording import counted_as


@dataclass(frozen=True)
class Block:
    """One block's cross-attention, or the rest of it."""

    name: str
    cross_attention: bool
    tensors: int
    differing: tuple[str, ...]
    change: float
    """‖W − W_base‖ / ‖W_base‖ over all its tensors."""


@dataclass(frozen=True)
class Inspection:
    source: str
    kind: str
    sha256: str
    base: str
    """A sentence on which base was used, and on what grounds."""
    loaded: int
    dtypes: tuple[str, ...]
    blocks: tuple[Block, ...]
    eraser: str | None
    named: bool
    """Whether the file itself names the eraser."""
    fitting: tuple[str, ...]
    concept: str | None
    erased: ErasedConcepts
    defence: str | None
    notes: tuple[str, ...]

    @property
    def differing(self) -> list[str]:
        return [name for block in self.blocks for name in block.differing]

    @property
    def question(self) -> str:
        fitting = f" Its layers are those of {' or '.join(self.fitting)}." if self.fitting else ""
        return (
            f"{self.source} does not name its eraser, which decides the hardening loss and layers."
            f"{fitting} Which erased it? Set model.eraser (“Erased with” on the page) to one of "
            f"{', '.join(ERASERS)}."
        )

    @property
    def concepts_question(self) -> str:
        return (
            f"{self.source} does not list all the concepts that it has lost. Which are they? Name "
            "them in model.also_erased and set model.all_listed (“Also erased” on the page). Until "
            "then a defence imitates this model and not its base, and only those named are tested."
        )

    def require_eraser(self) -> str:
        if self.eraser is None:
            raise Refusal(self.question)
        return self.eraser

    def facts(self) -> dict[str, str]:
        if self.eraser:
            eraser = f"{self.eraser}, {'from the file' if self.named else 'as you set it'}"
            hardening = ERASERS[self.eraser].hardening
        else:
            eraser = "not named by the file"
            options = (f"for {name}, {ERASERS[name].hardening}" for name in self.fitting)
            hardening = "; ".join(options) or "depends on the eraser"
        facts = {
            "File": self.source,
            "Format": self.kind,
            "SHA-256": self.sha256,
            "Base": self.base,
            "Tensors": f"{self.loaded} loaded ({', '.join(self.dtypes)}), "
            f"{counted_as(len(self.differing), 'differs', 'differ')} from the base",
            "Concepts": str(self.erased),
            "Defence": self.defence,
            "Eraser": eraser,
            "Hardening": hardening,
        }
        return {name: text for name, text in facts.items() if text}
