"""The fields of one draft, on whichever tabs they stand, and the buttons that run it."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import gradio as gr

from pgu_app.config.settings import Invalid, Problem
from pgu_app.errors import Refusal
from pgu_app.server.draft import LINES, Draft, within
from pgu_app.server.state import ServerState
from pgu_app.server.uploads import without_upload_folders
from pgu_app.ui.field_text import AS_IT_IS, Spelling
from pgu_app.ui.screen import Field, Props, Screen
from pgu_app.ui.view import on
from pgu_app.ui.wiring import Wiring

FIELD = "pgu-field"


def as_field(elem_id: str) -> dict[str, Any]:
    """The options by which page.js knows a widget whose touches count."""
    return {"interactive": True, "elem_id": elem_id, "elem_classes": [FIELD]}


def _as_text(words: str) -> str:
    """Gradio reads Markdown under a label, with no escapes. Its signs become look-alikes."""
    plain = words.translate(str.maketrans("`*[]", "ˋ∗［］"))
    return re.sub(r"(?<![^\W_])_", "＿", plain)


class Form:
    """A field writes to the server's draft at each pause in typing, and is drawn from it.

    A button sends the fields too, since its click can overtake the last keystroke.
    """

    def __init__(
        self, state: ServerState, name: Literal["draft", "deletion"], wiring: Wiring
    ) -> None:
        """`name` is the draft's in a snapshot."""
        self._state, self._name, self._wiring = state, name, wiring
        self.fields: list[Field] = []
        self.screen = gr.State(Screen())
        self._waiting: list[Callable[[], None]] = []

    @property
    def _draft(self) -> Draft[Any]:
        return getattr(self._state.snapshot, self._name)

    @property
    def widgets(self) -> list[Any]:
        return [widget for field in self.fields for widget in field.widgets]

    def custom(
        self,
        key: str,
        kind: Callable[..., Any],
        show: Callable[[Any], Props],
        write: Callable[[Any, Any], Any],
        **options: Any,
    ) -> Any:
        """It is built with its first value, since a later one could land on what was typed."""
        first = show(getattr(self._state.first, self._name))
        usual = as_field(f"{self._name}-{len(self.fields)}")
        widget = kind(**usual | options | first)
        self.fields.append(Field([key], [widget], lambda draft: [show(draft)], write))
        return widget

    def add(
        self, key: str, kind: Callable[..., Any], spelling: Spelling = AS_IT_IS, **options: Any
    ) -> Any:
        """A field for one setting."""
        return self.custom(
            key,
            kind,
            lambda draft: {"value": spelling.show(draft.value(key))},
            lambda draft, shown: draft.with_values({key: spelling.read(shown)}),
            **options,
        )

    def lines(self, **options: Any) -> gr.Textbox:
        """For any setting, as KEY=VALUE."""
        return self.custom(
            LINES,
            gr.Textbox,
            lambda draft: {"value": draft.lines},
            lambda draft, text: draft.with_lines(text),
            **options,
        )

    def _fields_of(self, key: str) -> list[Field]:
        return [each for each in self.fields if any(within(key, own) for own in each.keys)]

    def _label(self, key: str) -> str | None:
        return next((field.widgets[-1].label for field in self._fields_of(key)), None)

    def in_its_words(self, message: str) -> str:
        """With each field's label in the place of its setting's key."""

        def label(key: re.Match[str]) -> str:
            named = any(key[0] in field.keys for field in self.fields)
            return f"“{self._label(key[0])}”" if named else key[0]

        return re.sub(r"\b[a-z_]+(\.[a-z_]+)+\b", label, without_upload_folders(message))

    def _explain(self, problem: Problem) -> str:
        label = self._label(problem.key)
        return self.in_its_words(f"{label}: {problem.cause}" if label else str(problem))

    def _wanted(self, draft: Draft[Any]) -> dict[Any, Props]:
        beside: dict[Field, list[str]] = {field: [] for field in self.fields}
        for problem in draft.problems:
            own = self._fields_of(problem.key)
            for field in own or self._fields_of(LINES):
                beside[field].append(self.in_its_words(problem.cause if own else str(problem)))
        wanted: dict[Any, Props] = {}
        for field, causes in beside.items():
            wanted |= zip(field.widgets, field.show(draft), strict=True)
            last, text = field.widgets[-1], " ".join(dict.fromkeys(causes))
            wanted[last] |= {
                "info": _as_text(text) or last.info or "",
                "elem_classes": [FIELD, "pgu-invalid"] if causes else [FIELD],
            }
        return wanted

    @property
    def inputs(self) -> list[Any]:
        return [self.screen, *self.widgets]

    def exchange(self, values: Mapping[Any, Any]) -> dict[Any, Any]:
        """Take a page's edits from the values of `inputs`, and give what it lacks of the draft."""
        screen, touches = values[self.screen], values[self._wiring.touches]
        with self._state.lock:
            self._take_edits(values)
            lacking = screen.send(self._wanted(self._draft), touches)
        return {widget: gr.update(**props) for widget, props in lacking.items()}

    def _take_edits(self, values: Mapping[Any, Any]) -> None:
        screen, touches = values[self.screen], values[self._wiring.touches]
        if touches.sent_at < screen.heard:
            return
        screen.heard, draft, edited = touches.sent_at, self._draft, []
        for field in self.fields:
            if shown := screen.edited(field, values, touches):
                draft = field.write(draft, *shown)
                edited.append(field)
        for field in edited:
            screen.agree(field, draft)
        if edited:
            self._state.show(**{self._name: draft})

    def _act(self, handler: Callable[[], Mapping[Any, Any] | None]) -> dict[Any, Any]:
        try:
            return {**(handler() or {}), **self._wiring.draw_again()}
        except Invalid as invalid:
            raise Refusal(" ".join(dict.fromkeys(map(self._explain, invalid.problems)))) from None
        except Refusal as refusal:
            raise Refusal(self.in_its_words(str(refusal))) from None

    def on(
        self,
        triggers: Any,
        handler: Callable[..., Mapping[Any, Any] | None],
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
    ) -> None:
        """The handler finds the draft as the screen showed it. It returns updates, or nothing."""

        def press(values: dict[Any, Any]) -> dict[Any, Any]:
            if not values[self.screen].drawn:
                raise Refusal("This page does not show the server's settings yet. Reload it.")
            with self._state.lock:
                self._take_edits(values)
                return self._act(lambda: handler(*(values[widget] for widget in inputs)))

        def listen() -> None:
            read = *self.inputs, *inputs
            self._wiring.on(triggers, press, read, [self._wiring.stale, *outputs])

        self._waiting.append(listen)

    def on_upload(self, box: Any, handler: Callable[[Any], Mapping[Any, Any] | None]) -> None:
        outputs = [self._wiring.stale, box]
        on(box.upload, lambda files: self._act(lambda: handler(files)), box, outputs)

    def connect(self) -> None:
        """Once every tab has added its fields."""
        for listen in self._waiting:
            listen()
