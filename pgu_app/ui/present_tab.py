"""The Present tab: a run for a projector. It is all that a visitor sees."""

import os
from typing import Any

import gradio as gr

from pgu_app.errors import Refusal
from pgu_app.runs.history import Entry
from pgu_app.runs.run_types import STUDY
from pgu_app.server import run_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.ui.gate import on_a_space
from pgu_app.ui.view import Button, Tab, View, html, on, panel

LATEST = ("The latest run", "")


def _studies(snapshot: Snapshot) -> list[Entry]:
    return [entry for entry in snapshot.runs if entry.type is STUDY]


def _chosen(snapshot: Snapshot, name: str | None) -> Entry | None:
    """With none named: the viewer's own latest, or else the latest that was published."""
    studies, viewer = _studies(snapshot), snapshot.viewer
    own = [e for e in studies if (not e.visitor if viewer.trusted else e.visitor == viewer.name)]
    return next(iter([e for e in studies if e.name == name] or own or studies), None)


def build(state: ServerState, tabs: gr.Tabs) -> Tab:
    with gr.Row(visible=False) as for_visitors:
        demo = gr.Button("Run the demo for me", variant="primary")
        stop = gr.Button("Stop my demo")
        forget = gr.Button("Delete my runs")
        if on_a_space() and os.environ.get("OAUTH_CLIENT_ID"):
            gr.LoginButton(icon=None)
    visiting = panel("visiting")
    with gr.Column(elem_id="presentation"):
        show = panel()
        with gr.Row(equal_height=True) as asking:
            prompt = gr.Textbox(
                "", label="Prompt", placeholder="Type any prompt", container=False, scale=4
            )
            ask = gr.Button("Ask each model", min_width=160)
        answers = panel("answers")
    chosen = gr.Dropdown([LATEST], value="", label="Run", allow_custom_value=True, interactive=True)

    def presented(snapshot: Snapshot, name: str | None) -> list[Any]:
        hint = "A run appears here as soon as it has its first pictures."
        if entry := _chosen(snapshot, name):
            try:
                if (result := state.history.open(entry.name, snapshot.viewer).result).arms:
                    return [html("present:show", result, entry)]
            except Refusal:
                hint = "This run could not be read."
        return [html("hint", hint)]

    def answered(snapshot: Snapshot, name: str | None) -> list[str]:
        entry, found = _chosen(snapshot, name), snapshot.answers
        return [
            html("present:answers", found[1]) if entry and found and found[0] == entry.name else ""
        ]

    def role(snapshot: Snapshot) -> list[Any]:
        visitor = not snapshot.viewer.trusted
        note = html("present:visiting", snapshot.place, on_a_space()) if visitor else ""
        return [gr.update(visible=visitor), gr.update(visible=not visitor), note]

    def choices(snapshot: Snapshot) -> list[Any]:
        return [gr.update(choices=[LATEST, *((e.label, e.name) for e in _studies(snapshot))])]

    def start_asking(name: str, text: str) -> None:
        entry = _chosen(state.seen_by(), name)
        run_actions.ask(state, entry.name if entry else "", text)

    on([ask.click, prompt.submit], start_asking, [chosen, prompt])
    on(demo.click, state.visitors.join, public=True)
    on(stop.click, state.visitors.leave, public=True)
    on(forget.click, state.visitors.forget, public=True)
    return Tab(
        [
            View(lambda s: [s.runs], [show], presented, [chosen], follows=True),
            View(lambda s: [s.answers], [answers], answered, [chosen], follows=True),
            View(lambda s: [s.runs], [chosen], choices),
            View(lambda s: [s.place], [for_visitors, asking, visiting], role),
        ],
        [Button(ask, _studies)],
    )
