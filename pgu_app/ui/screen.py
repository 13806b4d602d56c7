"""What one open page has in its fields, so that its user's edits can be told from old values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Props = dict[str, Any]
"""Of a widget, with its "value"."""


@dataclass(frozen=True, eq=False)
class Field:
    """Widgets that show one part of a draft, and write to it."""

    keys: Sequence[str]
    """The settings whose problems stand beside its last widget."""
    widgets: Sequence[Any]
    show: Callable[[Any], Sequence[Props]]
    write: Callable[..., Any]
    """Takes the draft, then the value of each widget, and returns the new draft."""


@dataclass(frozen=True)
class Touches:
    """What page.js adds to a request."""

    sent_at: float = 0
    """By the page's own clock."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """How often the user has touched each widget, by its `elem_id`."""

    def of(self, widget: Any) -> int:
        return self.counts.get(widget.elem_id, 0)


@dataclass
class Screen:
    """A page's requests have the value of every field, but not each new value is an edit.

    Gradio applies an answer widget by widget, and sends requests in between. So a value counts only
    if the user has touched its widget since the server last set it.
    """

    heard: float = 0
    """When the page sent the latest request that was read. Requests can overtake each other."""
    _values: dict[Any, Any] = field(default_factory=dict)
    _touches_when_set: dict[Any, int] = field(default_factory=dict)
    _meant: dict[Any, Props] = field(default_factory=dict)
    """What the draft gave a widget when the two last agreed. Typed text may be spelt otherwise."""
    drawn: bool = False

    def _value(self, widget: Any) -> Any:
        return self._values.get(widget, widget.value)

    def edited(self, part: Field, reported: Mapping[Any, Any], touches: Touches) -> list[Any]:
        """The field's values if its user has changed any, and else none."""
        touched = (w for w in part.widgets if touches.of(w) > self._touches_when_set.get(w, 0))
        changed = {w: reported[w] for w in touched if reported[w] != self._value(w)}
        self._values |= changed
        return [self._value(widget) for widget in part.widgets] if changed else []

    def agree(self, part: Field, draft: Any) -> None:
        """After an edit, which is left on the screen as it was typed."""
        for widget, props in zip(part.widgets, part.show(draft), strict=True):
            self._meant[widget] = self._meant.get(widget, {}) | {"value": props["value"]}

    def _lacks(self, wanted: Mapping[Any, Props]) -> dict[Any, Props]:
        lacking = {}
        for widget, props in wanted.items():
            meant = self._meant.get(widget, {})
            new = {k: v for k, v in props.items() if k not in meant or meant[k] != v}
            if "value" in new and new["value"] == self._value(widget):
                del new["value"]
            lacking[widget] = new
        return {widget: props for widget, props in lacking.items() if props}

    def send(self, wanted: Mapping[Any, Props], touches: Touches) -> dict[Any, Props]:
        lacking, self.drawn = self._lacks(wanted), True
        self._meant |= wanted
        for widget, props in lacking.items():
            if "value" in props:
                self._values[widget] = props["value"]
                self._touches_when_set[widget] = touches.of(widget)
        return lacking
