"""What the tabs share: how a snapshot becomes widgets, and how a click becomes a job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from html import escape
from typing import Any

import gradio as gr

from pgu_app.errors import Refusal
from pgu_app.study.report import templates
from pgu_app.study.snapshot import Snapshot

# The queue re-analyses its whole history after each event, so frequent ones go round it.
QUIET: dict[str, Any] = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}


@dataclass(frozen=True)
class View:
    """Widgets that are drawn again whenever a part of the snapshot that they watch is replaced."""

    watches: Callable[[Snapshot], Sequence[object]]
    outputs: Sequence[gr.blocks.Block]
    draw: Callable[..., Sequence[Any]]
    """Takes the snapshot, then the value of each of `reads`."""
    reads: Sequence[gr.blocks.Block] = ()

    def updates(
        self, now: Snapshot, seen: Snapshot | None, values: Mapping[Any, Any]
    ) -> dict[Any, Any]:
        if seen and all(a is b for a, b in zip(self.watches(now), self.watches(seen), strict=True)):
            return {}
        drawn = self.draw(now, *(values[widget] for widget in self.reads))
        pairs = zip(self.outputs, drawn, strict=True)
        return {widget: value for widget, value in pairs if value != gr.skip()}


@dataclass(frozen=True)
class Button:
    """A button that starts a job, and what it needs besides a free job slot."""

    widget: gr.Button | gr.UploadButton
    needs: Callable[[Snapshot], object] = lambda snapshot: snapshot.loaded


@dataclass(frozen=True)
class Tab:
    views: Sequence[View]
    buttons: Sequence[Button]


def html(macro: str, *arguments: Any) -> str:
    return str(getattr(templates().get_template("page.html").module, macro)(*arguments))


def panel(elem_id: str | None = None) -> gr.HTML:
    return gr.HTML(elem_id=elem_id, padding=False)


def estimate(job: str) -> View:
    """A line on how long a job will take, to stand beside its button."""
    line = panel(f"{job}-estimate")
    return View(
        lambda s: [s.estimates], [line], lambda s: [html("purpose", s.estimates.get(job, ""))]
    )


def on(
    triggers: Any,
    handler: Callable[..., Any],
    inputs: Any = None,
    outputs: Any = None,
    queue: bool = True,
) -> None:
    """Listen quietly. A refusal is shown as a message, which needs the queue."""

    @wraps(handler)
    def guarded(*values: Any) -> Any:
        try:
            return handler(*values)
        except Refusal as refusal:
            # Gradio renders the message as HTML.
            raise gr.Error(
                escape(str(refusal)), title="Not started", print_exception=False
            ) from None

    gr.on(
        triggers, guarded, inputs, outputs, trigger_mode="always_last", **QUIET | {"queue": queue}
    )
