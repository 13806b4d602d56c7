"""The settings that the page shows and runs. While they are being typed, they may be invalid."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.settings import Invalid, Problem, RunSettings
from pgu_app.config.study_settings import UNDEFENDED, Arm, Study
from pgu_app.errors import Refusal, refusing
from pgu_app.runs.run_types import DELETION
from pgu_app.study.presets import load_deletion, load_preset, merged, parse_override, with_overrides

PRESET, LINES, ARM = "preset", "lines", "arm"
"""The keys of what the page has a field for, and the settings do not."""


def within(key: str, section: str) -> bool:
    return f"{key}.".startswith(f"{section}.")


def _read_line(line: str) -> tuple[str, Any]:
    """YAML also has dates, sets and bytes, which no setting takes and no field could show."""
    key, value = parse_override(line)
    with refusing(f"{key} cannot take this value. If it is text, put it in quotes."):
        json.dumps(value, allow_nan=False)
    return key, value


@dataclass(frozen=True, eq=False, kw_only=True)
class Draft[S: RunSettings](ABC):
    """A preset, with the fields' values over it, and the KEY=VALUE lines over those."""

    kind: ClassVar[type[Any]]
    preset: str
    origin: dict[str, Any]
    """The preset's settings as they were read, so that its file is not needed again."""
    unopened: str = ""
    """Why the preset that is named could not be opened."""
    values: Mapping[str, Any] = field(default_factory=dict)
    lines: str = ""

    @staticmethod
    @abstractmethod
    def load(preset: str) -> S: ...

    @classmethod
    def open(cls, preset: str, name: str = "") -> Self:
        return cls(preset=name or preset, origin=cls.load(preset).model_dump(mode="json"))

    def with_preset(self, preset: str) -> Self:
        """The changes stay until another preset has really opened."""
        try:
            return self.open(preset)
        except Refusal as refusal:
            return replace(self, preset=preset, unopened=str(refusal))

    def unchanged(self) -> Self:
        return replace(self, values={}, lines="")

    def with_lines(self, lines: str) -> Self:
        return replace(self, lines=lines)

    def with_values(self, changes: Mapping[str, Any]) -> Self:
        """A line that would hide a change leaves the box, and what else it set stays set."""
        moved, lines = [], []
        for line in self.lines.split("\n"):
            with suppress(Refusal):
                key, value = _read_line(line)
                if any(within(key, each) or within(each, key) for each in changes):
                    moved.append((key, value))
                    continue
            lines.append(line)
        values = dict(self.values)
        for key, value in [*moved, *changes.items()]:
            values = {k: v for k, v in values.items() if not within(k, key)} | {key: value}
        return replace(self, values=values, lines="\n".join(lines))

    @cached_property
    def _layered(self) -> tuple[dict[str, Any], list[Problem]]:
        problems = [Problem(PRESET, self.unopened, False)] if self.unopened else []
        overrides = list(self.values.items())
        try:
            overrides += map(_read_line, filter(str.strip, self.lines.splitlines()))
        except Refusal as refusal:
            problems.append(Problem(LINES, str(refusal), False))
        try:
            return with_overrides(self.origin, overrides), problems
        except Refusal as refusal:
            return self.origin, [*problems, Problem(LINES, str(refusal), False)]

    def _parse(self, data: dict[str, Any]) -> S:
        return self.kind.parse(data)

    @cached_property
    def _checked(self) -> tuple[S | None, tuple[Problem, ...]]:
        data, problems = self._layered
        try:
            settings = self._parse(data)
        except Invalid as invalid:
            return None, (*problems, *invalid.problems)
        return None if problems else settings, tuple(problems)

    @property
    def valid(self) -> S | None:
        return self._checked[0]

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self._checked[1]

    def settings(self) -> S:
        if self.valid is None:
            raise Invalid(self.problems)
        return self.valid

    @cached_property
    def _filled(self) -> dict[str, Any]:
        defaults = self.valid.model_dump(mode="json") if self.valid else self.origin
        return merged(defaults, self._layered[0])

    def value(self, key: str) -> Any:
        """As it was typed. A line can give it any shape."""
        found: Any = self._filled
        for name in key.split("."):
            found = found.get(name) if isinstance(found, dict) else None
        return found


def _arm(entry: Any) -> Arm | None:
    with suppress(Refusal):
        arm = Arm.parse(entry)
        return UNDEFENDED if arm.role == "undefended" else arm
    return None


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyDraft(Draft[Study]):
    """The Retain, Harden and Attack tabs all edit one arm: the study's first defended one."""

    kind = Study
    load = staticmethod(load_preset)
    arm_values: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def _listed(self) -> list[Any]:
        listed = self._layered[0].get("defences", self.origin["defences"])
        return listed if isinstance(listed, list) else [listed]

    @cached_property
    def _place(self) -> int:
        defended = (at for at, entry in enumerate(self._listed) if _arm(entry) is not UNDEFENDED)
        return next(defended, len(self._listed))

    @cached_property
    def arm_fields(self) -> dict[str, Any]:
        """With a substitute that the chosen defence does not use, for when another is chosen."""
        listed = next(map(_arm, self._listed[self._place :]), None) or UNDEFENDED
        return listed.model_dump(mode="json") | dict(self.arm_values)

    @cached_property
    def _own_entry(self) -> dict[str, Any]:
        chosen = _arm(self.arm_fields["defence"])
        unused = {} if chosen and chosen.method.uses_substitute else {"substitute": None}
        return self.arm_fields | unused

    @cached_property
    def _entries(self) -> list[Any]:
        entries = list(self._listed)
        if self.arm_values:
            entries[self._place : self._place + 1] = [self._own_entry]
        return entries

    @cached_property
    def arms(self) -> list[Arm]:
        """Those that are valid, each once."""
        named: dict[str, Arm] = {}
        for arm in filter(None, map(_arm, self._entries)):
            named.setdefault(arm.name, arm)
        return list(named.values())

    @property
    def arm(self) -> Arm:
        """Ask for `settings` first."""
        return Arm.parse(self._own_entry)

    def _parse(self, data: dict[str, Any]) -> Study:
        entries = self.arms if all(map(_arm, self._entries)) else self._entries
        try:
            return Study.parse(data | {"defences": entries})
        except Invalid as invalid:
            own = f"defences.{self._place}."
            raise Invalid(
                replace(each, key=each.key.replace(own, f"{ARM}.")) for each in invalid.problems
            ) from None

    def unchanged(self) -> Self:
        return replace(super().unchanged(), arm_values={})

    def with_lines(self, lines: str) -> Self:
        typed = super().with_lines(lines)
        return typed if typed._listed == self._listed else replace(typed, arm_values={})

    def with_arm(self, **changes: Any) -> Self:
        out_of_the_lines = self.with_values({"defences": self._listed})
        return replace(out_of_the_lines, arm_values={**self.arm_values, **changes})

    def with_arms(self, arms: Sequence[Arm]) -> Self:
        listed = [arm.model_dump(mode="json") for arm in arms]
        values: dict[str, Any] = {"defences": listed}
        if any(arm.name == self.value("release.arm") for arm in self.arms if arm not in arms):
            values["release.arm"] = None
        return replace(self.with_values(values), arm_values={})

    def having_attacked(self, arm: Arm) -> Self:
        """It stays in the study when the form goes on to another, beside the undefended arm."""
        listed, entry = list(self._listed), arm.model_dump(mode="json")
        if self._place == len(listed):
            listed.append(self._own_entry)
        if UNDEFENDED not in map(_arm, listed):
            listed.insert(0, UNDEFENDED.defence)
        return self.with_values({"defences": [*listed, entry]})


@dataclass(frozen=True, eq=False, kw_only=True)
class DeletionDraft(Draft[Deletion]):
    kind = Deletion
    load = staticmethod(load_deletion)
    sequence: str = ""
    """The stored run that the next request joins."""
    before: DeletionDraft | None = None
    """What the form goes back to when it leaves that run."""

    def continuing(self, name: str, settings: Deletion) -> DeletionDraft:
        """Images that have been given go along, and are not left on the form behind."""
        given = [key for key in DELETION.may_differ if self.value(key) != self.origin[key]]
        joined = DeletionDraft(
            preset=self.preset,
            origin=settings.model_dump(mode="json"),
            sequence=name,
            before=self.before or self.with_values({key: self.origin[key] for key in given}),
        )
        return joined.with_values({key: self.value(key) for key in given})

    def afresh(self) -> DeletionDraft:
        return self.before or self
