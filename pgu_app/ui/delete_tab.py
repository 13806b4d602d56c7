"""The Delete images tab: a sequence of requests, and whether each image stays deleted."""

from typing import Any

import gradio as gr

from pgu_app.deletion import TITLES
from pgu_app.study import library
from pgu_app.study.presets import DEFAULT_DELETION, deletion_presets, load_deletion, parse_lines
from pgu_app.study.snapshot import Snapshot
from pgu_app.study.studio import Studio
from pgu_app.study.uploads import keep_uploads
from pgu_app.ui.run_view import RunView
from pgu_app.ui.view import Button, Tab, View, html, on

NEW = ("A new sequence", "")
HINT = "Each target's similarity after each request appears here. The demo needs no files."


def build(studio: Studio, tabs: gr.Tabs) -> Tab:
    first = load_deletion(DEFAULT_DELETION)
    with gr.Row():
        preset = gr.Dropdown(
            deletion_presets(),
            value=DEFAULT_DELETION,
            label="Deletion preset",
            allow_custom_value=True,
            min_width=240,
        )
        ledger = gr.Dropdown(
            [NEW], value="", label="Sequence", allow_custom_value=True, interactive=True,
            info="An earlier one goes on with its own model and settings.", min_width=240,
        )  # fmt: skip
    purpose = gr.HTML(html("purpose", first.description), padding=False)
    with gr.Accordion("Your own images, methods and settings", open=False):
        with gr.Row():
            targets, retained = (
                gr.File(label=label, file_count="multiple", height=150, elem_id=name)
                for name, label in (
                    ("targets", "Images to delete, or a zip"),
                    ("retained-images", "Images to retain, or a zip"),
                )
            )
        choices = [(title, name) for name, title in TITLES.items()]
        methods = gr.CheckboxGroup(choices, value=list(first.methods), label="Methods")
        lines = gr.Textbox("", label="Deletion settings, one KEY=VALUE a line", lines=2)
    start = gr.Button("Delete the images", variant="primary")
    view = RunView(studio.history, "deletion", HINT)

    def begin(values: dict[Any, Any]) -> tuple[None, None]:
        files = {"targets": values[targets], "retained": values[retained]}
        changes = [(key, keep_uploads(given)) for key, given in files.items() if given]
        changes += parse_lines(values[lines])
        if name := values[ledger]:
            source = str(studio.history.folder(name).settings)
        else:
            source, changes = values[preset], [("methods", values[methods]), *changes]
        library.delete_images(studio, load_deletion(source, changes), name or None)
        return None, None

    def fill(name: str) -> list[Any]:
        settings = load_deletion(name)
        return [html("purpose", settings.description), list(settings.methods)]

    def shown(snapshot: Snapshot, name: str) -> list[Any]:
        return view.draw(snapshot.run(name or snapshot.deletion))

    def sequences(snapshot: Snapshot) -> list[Any]:
        known = [(each.label, each.name) for each in snapshot.runs if each.kind == "deletion"]
        return [gr.update(choices=[NEW, *known])]

    on(preset.input, fill, preset, [purpose, methods])
    on(start.click, begin, {preset, ledger, targets, retained, methods, lines}, [targets, retained])
    views = [
        View(lambda s: [s.runs], [ledger], sequences),
        View(lambda s: [s.runs, s.deletion], view.outputs, shown, [ledger], follows=True),
    ]
    return Tab(views, [Button(start, lambda s: True)])
