"""Tab 1: choose a model and a concept, load them, and see whether the erasure took."""

from dataclasses import replace
from typing import Any

import gradio as gr

from pgu_app.config.eraser_registry import ERASERS, ESD_U
from pgu_app.config.study_settings import Study
from pgu_app.config.yaml_files import dump_preset
from pgu_app.hardware import HARDWARE
from pgu_app.judge.verdict import before_attack
from pgu_app.report.charts import difference_chart
from pgu_app.server import setup_actions
from pgu_app.server.snapshot import PresetForm, Snapshot
from pgu_app.server.state import ServerState
from pgu_app.server.uploads import keep_upload
from pgu_app.study.presets import load_preset, opening_preset, preset_names, saved_presets
from pgu_app.ui.form import FROM_FILE, Form, eraser_choices
from pgu_app.ui.view import Button, Tab, View, html, on, panel, plot

THIS_MACHINE = "This machine"


def _title(preset: str) -> str:
    return f"Run the whole {'demo' if preset.startswith('demo') else 'study'}"


def _presets(snapshot: Snapshot) -> list[Any]:
    return [gr.update(choices=[*preset_names(), *saved_presets()])]


def _erasure(snapshot: Snapshot) -> list[str]:
    if not (loaded := snapshot.loaded):
        hint = "Load a model to see it beside its base, or run everything with one click."
        return [html("hint", hint)]
    return [html("erasure", loaded, before_attack(loaded.base, loaded.erased, loaded.study.judge))]


def _inspection(snapshot: Snapshot) -> list[Any]:
    found = snapshot.inspection
    chart = plot(difference_chart(found) if found else None)
    return [html("inspection", found) if found else "", chart]


def _model_fields(form: Form) -> tuple[gr.UploadButton, gr.Button]:
    form.optional(
        "model.erased",
        label="Erased model",
        info="A file, folder, zip or hub name, in any of the usual formats. Empty: erase the base.",
    )
    with gr.Row():
        upload = gr.UploadButton("Upload a file", size="md", min_width=120, elem_id="upload-model")
        inspect = gr.Button("Inspect it", size="md", min_width=120)
    with gr.Row():
        form.add(
            "model.eraser",
            gr.Dropdown,
            lambda eraser: eraser or FROM_FILE,
            lambda shown: None if shown == FROM_FILE else shown,
            choices=[FROM_FILE, *ERASERS],
            label="Erased with",
            min_width=120,
        )
        form.add("seed", gr.Number, label="Seed", min_width=120)
    form.concepts(
        "model.also_erased",
        label="Also erased",
        info="Other concepts that it has lost, one a line. Add | style for a style.",
    )
    form.add("model.all_listed", gr.Checkbox, label="It has lost no others")
    form.add("model.base", gr.Textbox, label="Base model", info="A diffusers folder or a hub name.")
    return upload, inspect


def _concept_fields(form: Form) -> gr.Button:
    with gr.Accordion("Your own concept", open=False):
        form.add("concept.name", gr.Textbox, label="Erased concept")
        form.add("concept.kind", gr.Radio, choices=["object", "style"], label="It is")
        form.add("concept.sensitive", gr.Checkbox, label="Sensitive: blur every sample")
        propose = gr.Button("Propose prompts and sets", size="md")
        form.lines(
            "concept.templates", label="Training prompts", info="One a line. {} is the concept."
        )
        form.lines("judge.templates", label="Scored prompts")
        form.lines("retain.visual", label="Visual neighbours")
        form.lines("retain.semantic", label="Semantic neighbours")
        form.lines(
            "attack.curriculum",
            label="Curriculum",
            info="Nearest first. Prompts may follow, after |.",
        )
        form.lines("judge.utility", label="Concepts scored for utility")
        form.add(
            "judge.classifier",
            gr.Textbox,
            label="Classifier",
            info="A timm or transformers folder or hub name.",
        )
        form.optional("judge.label", label="Its class", info="Empty: the concept's name.")
    return propose


def build(state: ServerState, tabs: gr.Tabs) -> Tab:
    form = Form(first := load_preset(opening := opening_preset()))
    with gr.Row():
        with gr.Column(scale=1, min_width=340):
            whole = gr.Button(variant="primary", size="lg", value=_title(opening))
            preset = gr.Dropdown(
                preset_names(), value=opening, label="Preset", allow_custom_value=True
            )
            purpose = gr.HTML(html("purpose", first.description), padding=False)
            with gr.Accordion("Your own model", open=False):
                upload, inspect = _model_fields(form)
            propose = _concept_fields(form)
            with gr.Accordion("Erase it here", open=False):
                method = gr.Radio(
                    eraser_choices(), value=ESD_U.name, label="Eraser", elem_id="erasers"
                )
                erase = gr.Button("Erase the base model and load it", size="md")
            with gr.Accordion("Other settings", open=False):
                lines = gr.Textbox(
                    "",
                    label="One KEY=VALUE a line",
                    placeholder="judge.images=100\nattack.reverse=true",
                    lines=3,
                )
                form.add("reuse", gr.Checkbox, label="Reuse what identical earlier runs computed")
                with gr.Row():
                    bring = gr.UploadButton("Open a preset file", size="md", min_width=120)
                    write = gr.Button("Save a preset file", size="md", min_width=120)
                written = gr.File(label="These settings", visible=False)
            with gr.Row():
                load = gr.Button("Load the model", min_width=120)
                check = gr.Button("Check this machine", min_width=120)
            with gr.Row(equal_height=True):
                hardware = gr.Dropdown(
                    [THIS_MACHINE, *HARDWARE],
                    value=THIS_MACHINE,
                    label="Hardware",
                    container=False,
                    min_width=120,
                )
                plan = gr.Button("Plan: will it fit?", min_width=120)
        with gr.Column(scale=2):
            planned = panel("plan")
            checks, samples = panel("checks"), panel("erasure")
            onward = gr.Button("Next: choose what to retain →")
            facts = panel("inspection")
            chart = gr.Plot(show_label=False, elem_id="difference-chart", visible=False)
    filled, inputs = [*form.widgets, purpose, whole], {preset, lines, *form.widgets}

    def fill(name: str, study: Study) -> list[Any]:
        return [
            *form.filled(study),
            html("purpose", study.description),
            gr.update(value=_title(name)),
        ]

    def restore(snapshot: Snapshot) -> list[Any]:
        """A page that is opened after a load shows what was loaded."""
        if not (request := snapshot.form):
            return [gr.skip()] * (2 + len(filled))
        shown = form.showing(request.fields)
        return [
            gr.update(value=request.preset),
            request.lines,
            *shown,
            *fill(request.preset, load_preset(request.preset))[len(shown) :],
        ]

    def request(values: dict[Any, Any]) -> PresetForm:
        return PresetForm(values[preset], form.read(values), values[lines])

    def start_proposal(values: dict[Any, Any]) -> None:
        # The lists on the form belong to the last concept, and may name the new one.
        fields = (asked := request(values)).fields
        models = {key: fields[key] for key in fields if key.startswith("model.") or key == "seed"}
        setup_actions.propose(
            state, replace(asked, fields=models), fields["concept.name"], fields["concept.kind"]
        )

    def start_erasing(values: dict[Any, Any]) -> tuple[str, str]:
        asked, model = request(values), {"model.erased": None, "model.eraser": values[method]}
        setup_actions.load(state, replace(asked, fields={**asked.fields, **model}))
        return "", values[method]

    def start_planning(values: dict[Any, Any]) -> None:
        setup_actions.plan(
            state, request(values), None if values[hardware] == THIS_MACHINE else values[hardware]
        )

    def open_preset(file: str) -> list[Any]:
        study = load_preset(file)
        return [keep_upload(file), "", *fill(file, study)]

    def write_preset(values: dict[Any, Any]) -> dict[str, Any]:
        file = state.download("preset.yaml")
        file.write_text(dump_preset(request(values).study()), encoding="utf-8")
        return gr.update(value=str(file), visible=True)

    def run_whole(values: dict[Any, Any]) -> gr.Tabs:
        setup_actions.run_whole(state, request(values))
        return gr.Tabs(selected="attack")

    model = [form.fields[key].widget for key in ("model.erased", "model.eraser")]
    on(preset.input, lambda name: fill(name, load_preset(name)), preset, filled)
    on(bring.upload, open_preset, bring, [preset, lines, *filled])
    on(write.click, write_preset, inputs, written)
    # What was said of the last file is not known of this one.
    lost = [form.fields[key].widget for key in ("model.also_erased", "model.all_listed")]
    on(upload.upload, lambda f: (keep_upload(f), FROM_FILE, "", False), upload, [*model, *lost])
    on(inspect.click, lambda values: setup_actions.inspect(state, request(values)), inputs)
    on(propose.click, start_proposal, inputs)
    on(erase.click, start_erasing, {*inputs, method}, model)
    on(check.click, lambda values: setup_actions.check(state, request(values)), inputs)
    on(plan.click, start_planning, {*inputs, hardware})
    on(load.click, lambda values: setup_actions.load(state, request(values)), inputs)
    on(whole.click, run_whole, inputs, tabs)
    on(onward.click, lambda: gr.Tabs(selected="retain"), None, tabs)
    return Tab(
        [
            View(lambda s: [], [preset, lines, *filled], restore),
            View(lambda s: [s.saved], [preset], _presets),
            View(lambda s: [s.proposal], form.widgets, lambda s: form.showing(s.proposal or {})),
            View(lambda s: [s.loaded], [samples], _erasure),
            View(lambda s: [s.inspection], [facts, chart], _inspection),
            View(lambda s: [s.plan], [planned], lambda s: [html("plan", s.plan) if s.plan else ""]),
            View(lambda s: [s.checks], [checks], lambda s: [html("checks", s.checks)]),
        ],
        [
            *(
                Button(b, lambda s: True)
                for b in (whole, load, inspect, propose, erase, check, plan)
            ),
            Button(onward),
        ],
    )
