"""Tab 1: choose a model and a concept, load them, and see whether the erasure took."""

from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from pgu_app.config.eraser_registry import ERASERS, ESD_U
from pgu_app.config.study_settings import UNDEFENDED
from pgu_app.config.yaml_files import dump_preset
from pgu_app.errors import Refusal
from pgu_app.hardware import HARDWARE
from pgu_app.judge.verdict import before_attack
from pgu_app.report.charts import difference_chart
from pgu_app.report.shipped_run import shipped_run
from pgu_app.server import setup_actions
from pgu_app.server.draft import PRESET, StudyDraft
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.server.uploads import keep_upload, without_upload_folders
from pgu_app.study.presets import preset_names, saved_presets
from pgu_app.ui import field_text as spelt
from pgu_app.ui.form import Form
from pgu_app.ui.screen import Props
from pgu_app.ui.view import Button, Tab, View, html, on, panel, plot

THIS_MACHINE, FROM_FILE = "This machine", "as the file says"


def eraser_choices() -> list[tuple[str, str]]:
    return [(eraser.label, name) for name, eraser in ERASERS.items() if eraser.offered]


def _purpose(snapshot: Snapshot) -> list[Any]:
    draft = snapshot.draft
    demo = str(draft.value("model.base")).startswith("assets:demo/")
    title = f"Run the whole {'demo' if demo else 'study'}"
    return [html("purpose", draft.value("description")), gr.update(value=title)]


def _presets(snapshot: Snapshot) -> list[Any]:
    return [gr.update(choices=[*preset_names(), *saved_presets(deletions=False)])]


def _erasure(snapshot: Snapshot) -> list[str]:
    if not (loaded := snapshot.loaded):
        return [html("present:idea", shipped_run())]
    verdict = before_attack(loaded.base, loaded.erased, loaded.study.judge)
    return [html("erasure", loaded, verdict, snapshot.outdated)]


def _inspection(snapshot: Snapshot) -> list[Any]:
    found = snapshot.inspection
    chart = plot(difference_chart(found) if found else None)
    return [without_upload_folders(html("inspection", found)) if found else "", chart]


def _plan(snapshot: Snapshot) -> list[str]:
    plan = snapshot.plan
    return [html("plan", plan, snapshot.planned == snapshot.draft.valid) if plan else ""]


def _checks(snapshot: Snapshot) -> list[str]:
    return [html("checks", snapshot.checks, snapshot.checked == snapshot.draft.valid)]


def _written(snapshot: Snapshot) -> list[Any]:
    """The file goes once the page shows something else."""
    source, file = snapshot.written or (None, None)
    current = source is snapshot.draft
    return [gr.update(value=str(file) if current else None, visible=current)]


def _model_fields(form: Form) -> tuple[gr.UploadButton, gr.Button]:
    form.add(
        "model.erased",
        gr.Textbox,
        spelt.SOURCE,
        label="Erased model",
        info="A file, folder, zip or hub name, in any of the usual formats. Empty: erase the base.",
    )
    with gr.Row():
        upload = gr.UploadButton("Upload a file", size="md", min_width=120, elem_id="upload-model")
        inspect = gr.Button("Inspect it", size="md", min_width=120)
    with gr.Row():
        eraser = spelt.Spelling(
            lambda name: str(name or FROM_FILE), lambda shown: None if shown == FROM_FILE else shown
        )
        choices = [FROM_FILE, *ERASERS]
        form.add(
            "model.eraser", gr.Dropdown, eraser, choices=choices, label="Erased with", min_width=120
        )
        form.add("seed", gr.Number, spelt.NUMBER, label="Seed", min_width=120)
    form.add(
        "model.also_erased",
        gr.Textbox,
        spelt.CONCEPTS,
        lines=2,
        label="Also erased",
        info="Other concepts that it has lost, one a line. Add | style for a style.",
    )
    form.add("model.all_listed", gr.Checkbox, spelt.FLAG, label="It has lost no others")
    info = "A diffusers folder or a hub name."
    form.add("model.base", gr.Textbox, spelt.TEXT, label="Base model", info=info)
    return upload, inspect


def _concept_fields(form: Form) -> gr.Button:
    text = partial(form.add, kind=gr.Textbox, spelling=spelt.TEXT)
    lines = partial(text, spelling=spelt.LINES, lines=3, max_lines=6)
    text("concept.name", label="Erased concept")
    form.add("concept.kind", gr.Radio, choices=["object", "style"], label="It is")
    form.add("concept.sensitive", gr.Checkbox, spelt.FLAG, label="Sensitive: blur every sample")
    propose = gr.Button("Propose prompts and sets", size="md")
    lines("concept.templates", label="Training prompts", info="One a line. {} is the concept.")
    lines("judge.templates", label="Scored prompts")
    lines("retain.visual", label="Visual neighbours")
    lines("retain.semantic", label="Semantic neighbours")
    info = "Nearest first. Prompts may follow, after |."
    lines("attack.curriculum", spelling=spelt.STAGES, label="Curriculum", info=info)
    lines("judge.utility", label="Concepts scored for utility")
    text("judge.classifier", label="Classifier", info="A timm or transformers folder or hub name.")
    info = "Empty: the concept's name."
    text("judge.label", spelling=spelt.OPTIONAL, label="Its class", info=info)
    return propose


def _erasing(draft: StudyDraft, eraser: str | None) -> StudyDraft:
    if not eraser:
        return draft
    return draft.with_values({"model.erased": None, "model.eraser": eraser})


def _eraser_field(form: Form) -> gr.Radio:
    def show(draft: StudyDraft) -> Props:
        named = draft.value("model.eraser") or ESD_U.name
        return {"value": next((name for _, name in eraser_choices() if name == named), None)}

    return form.custom(
        "model.eraser",
        gr.Radio,
        show,
        _erasing,
        choices=eraser_choices(),
        label="Eraser",
        info="Picking one empties “Erased model”.",
        elem_id="erasers",
    )


def _arms_field(form: Form) -> None:
    def show(draft: StudyDraft) -> Props:
        names = [arm.name for arm in draft.arms]
        return {"value": names, "choices": list(dict.fromkeys([UNDEFENDED.name, *names]))}

    def write(draft: StudyDraft, names: list[str]) -> StudyDraft:
        offered = dict.fromkeys([UNDEFENDED, *draft.arms])
        return draft.with_arms([arm for arm in offered if arm.name in names])

    info = "The next three tabs edit the first defended one, and add others."
    form.custom("defences", gr.CheckboxGroup, show, write, label="Its arms", info=info)


def _preset_files(state: ServerState, form: Form) -> View:
    with gr.Row():
        bring = gr.UploadButton("Open a preset file", size="md", min_width=120)
        write = gr.Button("Save a preset file", size="md", min_width=120)
    written = gr.File(label="These settings", visible=False, interactive=False)
    discard = gr.Button("Discard my changes", size="md")

    def open_preset(file: str) -> None:
        try:
            state.show(draft=StudyDraft.open(file, Path(file).name))
        except Refusal as refusal:
            raise Refusal(str(refusal).replace(file, Path(file).name)) from None

    def write_preset() -> None:
        text = dump_preset((draft := state.snapshot.draft).settings())
        (file := state.download("preset.yaml")).write_text(text, encoding="utf-8")
        state.show(written=(draft, file))

    form.on_upload(bring, open_preset)
    form.on(write.click, write_preset)
    form.on(discard.click, lambda: state.edit(StudyDraft.unchanged))
    return View(lambda s: [s.written, s.draft], [written], _written)


def build(state: ServerState, form: Form, tabs: gr.Tabs) -> Tab:
    with gr.Row():
        with gr.Column(scale=1, min_width=340):
            purpose_text, title = _purpose(state.first)
            whole = gr.Button(title["value"], variant="primary", size="lg")
            preset = form.custom(
                PRESET,
                gr.Dropdown,
                lambda draft: {"value": draft.preset},
                lambda draft, name: draft.with_preset(name or ""),
                choices=preset_names(),
                label="Preset",
                allow_custom_value=True,
            )
            purpose = gr.HTML(purpose_text, padding=False)
            _arms_field(form)
            with gr.Row():
                load = gr.Button("Load the model", min_width=120)
                check = gr.Button("Check this machine", min_width=120)
            with gr.Accordion("Your own model", open=False):
                upload, inspect = _model_fields(form)
            with gr.Accordion("Your own concept", open=False):
                propose = _concept_fields(form)
            with gr.Accordion("Erase it here", open=False):
                eraser = _eraser_field(form)
                erase = gr.Button("Erase the base model and load it", size="md")
            with gr.Accordion("Other settings", open=False):
                example = "judge.images=100\nattack.reverse=true"
                form.lines(label="One KEY=VALUE a line", placeholder=example, lines=3)
                label = "Reuse what identical earlier runs computed"
                form.add("reuse", gr.Checkbox, spelt.FLAG, label=label)
                preset_file = _preset_files(state, form)
            with gr.Row(equal_height=True):
                hardware = gr.Dropdown(
                    [THIS_MACHINE, *HARDWARE],
                    value=THIS_MACHINE,
                    label="Hardware",
                    container=False,
                    min_width=120,
                )
                plan = gr.Button("Plan: will it fit?", min_width=120)
        with gr.Column(scale=2, elem_id="findings"):
            planned, checks, samples = panel("plan"), panel("checks"), panel("erasure")
            onward = gr.Button("Next: choose what to retain →")
            facts = panel("inspection")
            chart = gr.Plot(show_label=False, elem_id="difference-chart", visible=False)

    def take_model(file: str) -> None:
        # What was said of the last file is not known of this one.
        values: dict[str, Any] = {
            "model.erased": keep_upload(file),
            "model.eraser": None,
            "model.also_erased": [],
            "model.all_listed": False,
        }
        state.edit(lambda draft: draft.with_values(values))
        if not state.jobs.status.running:
            setup_actions.inspect(state)

    def start_erasing(name: str | None) -> None:
        if not name:
            raise Refusal("Pick an eraser.")
        state.edit(lambda draft: _erasing(draft, name))
        setup_actions.load(state)

    def start_planning(name: str) -> None:
        setup_actions.plan(state, None if name == THIS_MACHINE else name)

    def run_whole() -> dict[Any, Any]:
        setup_actions.run_whole(state)
        return {tabs: gr.Tabs(selected="attack")}

    form.on_upload(upload, take_model)
    form.on(inspect.click, partial(setup_actions.inspect, state))
    form.on(propose.click, partial(setup_actions.propose, state))
    form.on(erase.click, start_erasing, [eraser])
    form.on(check.click, partial(setup_actions.check, state))
    form.on(plan.click, start_planning, [hardware])
    form.on(load.click, partial(setup_actions.load, state))
    form.on(whole.click, run_whole, outputs=[tabs])
    on(onward.click, lambda: gr.Tabs(selected="retain"), None, tabs)
    return Tab(
        [
            View(lambda s: [s.draft], [purpose, whole], _purpose),
            View(lambda s: [s.saved], [preset], _presets),
            View(lambda s: [s.loaded, s.outdated], [samples], _erasure),
            View(lambda s: [s.inspection], [facts, chart], _inspection),
            View(lambda s: [s.plan, s.planned == s.draft.valid], [planned], _plan),
            View(lambda s: [s.checks, s.checked == s.draft.valid], [checks], _checks),
            preset_file,
        ],
        [
            *map(Button, (whole, load, inspect, propose, erase, check, plan)),
            Button(onward, lambda s: s.loaded),
        ],
    )
