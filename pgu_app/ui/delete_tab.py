"""The Delete images tab: a sequence of requests, and whether each image stays deleted."""

from pathlib import Path
from typing import Any

import gradio as gr

from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.config.deletion_settings import Deletion
from pgu_app.errors import Refusal
from pgu_app.runs.run_types import DELETION
from pgu_app.server import run_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.server.uploads import keep_uploads
from pgu_app.study.presets import DEFAULT_DELETION, deletion_presets, load_deletion, parse_lines
from pgu_app.ui.form import numbers
from pgu_app.ui.run_view import RunView
from pgu_app.ui.view import Button, Tab, View, html, on

NEW = ("A new sequence", "")
HINT = "Each target's similarity after each request appears here. The demo needs no files."
AXES = {
    "j": ("Values of J", "2, 8"),
    "epsilon": ("Values of ε", "2/255, 4/255"),
    "c": ("Values of c", ""),
    "lr": ("Learning rates", ""),
    "seed": ("Seeds to try", "1, 2"),
}
"""The label of each, and an example."""


def build(state: ServerState, tabs: gr.Tabs) -> Tab:
    first = load_deletion(DEFAULT_DELETION)
    with gr.Row():
        preset = gr.Dropdown(
            deletion_presets(),
            value=DEFAULT_DELETION,
            label="Deletion preset",
            allow_custom_value=True,
            min_width=240,
        )
        sequence = gr.Dropdown(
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
        methods = gr.CheckboxGroup(
            DELETION_METHODS.choices, value=list(first.methods), label="Methods"
        )
        lines = gr.Textbox("", label="Deletion settings, one KEY=VALUE a line", lines=2)
    with gr.Accordion("Sweep: which method and settings last?", open=False):
        gr.Markdown("Each ticked method runs with each value. An empty box keeps the preset's.")
        with gr.Row():
            axes = {
                axis: gr.Textbox("", label=label, placeholder=example and f"Such as {example}")
                for axis, (label, example) in AXES.items()
            }
        scheduler = gr.Textbox(
            "", label="A Dask scheduler's address", placeholder="Empty: run here"
        )
        sweep = gr.Button("Sweep the deletion", size="md")
    start = gr.Button("Delete the images", variant="primary")
    view = RunView(state.history, "deletion", HINT)

    def asked(values: dict[Any, Any]) -> Deletion:
        files = {"targets": values[targets], "retained": values[retained]}
        changes = [(key, keep_uploads(given)) for key, given in files.items() if given]
        changes += parse_lines(values[lines])
        if name := values[sequence]:
            source = str(state.history.folder(name).settings)
        else:
            source, changes = values[preset], [("methods", values[methods]), *changes]
        return load_deletion(source, changes)

    def begin(values: dict[Any, Any]) -> tuple[None, None]:
        run_actions.delete_images(state, asked(values), values[sequence] or None)
        # Gradio would keep its own copies for a day, also of a run that is deleted.
        for file in [*(values[targets] or ()), *(values[retained] or ())]:
            Path(file).unlink(missing_ok=True)
        return None, None

    def begin_sweep(values: dict[Any, Any]) -> None:
        """The files stay, for the deletion that follows."""
        if values[sequence]:
            raise Refusal(f"A sweep starts from the original model. Choose “{NEW[0]}”.")
        typed = {
            f"sweep.{axis}": each for axis, box in axes.items() if (each := numbers(values[box]))
        }
        run_actions.sweep(state, asked(values).with_values(typed), values[scheduler])

    def fill(name: str) -> list[Any]:
        settings = load_deletion(name)
        return [html("purpose", settings.description), list(settings.methods)]

    def shown(snapshot: Snapshot, name: str) -> list[Any]:
        return view.draw(snapshot.run(name or snapshot.started.get(DELETION.name)))

    def sequences(snapshot: Snapshot) -> list[Any]:
        known = [(each.label, each.name) for each in snapshot.runs if each.type is DELETION]
        return [gr.update(choices=[NEW, *known])]

    on(preset.input, fill, preset, [purpose, methods])
    form = {preset, sequence, targets, retained, methods, lines}
    on(start.click, begin, form, [targets, retained])
    on(sweep.click, begin_sweep, {*form, *axes.values(), scheduler})
    views = [
        View(lambda s: [s.runs], [sequence], sequences),
        View(lambda s: [s.runs, s.started], view.outputs, shown, [sequence], follows=True),
    ]
    return Tab(views, [Button(button, lambda s: True) for button in (start, sweep)])
