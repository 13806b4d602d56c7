"""The Delete images tab: a sequence of requests, and whether each image stays deleted."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.config.deletion_settings import Deletion
from pgu_app.errors import Refusal
from pgu_app.runs.run_types import DELETION
from pgu_app.server import run_actions
from pgu_app.server.draft import PRESET, DeletionDraft
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.server.uploads import keep_uploads
from pgu_app.study.presets import deletion_presets, saved_presets
from pgu_app.ui.field_text import NUMBERS, SOURCE, listed
from pgu_app.ui.form import Form
from pgu_app.ui.run_view import RunView
from pgu_app.ui.view import Button, Tab, View, html, panel, run_choices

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


def _images(state: ServerState, form: Form, key: str, label: str, elem_id: str) -> gr.File:
    """The files leave their box as they arrive, and the field above it names them."""
    with gr.Column():
        form.add(
            key, gr.Textbox, SOURCE, label=label, info="A folder or a zip, or drop them below."
        )
        box = gr.File(file_count="multiple", height=130, show_label=False, elem_id=elem_id)

    def take(files: list[str]) -> dict[Any, Any]:
        values = {key: keep_uploads(files)}
        state.edit_deletion(lambda draft: draft.with_values(values))
        # Gradio would keep its own copies for a day, also of a run that is deleted.
        for file in files:
            Path(file).unlink(missing_ok=True)
        return {box: None}

    form.on_upload(box, take)
    return box


def _require_taken(*boxes: object) -> None:
    if any(boxes):
        raise Refusal("Some files have not been taken in. Wait for that, or clear their box.")


def _source_fields(state: ServerState, form: Form) -> tuple[gr.Dropdown, gr.Dropdown]:
    def choose(draft: DeletionDraft, name: str | None) -> DeletionDraft:
        if not name:
            return draft.afresh()
        try:
            return draft.continuing(name, state.history.folder(name).read_settings(Deletion))
        except Refusal as refusal:
            return replace(draft, sequence=name, before=draft.afresh(), unopened=str(refusal))

    with gr.Row():
        preset = form.custom(
            PRESET,
            gr.Dropdown,
            lambda draft: {"value": draft.preset, "interactive": not draft.sequence},
            lambda draft, name: draft.with_preset(name or ""),
            choices=deletion_presets(),
            label="Deletion preset",
            allow_custom_value=True,
            min_width=240,
        )
        return preset, form.custom(
            "sequence",
            gr.Dropdown,
            lambda draft: {"value": draft.sequence},
            choose,
            choices=[NEW],
            label="Sequence",
            info="An earlier one goes on with its own model, methods and settings.",
            filterable=False,
            min_width=240,
            scale=2,
        )


def build(state: ServerState, form: Form, tabs: gr.Tabs) -> Tab:
    preset, sequence = _source_fields(state, form)
    purpose = panel()
    with gr.Row():
        boxes = [
            _images(state, form, "targets", "Images to delete", "targets"),
            _images(state, form, "retained", "Images to retain", "retained-images"),
        ]
    with gr.Accordion("Methods and settings", open=False):
        form.custom(
            "methods",
            gr.CheckboxGroup,
            lambda draft: {
                "value": listed(draft.value("methods")),
                "interactive": not draft.sequence,
            },
            lambda draft, names: draft.with_values({"methods": names}),
            choices=DELETION_METHODS.choices,
            label="Methods",
        )
        form.lines(label="Deletion settings, one KEY=VALUE a line", lines=2)
    with gr.Accordion("Sweep: which method and settings last?", open=False):
        gr.Markdown("Each ticked method runs with each value. An empty box does not vary.")
        with gr.Row():
            for axis, (label, example) in AXES.items():
                example = example and f"Such as {example}"
                form.add(f"sweep.{axis}", gr.Textbox, NUMBERS, label=label, placeholder=example)
        scheduler = gr.Textbox(
            "", label="A Dask scheduler's address", placeholder="Empty: run here"
        )
        sweep = gr.Button("Sweep the deletion", size="md")
    start = gr.Button("Delete the images", variant="primary")
    view = RunView(state.history, "deletion", HINT)

    def begin(*files: object) -> None:
        _require_taken(*files)
        run_actions.delete_images(state)

    def begin_sweep(address: str, *files: object) -> None:
        _require_taken(*files)
        run_actions.sweep_deletion(state, address)

    def shown(snapshot: Snapshot) -> list[Any]:
        name = snapshot.deletion.sequence or snapshot.sweeps.get(DELETION.name)
        return view.draw(snapshot.run(name))

    def choices(snapshot: Snapshot) -> list[Any]:
        known = run_choices(each for each in snapshot.runs if each.type is DELETION)
        presets = [*deletion_presets(), *saved_presets(deletions=True)]
        return [gr.update(choices=presets), gr.update(choices=[NEW, *known])]

    def described(snapshot: Snapshot) -> list[str]:
        return [html("purpose", snapshot.deletion.value("description"))]

    form.on(start.click, begin, boxes)
    form.on(sweep.click, begin_sweep, [scheduler, *boxes])
    views = [
        View(lambda s: [s.runs, s.saved], [preset, sequence], choices),
        View(lambda s: [s.deletion], [purpose], described),
        View(lambda s: [s.runs, s.sweeps, s.deletion.sequence], view.outputs, shown),
    ]
    return Tab(views, [Button(start), Button(sweep)])
