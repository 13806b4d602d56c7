"""Tab 1: load a model, and see whether its erasure took."""

from typing import Any, get_args

import gradio as gr

from pgu_app.judge.verdict import before_attack
from pgu_app.settings import Eraser, Study
from pgu_app.study.presets import DEFAULT, load_preset, preset_names
from pgu_app.study.studio import Request, Snapshot, Studio
from pgu_app.ui.view import Button, Tab, View, html, on, panel


def _erasure(snapshot: Snapshot) -> list[str]:
    if not (loaded := snapshot.loaded):
        return [
            html(
                "hint", "Load a model to see it beside its base, or run everything with one click."
            )
        ]
    return [html("erasure", loaded, before_attack(loaded.base, loaded.erased, loaded.study.judge))]


def build(studio: Studio, tabs: gr.Tabs) -> Tab:
    first = load_preset(DEFAULT)
    with gr.Row():
        with gr.Column(scale=1, min_width=340):
            whole = gr.Button(variant="primary", size="lg", value="Run the whole demo")
            preset = gr.Dropdown(
                preset_names(), value=DEFAULT, label="Preset", allow_custom_value=True
            )
            purpose = gr.HTML(html("purpose", first.description), padding=False)
            erased = gr.Textbox(
                first.model.erased,
                label="Erased model",
                info="A diffusers folder, hub name or .safetensors U-Net. Empty: erase the base.",
            )
            with gr.Row():
                eraser = gr.Dropdown(
                    list(get_args(Eraser)),
                    value=first.model.eraser,
                    label="Erased with",
                    min_width=120,
                )
                seed = gr.Number(first.seed, label="Seed", min_width=120)
            base = gr.Textbox(
                first.model.base, label="Base model", info="A diffusers folder or a hub name."
            )
            with gr.Accordion("Other settings", open=False):
                lines = gr.Textbox(
                    label="One KEY=VALUE a line",
                    placeholder="judge.images=100\nattack.reverse=true",
                    lines=3,
                )
            load = gr.Button("Load the model")
        with gr.Column(scale=2):
            samples = panel("erasure")
            onward = gr.Button("Next: choose what to retain →")
    fields = {"model.base": base, "model.erased": erased, "model.eraser": eraser, "seed": seed}
    filled = [*fields.values(), purpose, whole]

    def fill(name: str, study: Study) -> list[Any]:
        model, kind = study.model, "demo" if name.startswith("demo") else "study"
        values = [model.base, model.erased or "", model.eraser, study.seed]
        return [
            *values,
            html("purpose", study.description),
            gr.update(value=f"Run the whole {kind}"),
        ]

    def restore(snapshot: Snapshot) -> list[Any]:
        # Gradio may apply an update late, over what was typed, so a first visit is sent none.
        if not snapshot.loaded:
            return [gr.skip()] * (2 + len(filled))
        request = snapshot.request
        return [request.preset, request.lines, *fill(request.preset, snapshot.loaded.study)]

    def request(name: str, typed: str, *values: Any) -> Request:
        given = dict(zip(fields, values, strict=True))
        return Request(name, given | {"model.erased": given["model.erased"].strip() or None}, typed)

    def run_whole(*form: Any) -> gr.Tabs:
        studio.load(request(*form), then_run=True)
        return gr.Tabs(selected="attack")

    form = [preset, lines, *fields.values()]
    on(preset.input, lambda name: fill(name, load_preset(name)), preset, filled)
    on(load.click, lambda *values: studio.load(request(*values)), form)
    on(whole.click, run_whole, form, tabs)
    on(onward.click, lambda: gr.Tabs(selected="retain"), None, tabs)
    return Tab(
        [
            View(lambda s: [s.request], [preset, lines, *filled], restore),
            View(lambda s: [s.loaded], [samples], _erasure),
        ],
        [Button(whole, lambda s: True), Button(load, lambda s: True), Button(onward)],
    )
