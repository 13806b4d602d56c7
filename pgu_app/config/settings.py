"""What all typed settings share. Importing them loads no model library."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    StringConstraints,
    ValidationError,
)

from pgu_app.errors import Refusal

NO_SUCH_SETTING = "there is no such setting"


@dataclass(frozen=True)
class Problem:
    key: str
    """The dotted key of the setting to change, if there is one."""
    cause: str
    names_key: bool = True
    """Whether the cause needs the key before it to be understood."""

    def __str__(self) -> str:
        return f"{self.key}: {self.cause}" if self.key and self.names_key else self.cause


class Invalid(Refusal):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(" ".join(map(str, self.problems)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's workers send it back."""
        return Invalid, (self.problems,)


class Conflict(ValueError):
    """For a validator that compares settings, to say which of them to change."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _template(text: str) -> str:
    if "{}" not in text:
        raise ValueError(f"{text!r} needs {{}} where the concept's name goes")
    return text


def _gamma(gamma: float) -> float:
    if not 0 < gamma < 1:
        raise ValueError(f"γ is {gamma}, but must lie strictly between 0 and 1")
    return gamma


def _filled[T](items: tuple[T, ...]) -> tuple[T, ...]:
    """Unlike min_length, this stays silent about a list whose only entry is at fault."""
    if not items:
        raise ValueError("the set is empty: give at least one entry")
    return items


T = TypeVar("T")
Some = Annotated[tuple[T, ...], AfterValidator(_filled)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Name = Annotated[Text, AfterValidator(lambda text: " ".join(text.split()))]
"""A concept, with no-break and doubled spaces made plain."""
Concepts = Annotated[Some[Name], AfterValidator(lambda names: tuple(dict.fromkeys(names)))]
Templates = Some[Annotated[Text, AfterValidator(_template)]]
Gamma = Annotated[float, AfterValidator(_gamma)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Device = Literal["auto", "cuda", "mps", "cpu"]
MemoryMode = Literal["auto", "full", "low"]


class Settings(BaseModel):
    """A field's docstring is its help text."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)
    incidental: ClassVar[tuple[str, ...]] = ()
    """The settings that change no result."""

    @property
    def deciding(self) -> dict[str, Any]:
        """What the cache's key takes from these settings."""
        return {name: value for name, value in self if name not in self.incidental}

    @classmethod
    def parse(cls, data: Any, stored_in: Path | None = None, section: str = "") -> Self:
        """Validate, and put what is wrong into one message.

        Settings that are stored in a run may name methods that are no longer installed.
        """
        try:
            return cls.model_validate(data, context=stored_in)
        except ValidationError as error:
            raise Invalid(_explain(problem, section) for problem in error.errors()) from None

    def with_values(self, values: Mapping[str, Any]) -> Self:
        data = self.model_dump()
        for key, value in values.items():
            data = with_value(data, key, value)
        return self.parse(data)


def _explain(problem: Any, section: str) -> Problem:
    where = ".".join(map(str, [section, *problem["loc"]] if section else problem["loc"]))
    match problem["type"]:
        case "value_error" if isinstance(conflict := problem["ctx"]["error"], Conflict):
            return Problem(conflict.key, f"{conflict}.", names_key=False)
        case "value_error":
            cause = str(problem["ctx"]["error"]).removesuffix(".")
        case "extra_forbidden":
            cause = NO_SUCH_SETTING
        case "missing":
            cause = "this setting is required"
        case _:
            cause = f"{problem['msg']}, not {problem['input']!r}"
    return Problem(where, f"{cause}.")


def with_value(section: Any, key: str, value: Any, depth: int = 0) -> Any:
    """Set a dotted key in a copy, since a YAML anchor can put one mapping in two places."""
    path = key.split(".")[depth:]
    if not path:
        return value
    if not isinstance(section, dict):
        raise Refusal(
            f"{key} cannot be set: what holds {path[0]!r} is a list or a value. Set all of it."
        )
    return {**section, path[0]: with_value(section.get(path[0], {}), key, value, depth + 1)}


class RunSettings(Settings):
    """A whole preset."""

    run_type: ClassVar[str]
    """The name of the kind of run that it makes."""

    format: Literal[1] = 1
    """The preset's format version."""
    description: str = ""
    """Shown on the page, under the preset's name."""
    seed: NonNegativeInt = 0
    """Every random draw is derived from it."""
    device: Device = "auto"
    """`auto` takes the first of the others that is present."""
    memory: MemoryMode = "auto"
    """`low` is slower and needs less device memory. `auto` picks it when `full` would not fit."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """A word or two that names its runs."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What tells a run of these settings from others of its subject."""

    def as_loaded(self, stored: Self) -> Self:
        """With what an earlier run of these settings learnt from the files that it loaded."""
        return self

    def runnable(self) -> Self:
        """Stored settings are refused here if they name a method that is not installed."""
        return self.with_values({})

    def afresh(self) -> Self:
        """For a run that replays nothing."""
        return self.runnable()
