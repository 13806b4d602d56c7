"""What the tabs share: how a snapshot becomes widgets, and how a click becomes a job."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from html import escape
from threading import Lock
from typing import Any

import gradio as gr
from jinja2 import Template

from pgu_app.config.settings import Settings
from pgu_app.errors import Refusal, describe, log_fault
from pgu_app.report.charts import Figure
from pgu_app.report.rendering import templates
from pgu_app.runs.history import Entry, Viewer
from pgu_app.server import model_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.server.uploads import without_upload_folders
from pgu_app.ui.gradio_internals import plot_value

# The queue re-analyses its whole history after each event, so frequent ones go round it.
QUIET: dict[str, Any] = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}


def _unchanged(old: object, new: object) -> bool:
    """Large things are compared only by identity."""
    return old is new or (isinstance(old, str | tuple | Entry | Settings) and old == new)


@dataclass(eq=False)
class View:
    """Widgets that are drawn again whenever a part of the snapshot that they watch is replaced."""

    watches: Callable[[Snapshot], Sequence[object]]
    outputs: Sequence[gr.blocks.Block]
    draw: Callable[..., Sequence[Any]]
    """Takes the snapshot, then the value of each of `reads`."""
    reads: Sequence[Any] = ()
    follows: bool = False
    """Whether a change to one of `reads` draws it again too."""
    _last: tuple[Snapshot, list[Any], Sequence[Any]] | None = None
    _lock: Lock = field(default_factory=Lock)

    def _same(self, now: Snapshot, other: Snapshot) -> bool:
        watched = map(_unchanged, self.watches(now), self.watches(other), strict=True)
        return now.viewer == other.viewer and all(watched)

    def _drawn(self, now: Snapshot, read: Sequence[Any]) -> Sequence[Any]:
        """A fault stays in its own panel, so that the rest of the page and Stop go on working."""
        try:
            return self.draw(now, *read)
        except Exception as error:
            log_fault("Drawing a panel", error)
            cause = describe(error) if now.viewer.trusted else ""
            note = html("failure", f"This panel could not be drawn. {cause}")
            first = next((each for each in self.outputs if isinstance(each, gr.HTML)), None)
            return [note if widget is first else gr.skip() for widget in self.outputs]

    def updates(
        self, now: Snapshot, seen: Snapshot | None, values: Mapping[Any, Any]
    ) -> dict[Any, Any]:
        """Pages that watch the same thing share one drawing."""
        if seen and self._same(now, seen):
            return {}
        read = [values[widget] for widget in self.reads]
        with self._lock:
            if not (
                seen and self._last and self._same(now, self._last[0]) and read == self._last[1]
            ):
                self._last = now, read, self._drawn(now, read)
            drawn = self._last[2]
        pairs = zip(self.outputs, drawn, strict=True)
        # Gradio takes an update apart as it sends it.
        return {w: copy(v) if isinstance(v, dict) else v for w, v in pairs if v != gr.skip()}


@dataclass(frozen=True)
class Button:
    """A button that starts a job, and what it needs besides a free job slot."""

    widget: gr.Button | gr.UploadButton | gr.Radio
    needs: Callable[[Snapshot], object] = lambda snapshot: True

    def usable(self, now: Snapshot) -> bool:
        """On a fault it is, so that pressing it names the cause."""
        try:
            return bool(self.needs(now))
        except Exception as error:
            log_fault("Enabling a button", error)
            return True


@dataclass(frozen=True)
class Tab:
    views: Sequence[View]
    buttons: Sequence[Button]


def page_template(name: str) -> Template:
    return templates("pgu_app.ui").get_template(name)


def html(macro: str, *arguments: Any) -> str:
    """A macro of page.html, or FILE:MACRO."""
    file, _, name = macro.rpartition(":")
    return str(getattr(page_template(f"{file or 'page'}.html").module, name)(*arguments))


def plot(figure: Figure | None) -> dict[str, Any]:
    """A chart, hidden while there is none."""
    data = plot_value(figure.to_json()) if figure else None
    return gr.update(value=data, visible=bool(data))


def panel(elem_id: str | None = None) -> gr.HTML:
    return gr.HTML(elem_id=elem_id, elem_classes="pgu-panel", padding=False, js_on_load=None)


def inbox(elem_id: str) -> gr.Textbox:
    """Where page.js writes the time, a space and a message."""
    return gr.Textbox("", elem_id=elem_id, elem_classes="pgu-unseen", container=False)


def chooser(choices: Sequence[Any], old: Any, new: Any, **options: Any) -> dict[str, Any]:
    """New choices. The value is sent only if it must change, as the user may be picking one."""
    return gr.update(choices=choices, **options) | ({} if new == old else {"value": new})


def run_choices(entries: Iterable[Entry]) -> list[tuple[str, str]]:
    return [(entry.label, entry.name) for entry in entries]


def estimate(state: ServerState, job: str) -> View:
    """A line on how long a job will take, to stand beside its button."""

    def draw(snapshot: Snapshot) -> list[str]:
        return [html("purpose", model_actions.estimate(state, snapshot, job))]

    return View(lambda s: [s.loaded, s.draft], [panel(f"{job}-estimate")], draw)


def viewer_of(request: gr.Request) -> Viewer:
    """The gate has put it there. A request that did not pass the gate is nobody's."""
    return getattr(getattr(request.request, "state", None), "viewer", Viewer("nobody", False))


def on(
    triggers: Any,
    handler: Callable[..., Any],
    inputs: Any = None,
    outputs: Any = None,
    queue: bool = True,
    public: bool = False,
    raw: bool = False,
    js: str | None = None,
) -> None:
    """Listen quietly, for those who are signed in. A `public` handler takes the viewer first.

    A refusal is shown as a message, which needs the queue. With `raw`, Gradio does not check the
    values: it would fail the whole request over a choice that has just been taken off a list.
    """

    def guarded(request: gr.Request, *values: Any) -> Any:
        viewer = viewer_of(request)
        try:
            if public:
                return handler(viewer, *values)
            if not viewer.trusted:
                raise Refusal("Only the owner, and those they name, can do this. Sign in first.")
            return handler(*values)
        except (Refusal, OSError) as error:
            message = describe(error) if viewer.trusted or isinstance(error, Refusal) else "Failed."
            # Gradio renders the message as HTML.
            text = escape(without_upload_folders(message))
            raise gr.Error(text, title="Not started", print_exception=False) from None

    options = QUIET | {"queue": queue, "preprocess": not raw, "js": js}
    gr.on(triggers, guarded, inputs, outputs, trigger_mode="always_last", **options)
