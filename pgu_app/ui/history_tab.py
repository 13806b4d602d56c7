"""The History tab: every stored run, to open, overlay, repeat, keep as a preset or delete."""

from html import escape
from typing import Any

import gradio as gr

from pgu_app.cache import cache_limit
from pgu_app.errors import Refusal
from pgu_app.files import size_of
from pgu_app.runs.run_types import STUDY
from pgu_app.server import run_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.sources import cache_folder, uploads_folder
from pgu_app.study.presets import save_preset
from pgu_app.ui.form import Form
from pgu_app.ui.run_view import RunView
from pgu_app.ui.view import Button, Tab, View, chooser, html, inbox, on, panel, run_choices


def build(state: ServerState, form: Form, tabs: gr.Tabs) -> Tab:
    history, listing, opened = state.history, panel("runs"), inbox("opened")
    with gr.Row():
        chosen = gr.Dropdown(
            [], label="Open", allow_custom_value=True, interactive=True, min_width=240
        )
        others = gr.Dropdown(
            [],
            value=[],
            label="Overlay",
            multiselect=True,
            allow_custom_value=True,
            interactive=True,
            min_width=240,
        )
    with gr.Row():
        resume = gr.Button("Resume", size="md", min_width=130, elem_id="resume-run")
        again, publish, withdraw = (
            gr.Button(title, size="md", min_width=130)
            for title in ("Run again", "Publish to visitors", "Unpublish")
        )
    with gr.Accordion("Save as a preset, or delete", open=False), gr.Row():
        with gr.Column():
            title = gr.Textbox("", label="The preset's name")
            save = gr.Button("Save as a preset", size="md")
        with gr.Column():
            sure = gr.Checkbox(label="Yes, delete this run, its weights and its uploads for good")
            delete = gr.Button("Delete the run", variant="stop", size="md")
            tidy = gr.Button("Delete the uploads that nothing uses", size="md")
    view = RunView(history, "stored-run", "")

    def listed(snapshot: Snapshot, name: str | None, overlaid: list[str]) -> list[Any]:
        sizes = size_of(uploads_folder()), history.limit, size_of(cache_folder()), cache_limit()
        studies = [entry for entry in snapshot.runs if entry.type is STUDY]
        table = html("history:listing", snapshot.runs, *sizes)
        left = [each for each in overlaid if snapshot.run(each)]
        entry = snapshot.run(name) or next(iter(snapshot.runs), None)
        return [
            table,
            chooser(run_choices(snapshot.runs), name, entry and entry.name),
            chooser(run_choices(studies), overlaid, left),
        ]

    def shown(snapshot: Snapshot, name: str | None, overlaid: list[str]) -> list[Any]:
        entry = snapshot.run(name) or next(iter(snapshot.runs), None)
        return view.draw(entry, [each for each in map(snapshot.run, overlaid) if each])

    def keep(name: str, preset: str) -> None:
        saved = save_preset(preset, history.open(name).settings)
        state.show(saved=saved)
        gr.Info(escape(f"The page and the command line now know the preset {saved}."))

    def drop_uploads() -> None:
        state.jobs.require_idle()
        history.drop_uploads(state.uploads_in_use)
        gr.Info("Only uploads that a run, a preset, a form or the loaded model names are left.")

    def remove(name: str, confirmed: bool) -> bool:
        if not confirmed:
            raise Refusal("Tick the box to confirm. A deleted run cannot be brought back.")
        run_actions.delete_run(state, name)
        return False

    on(opened.change, lambda message: message.partition(" ")[2], opened, chosen)
    on(resume.click, lambda name: run_actions.resume(state, name), chosen)
    on(again.click, lambda name: run_actions.run_again(state, name), chosen)
    on(publish.click, lambda name: history.publish(name, True), chosen)
    on(withdraw.click, lambda name: history.publish(name, False), chosen)
    on(tidy.click, drop_uploads)
    on(save.click, keep, [chosen, title])
    on(delete.click, remove, [chosen, sure], sure)
    on(chosen.change, lambda: False, None, sure, queue=False)
    return Tab(
        [
            View(lambda s: [s.runs], [listing, chosen, others], listed, [chosen, others]),
            View(lambda s: [s.runs], view.outputs, shown, [chosen, others], follows=True),
        ],
        [Button(button, lambda s: s.runs) for button in (resume, again, delete)]
        + [Button(tidy, lambda s: True)],
    )
