"""The hidden widgets through which the page is drawn again, and tells what was touched."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gradio as gr

from pgu_app.ui.screen import Touches
from pgu_app.ui.view import inbox, on


class Wiring:
    def __init__(self) -> None:
        self.stale = gr.Number(0, visible="hidden")
        self.edited = inbox("edited")
        """Each request costs the browser a tenth of a second, so a keystroke makes none itself."""
        self.touches = gr.Textbox("{}", visible="hidden", elem_id="touches")

    def draw_again(self) -> dict[Any, Any]:
        return {self.stale: time.time()}

    def on(
        self,
        triggers: Any,
        handler: Callable[..., Any],
        inputs: Iterable[Any],
        outputs: Sequence[Any],
        **options: bool,
    ) -> None:
        """The handler's last argument has each input's value by its widget, and the `touches`."""
        read = list(dict.fromkeys([self.touches, *inputs]))

        def by_widget(*given: Any) -> Any:
            viewer, values = given[: -len(read)], dict(zip(read, given[-len(read) :], strict=True))
            values[self.touches] = Touches(**json.loads(values[self.touches]))
            return handler(*viewer, values)

        js = f"(_, ...rest) => [pgu.touches(), ...rest.slice(0, {len(read) - 1})]"
        on(triggers, by_widget, read, outputs, raw=True, js=js, **options)
