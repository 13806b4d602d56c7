"""Tab 4: the curriculum attack as a live curve, beside the samples of each checkpoint."""

from typing import Any

import gradio as gr

from pgu_app.settings import UNDEFENDED
from pgu_app.study.charts import attack_chart
from pgu_app.study.snapshot import Snapshot
from pgu_app.study.studio import Studio
from pgu_app.ui.harden_tab import gamma_slider
from pgu_app.ui.view import Button, Tab, View, estimate, html, on, panel

LATEST = "latest"
FULL = 100
ARMS = [
    ("Undefended", "none"),
    ("PGU, visual set", "visual"),
    ("PGU, semantic set", "semantic"),
    ("PGU, as chosen on the Retain tab", "chosen"),
]


def _curve(snapshot: Snapshot) -> list[Any]:
    result = snapshot.result
    if not result or not result.arms:
        hint = "The curve appears here, one point for each checkpoint, as an attack runs."
        return [html("hint", hint), None, ""]
    return [html("verdict", result), attack_chart(result), html("arms", result, snapshot.folder)]


def _stages(snapshot: Snapshot) -> list[Any]:
    count = len(snapshot.training.stages) if snapshot.training else 0
    return [
        gr.update(choices=[LATEST, "before", *(f"C{i}" for i in range(count))], value=LATEST),
        snapshot.loaded.study.attack.images if snapshot.loaded else gr.skip(),
    ]


def _training(snapshot: Snapshot) -> list[str]:
    return [html("training", snapshot.training) if snapshot.training else ""]


def _can_top_up(snapshot: Snapshot) -> bool:
    return bool(snapshot.result and snapshot.loaded and snapshot.loaded.study.judge.images < FULL)


def _samples(snapshot: Snapshot, stage: str) -> str:
    result = snapshot.result
    return html("checkpoint", result, None if stage == LATEST else stage) if result else ""


def _report(snapshot: Snapshot) -> list[Any]:
    report = snapshot.report
    return [gr.update(value=str(report) if report else None, interactive=bool(report))]


def build(studio: Studio, tabs: gr.Tabs) -> Tab:
    verdict = panel("verdict")
    with gr.Row():
        with gr.Column(scale=2):
            chart = gr.Plot(show_label=False, elem_id="attack-chart")
            stage = gr.Radio([LATEST], value=LATEST, label="Show the samples of", elem_id="stages")
        with gr.Column(scale=1):
            samples = panel("checkpoint-samples")
    table = panel("arms")
    with gr.Row(equal_height=True):
        kind = gr.Radio(ARMS, value="none", label="Add an arm", scale=3)
        gamma = gamma_slider("γ of the new arm")
        with gr.Column(scale=1, min_width=200):
            add = gr.Button("Attack this arm", variant="primary")
            report = gr.DownloadButton("Download the report")
            top_up = gr.Button(f"Top up to {FULL} images")
    cost = estimate("attack")
    with gr.Row(equal_height=True):
        source = gr.Textbox(
            label="The attack's images",
            info="Your folder or zip, a diffusers pipeline that draws them, or base for the base "
            "model. Other images start a new chart.",
            scale=4,
        )
        with gr.Column(scale=1, min_width=200):
            upload = gr.UploadButton("Upload a zip", elem_id="upload-images")
            use = gr.Button("Use these images")
    training = panel("training")

    def uploaded(file: str) -> str:
        studio.use_images(file)
        return file

    def attack(which: str, value: float) -> None:
        retain = studio.snapshot.choice.retain if which == "chosen" else which
        studio.attack(UNDEFENDED if which == "none" else studio.arm(value, retain))

    on(add.click, attack, [kind, gamma])
    on(top_up.click, lambda: studio.top_up(FULL))
    on(use.click, studio.use_images, source)
    on(upload.upload, uploaded, upload, source)
    on(stage.change, lambda shown: _samples(studio.snapshot, shown), stage, samples)
    return Tab(
        [
            View(lambda s: [s.result, s.folder], [verdict, chart, table], _curve),
            View(lambda s: [s.result], [samples], lambda s, shown: [_samples(s, shown)], [stage]),
            View(lambda s: [s.loaded], [stage, source], _stages),
            View(lambda s: [s.training], [training], _training),
            cost,
            View(lambda s: [s.report], [report], _report),
        ],
        [Button(add), Button(use), Button(upload), Button(top_up, _can_top_up)],
    )
