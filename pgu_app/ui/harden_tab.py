"""Tab 3: pick a defence, slide γ, harden the loaded model, undo or export it."""

from functools import partial
from typing import Any

import gradio as gr

from pgu_app.judge.verdict import damage
from pgu_app.report.charts import subspace_chart
from pgu_app.server import model_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.ui import arm_fields
from pgu_app.ui.form import Form
from pgu_app.ui.retain_tab import retained
from pgu_app.ui.view import Button, Tab, View, estimate, html, on, panel, plot

FORMATS = [
    ("diffusers folder (zip)", "diffusers"),
    ("U-Net (.pt)", "unet"),
    ("Delta: only what changed", "delta"),
    ("Single file for A1111 and ComfyUI", "single-file"),
]


def _retained(snapshot: Snapshot) -> list[str]:
    draft = snapshot.draft
    name = chosen if isinstance(chosen := draft.arm_fields["retain"], str) else None
    return [html("retained", name, retained(draft)), html("gammas", draft.value("concept.kind"))]


def proposed(snapshot: Snapshot) -> list[Any]:
    """For a substitute's field."""
    name = snapshot.loaded.substitute if snapshot.loaded and not snapshot.outdated else ""
    return [gr.update(placeholder=f"Empty: {name or 'one is proposed'}")]


def _spectra(snapshot: Snapshot, gamma: float | None) -> list[Any]:
    if not snapshot.comparison or snapshot.outdated:
        hint = "Each layer's subspace is plotted once the Retain tab has measured the sets."
        return [plot(None), html("hint", hint)]
    if not (gamma and 0 < gamma < 1):
        return [gr.skip(), ""]
    own = snapshot.spectra.get(retained(snapshot.draft))
    return [plot(subspace_chart(snapshot.comparison, own, gamma)), ""]


def _outcome(snapshot: Snapshot) -> list[Any]:
    if not ((hardened := snapshot.hardened) and (loaded := snapshot.loaded)):
        return ["", gr.update(label="Export the erased model, not hardened, as")]
    broken = damage(loaded.base, hardened.score, loaded.study.judge)
    label = f"Export the model hardened by {hardened.arm.name} as"
    return [html("hardening", loaded, hardened, broken), gr.update(label=label)]


def _exported(snapshot: Snapshot, form: str) -> list[Any]:
    made = snapshot.exported if snapshot.exported and snapshot.exported.form == form else None
    download = gr.update(value=str(made.file) if made else None, interactive=bool(made))
    return [html("exported", made) if made else "", download]


def build(state: ServerState, form: Form, tabs: gr.Tabs) -> Tab:
    retaining = panel("retained")
    with gr.Row():
        choices = arm_fields.defence_choices("hardened")
        arm_fields.defence_field(form, choices, label="Defence", scale=4, elem_id="defence")
        substitute = arm_fields.substitute_field(
            form, label="Redirect draws instead", min_width=200
        )
    with gr.Row():
        with gr.Column(elem_id="gamma", scale=5):
            slider = arm_fields.gamma_slider(
                label="γ",
                info="The share of the retain concepts' activation energy that is protected. "
                "The paper's ranges are marked.",
            )
            ranges = panel()
        gamma = arm_fields.gamma_box(form, "Value of γ", scale=1, min_width=160)
    arm_fields.link(slider, gamma)
    waiting, chart = panel(), gr.Plot(show_label=False, elem_id="subspace-chart", visible=False)
    with gr.Row():
        harden = gr.Button("Harden", variant="primary")
        undo = gr.Button("Undo")
        onward = gr.Button("Next: attack it →")
    cost, samples = estimate(state, "harden"), panel("hardening")
    with gr.Row(equal_height=True):
        layout = gr.Radio(
            FORMATS,
            value="diffusers",
            label="Export as",
            scale=4,
            interactive=True,
            elem_id="export-format",
        )
        with gr.Column(scale=1, min_width=200):
            export = gr.Button("Export")
            download = gr.DownloadButton("Download the model")
    exported = panel("exported")

    def attack() -> dict[Any, Any]:
        model_actions.attack(state)
        return {tabs: gr.Tabs(selected="attack")}

    form.on(harden.click, partial(model_actions.harden, state))
    form.on(onward.click, attack, outputs=[tabs])
    on(export.click, partial(model_actions.export, state), layout)
    on(undo.click, partial(model_actions.undo, state))
    return Tab(
        [
            View(lambda s: [s.draft], [retaining, ranges], _retained),
            View(lambda s: [s.loaded, s.outdated], [substitute], proposed),
            View(
                lambda s: [s.comparison, s.spectra, s.outdated, retained(s.draft)],
                [chart, waiting],
                _spectra,
                [gamma],
                follows=True,
            ),
            View(lambda s: [s.loaded, s.hardened], [samples, layout], _outcome),
            View(lambda s: [s.exported], [exported, download], _exported, [layout], follows=True),
            cost,
        ],
        [
            Button(harden),
            Button(onward),
            Button(export, lambda s: s.loaded),
            Button(undo, lambda s: s.hardened),
        ],
    )
