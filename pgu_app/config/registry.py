"""Methods by name. A preset can name only what is registered, so it can never bring code."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from colorsys import hsv_to_rgb
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from secrets import token_hex
from threading import RLock
from typing import Any, NoReturn
from zlib import crc32

from pydantic import AfterValidator, ValidationInfo

from pgu_app.config.settings import Settings
from pgu_app.errors import Refusal, describe

ENTRY_POINTS = "pgu_studio.methods"
Code = Callable[..., Any] | str
"""A callable, or its "module:name". The name is imported on first use, so that a method can be
listed without torch."""
_loading = RLock()


def resolve(code: Code | None) -> Any:
    assert code
    return resolve_name(code) if isinstance(code, str) else code


@dataclass(frozen=True, kw_only=True)
class Method:
    name: str
    """What presets and commands call it: small letters, digits and hyphens."""
    title: str
    """What results and charts call it."""
    summary: str = ""
    """One sentence on what it does."""
    label: str = ""
    """What the page offers it as. With none, its title."""
    colour: str = ""
    """As #rrggbb. With none, one is made from its name."""
    run: Code | None = None
    stamp: str = ""
    """Set by `register`. A plug-in's code can change unseen, so its results are cached under this,
    which is new in each process."""

    def __post_init__(self) -> None:
        rgb = hsv_to_rgb(crc32(self.name.encode()) % 360 / 360, 0.7, 0.65)
        colour = "#" + bytes(round(255 * part) for part in rgb).hex()
        object.__setattr__(self, "colour", self.colour or colour)
        object.__setattr__(self, "label", self.label or self.title)


@dataclass(frozen=True, kw_only=True)
class StudyMethod(Method):
    settings: type[Settings] | None = None
    """Its own section of a study, which `study.settings_of` returns."""
    section: str = ""
    """The key of that section. With none, the method's name."""
    needs: Mapping[str, str] = field(default_factory=dict)
    """The dotted keys of a study that may not be empty, each with a few words on what it is."""
    work: Code | None = None
    """Lists its passes, from which its time and memory are planned."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "section", self.section or self.name if self.settings else "")

    def work_for(self, *arguments: Any) -> list[Any]:
        return list(resolve(self.work)(*arguments)) if self.work else []


def _warn(source: str, error: Exception) -> None:
    logging.getLogger(__name__).warning("The plug-in %s is left out. %s", source, describe(error))


@cache
def _installed() -> list[Method]:
    """A plug-in that is broken must not keep the rest of the app from working."""
    found = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            if not isinstance(method := entry.load(), Method):
                raise Refusal("Its entry point must name a Defence, an Eraser or another entry.")
            found.append(method)
        except Exception as error:
            _warn(entry.value, error)
    return found


class Registry[M: Method](Mapping[str, M]):
    """The built-in methods of one kind, then the plug-ins.

    Installed plug-ins are imported only when the list, or a name that is not built in, is wanted.
    """

    def __init__(self, kind: type[M], *built_in: M) -> None:
        self._kind, self._methods = kind, {method.name: method for method in built_in}
        self._built_in, self._loaded = set(self._methods), False

    def register(self, method: M) -> None:
        """Add a method. One that was added under the same name before is replaced."""
        others = (each.title for each in self._methods.values() if each.name != method.name)
        if not re.fullmatch("[a-z][a-z0-9-]*", method.name):
            raise Refusal(f"Name {method.name!r} with small letters, digits and hyphens.")
        if not re.fullmatch("#[0-9a-fA-F]{6}", method.colour):
            raise Refusal(f"Give the colour of {method.name} as #rrggbb, not {method.colour!r}.")
        if method.name in self._built_in or method.title in others:
            raise Refusal(f"The name {method.name} or the title {method.title} is taken.")
        if not method.run:
            raise Refusal(f"Give {method.name} its code, as run.")
        self._methods = self._methods | {method.name: replace(method, stamp=token_hex(8))}

    def _all(self) -> Mapping[str, M]:
        with _loading:
            if not self._loaded:
                self._loaded = True
                for method in _installed():
                    if isinstance(method, self._kind) and method.name not in self._added:
                        try:
                            self.register(method)
                        except Refusal as refusal:
                            _warn(method.name, refusal)
        return self._methods

    @property
    def _added(self) -> set[str]:
        return self._methods.keys() - self._built_in

    def __getitem__(self, name: str) -> M:
        return self._methods.get(name) or self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def entry(self, name: str) -> M:
        """For a name in a stored run, whose plug-in may be gone. It can then be shown, not run."""

        def missing(*_: object) -> NoReturn:
            raise Refusal(f"{name} is not installed. Install the package that provides it.")

        return self.get(name) or self._kind(name=name, title=name, run=missing)

    @property
    def choices(self) -> list[tuple[str, str]]:
        return [(method.label, method.name) for method in self.values()]

    @property
    def registered(self) -> AfterValidator:
        """For a setting that names one. Only what is read from a run folder has a context."""

        def check(name: str, info: ValidationInfo) -> str:
            if info.context is None and name not in self:
                *first, last = map(repr, self)
                listed = f"{', '.join(first)} or {last}" if first else last
                raise ValueError(f"use {listed}, not {name!r}")
            return name

        return AfterValidator(check)
