"""Tab 3: pick a defence, slide γ, harden the loaded model, undo or export it."""

from functools import partial
from typing import Any

import gradio as gr

from pgu_app.config.defence_registry import RECOMMENDED
from pgu_app.errors import Refusal
from pgu_app.harden.spectrum import GAMMAS
from pgu_app.judge.verdict import damage
from pgu_app.report.charts import subspace_chart
from pgu_app.server import model_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.ui.form import defence_choices
from pgu_app.ui.view import Button, Tab, View, estimate, html, on, panel, plot

FORMATS = [
    ("diffusers folder (zip)", "diffusers"),
    ("U-Net (.pt)", "unet"),
    ("Delta: only what changed", "delta"),
    ("Single file for A1111 and ComfyUI", "single-file"),
]


def gamma_slider(label: str, info: str | None = None) -> gr.Slider:
    return gr.Slider(GAMMAS[0], GAMMAS[-1], 0.7, step=0.01, label=label, info=info)


def _chart(snapshot: Snapshot, gamma: float) -> Any:
    comparison = snapshot.comparison
    return plot(subspace_chart(comparison, snapshot.own_spectrum, gamma) if comparison else None)


def _choice(snapshot: Snapshot) -> list[Any]:
    choice, loaded = snapshot.choice, snapshot.loaded
    if not loaded:
        return [
            html("hint", "Load a model on the Model tab first."),
            choice.gamma,
            html("gammas", None),
        ]
    name = choice.retain if isinstance(choice.retain, str) else None
    retained = html("retained", name, loaded.study.retained(choice))
    return [retained, choice.gamma, html("gammas", loaded.study.concept.kind)]


def _defence(snapshot: Snapshot) -> list[Any]:
    choice, loaded = snapshot.choice, snapshot.loaded
    return [choice.defence, choice.substitute or (loaded.substitute if loaded else "")]


def _spectra(snapshot: Snapshot) -> list[Any]:
    hint = "The plot of each layer's subspace appears once the Retain tab has measured the sets."
    return [
        _chart(snapshot, snapshot.choice.gamma),
        "" if snapshot.comparison else html("hint", hint),
    ]


def _outcome(snapshot: Snapshot) -> list[Any]:
    if not ((hardened := snapshot.hardened) and (loaded := snapshot.loaded)):
        return [""]
    broken = damage(loaded.base, hardened.score, loaded.study.judge)
    return [html("hardening", loaded, hardened, broken)]


def _exported(snapshot: Snapshot) -> list[Any]:
    made = snapshot.exported
    download = gr.update(value=str(made.file) if made else None, interactive=bool(made))
    return [html("exported", made) if made else "", download]


def build(state: ServerState, tabs: gr.Tabs) -> Tab:
    retained = panel("retained")
    with gr.Row():
        defence = gr.Radio(
            defence_choices("hardened"),
            value=RECOMMENDED.name,
            label="Defence",
            scale=4,
            elem_id="defence",
        )
        substitute = gr.Textbox("", label="Redirect draws instead", min_width=200)
    with gr.Column(elem_id="gamma"):
        gamma = gamma_slider(
            "γ",
            "The share of the retain concepts' activation energy that is protected. "
            "The paper's ranges are marked.",
        )
        ranges = panel()
    waiting = panel()
    chart = gr.Plot(show_label=False, elem_id="subspace-chart")
    with gr.Row():
        harden = gr.Button("Harden", variant="primary")
        undo = gr.Button("Undo")
        onward = gr.Button("Next: attack it →")
    cost, samples = estimate("harden"), panel("hardening")
    with gr.Row(equal_height=True):
        form = gr.Radio(FORMATS, value="diffusers", label="Export the loaded model as", scale=4)
        with gr.Column(scale=1, min_width=200):
            export = gr.Button("Export")
            download = gr.DownloadButton("Download the model")
    exported = panel("exported")

    def start_hardening(value: float, name: str, instead: str) -> None:
        arm = model_actions.arm_for(state, value, state.snapshot.choice.retain, name, instead)
        model_actions.harden(state, arm)

    def attack() -> gr.Tabs:
        if not (hardened := state.snapshot.hardened):
            raise Refusal("The model is not hardened. Harden it first.")
        model_actions.attack(state, hardened.arm)
        return gr.Tabs(selected="attack")

    on(gamma.change, lambda value: _chart(state.snapshot, value), gamma, chart, queue=False)
    on(harden.click, start_hardening, [gamma, defence, substitute])
    on(export.click, partial(model_actions.export, state), form)
    on(undo.click, partial(model_actions.undo, state))
    on(onward.click, attack, None, tabs)
    return Tab(
        [
            View(lambda s: [s.loaded, s.choice], [retained, gamma, ranges], _choice),
            View(lambda s: [s.loaded, s.choice], [defence, substitute], _defence),
            View(lambda s: [s.comparison, s.own_spectrum], [chart, waiting], _spectra),
            View(lambda s: [s.hardened], [samples], _outcome),
            View(lambda s: [s.exported], [exported, download], _exported),
            cost,
        ],
        [
            Button(harden),
            Button(export),
            Button(undo, lambda s: s.hardened),
            Button(onward, lambda s: s.hardened),
        ],
    )
