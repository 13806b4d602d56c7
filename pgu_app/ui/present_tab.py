"""The Present tab: a run for a projector. It is all that a visitor sees."""

import os
from typing import Any

import gradio as gr

from pgu_app.errors import Refusal
from pgu_app.report.shipped_run import shipped_run
from pgu_app.runs.history import Entry, Viewer
from pgu_app.runs.run_types import STUDY
from pgu_app.server import run_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.ui.form import Form
from pgu_app.ui.gate import on_a_space
from pgu_app.ui.run_view import RunView
from pgu_app.ui.view import Button, Tab, View, chooser, html, on, panel, run_choices

LATEST = ("The latest run", "")


def _readable(snapshot: Snapshot) -> list[Entry]:
    return [entry for entry in snapshot.runs if entry.type]


def _chosen(snapshot: Snapshot, name: str | None) -> Entry | None:
    """With none named: the viewer's own latest, or else the latest that was published."""
    runs, viewer = _readable(snapshot), snapshot.viewer
    own = [e for e in runs if (not e.visitor if viewer.trusted else e.visitor == viewer.name)]
    return next(iter([e for e in runs if e.name == name] or own or runs), None)


def build(state: ServerState, form: Form, tabs: gr.Tabs) -> Tab:
    with gr.Row(visible=False) as for_visitors:
        demo = gr.Button("Run the demo for me", variant="primary")
        stop = gr.Button("Stop my demo")
        forget = gr.Button("Delete my runs")
        if on_a_space() and os.environ.get("OAUTH_CLIENT_ID"):
            gr.LoginButton(icon=None)
    visiting = panel("visiting")
    with gr.Column(elem_id="presentation"):
        show, other = panel(), RunView(state.history, "published", "")
        with gr.Row(equal_height=True) as asking:
            prompt = gr.Textbox(
                "", label="Prompt", placeholder="Type any prompt", container=False, scale=4
            )
            ask = gr.Button("Ask each model", min_width=160)
        answers = panel("answers")
    chosen = gr.Dropdown([LATEST], value="", label="Run", allow_custom_value=True, interactive=True)

    def presented(snapshot: Snapshot, name: str | None) -> list[Any]:
        entry, viewer = _chosen(snapshot, name), snapshot.viewer
        asks = gr.update(visible=bool(viewer.trusted and entry and entry.type is STUDY))
        try:
            if entry and entry.type is not STUDY:
                return ["", asks, *other.draw_in_public(entry, viewer)]
            if entry and (result := state.history.open(entry.name, viewer).result).arms:
                shown = html("present:show", result, entry)
            else:
                shown = html("present:idea", shipped_run())
        except Refusal:
            shown = html("hint", "This run could not be read.")
        return [shown, asks, *other.draw(None)]

    def answered(snapshot: Snapshot, name: str | None) -> list[str]:
        entry, found = _chosen(snapshot, name), snapshot.answers
        return [
            html("present:answers", found[1]) if entry and found and found[0] == entry.name else ""
        ]

    def role(snapshot: Snapshot) -> list[Any]:
        viewer = snapshot.viewer
        note = html("present:visiting", snapshot.place, on_a_space())
        return [gr.update(visible=not viewer.trusted), "" if viewer.trusted else note]

    def choices(snapshot: Snapshot, name: str | None) -> list[Any]:
        offered = [LATEST, *run_choices(_readable(snapshot))]
        return [chooser(offered, name, name if snapshot.run(name) else "")]

    def join(viewer: Viewer) -> str:
        """The page goes to their own demo, whichever run they had picked."""
        state.visitors.join(viewer)
        return ""

    def start_asking(name: str, text: str) -> None:
        entry = _chosen(state.seen_by(), name)
        run_actions.ask(state, entry.name if entry else "", text)

    on([ask.click, prompt.submit], start_asking, [chosen, prompt])
    on(demo.click, join, None, chosen, public=True)
    on(stop.click, state.visitors.leave, public=True)
    on(forget.click, state.visitors.forget, public=True)
    return Tab(
        [
            View(
                lambda s: [s.runs],
                [show, asking, *other.outputs],
                presented,
                [chosen],
                follows=True,
            ),
            View(lambda s: [s.answers], [answers], answered, [chosen], follows=True),
            View(lambda s: [s.runs], [chosen], choices, [chosen]),
            View(lambda s: [s.place], [for_visitors, visiting], role),
        ],
        [Button(ask)],
    )
