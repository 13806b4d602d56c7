"""Tab 4: the curriculum attack as a live curve, beside the samples of each checkpoint."""

from functools import partial
from typing import Any

import gradio as gr

from pgu_app.config.attack_registry import ATTACKS, FINE_TUNINGS, WHOLE_UNET
from pgu_app.config.defence_registry import DEFENCES, NO_DEFENCE
from pgu_app.config.study_settings import UNDEFENDED
from pgu_app.report.charts import attack_chart
from pgu_app.server import model_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.server.uploads import keep_upload
from pgu_app.study.decision import more_images
from pgu_app.ui.downloads import offered
from pgu_app.ui.harden_tab import gamma_slider
from pgu_app.ui.view import Button, Tab, View, estimate, html, on, panel, plot

LATEST = "latest"
FULL = 100
SETS = [("Visual", "visual"), ("Semantic", "semantic"), ("As on the Retain tab", "chosen")]


def _curve(snapshot: Snapshot) -> list[Any]:
    result = snapshot.result
    if not result or not result.arms:
        hint = "The curve appears here, one point for each checkpoint, as an attack runs."
        return [html("hint", hint), plot(None), ""]
    name = snapshot.folder.name if snapshot.folder else ""
    return [
        html("study:summary", result),
        plot(attack_chart(result, name)),
        html("arms", result, snapshot.folder),
    ]


def _stages(snapshot: Snapshot) -> list[Any]:
    count = len(snapshot.training.stages) if snapshot.training else 0
    return [gr.update(choices=[LATEST, "before", *(f"C{i}" for i in range(count))], value=LATEST)]


def _settings(snapshot: Snapshot) -> list[Any]:
    if not snapshot.loaded:
        return [gr.skip()] * 3
    attack = snapshot.loaded.study.attack
    return [attack.images, attack.trains, list(attack.also)]


def _training(snapshot: Snapshot) -> list[str]:
    return [html("training", snapshot.training) if snapshot.training else ""]


def _topped_up(snapshot: Snapshot) -> int:
    """The images that a full run has, or more if the release needs them."""
    result = snapshot.result
    ships = (arm for arm in result.arms if arm.name == result.rule.arm) if result else ()
    return max([FULL, *(more_images(result, arm) for arm in ships if result)])


def _can_top_up(snapshot: Snapshot) -> bool:
    loaded = snapshot.loaded
    return bool(snapshot.result and loaded and loaded.study.judge.images < _topped_up(snapshot))


def _shipping(snapshot: Snapshot) -> list[Any]:
    result = snapshot.result
    names, chosen = [arm.name for arm in result.arms] if result else [], result and result.rule.arm
    return [
        gr.update(choices=names, value=chosen if chosen in names else None, visible=len(names) > 1),
        gr.update(value=f"Top up to {_topped_up(snapshot)} images"),
    ]


def _samples(snapshot: Snapshot, stage: str) -> str:
    result = snapshot.result
    return html("checkpoint", result, None if stage == LATEST else stage) if result else ""


def build(state: ServerState, tabs: gr.Tabs) -> Tab:
    verdict = panel("verdict")
    ships = gr.Radio([], label="The arm to release", elem_id="ships", visible=False)
    with gr.Row():
        with gr.Column(scale=2):
            chart = gr.Plot(show_label=False, elem_id="attack-chart", visible=False)
            stage = gr.Radio([LATEST], value=LATEST, label="Show the samples of", elem_id="stages")
        with gr.Column(scale=1):
            samples = panel("checkpoint-samples")
    table, report = panel("arms"), panel("downloads")
    with gr.Row(equal_height=True):
        with gr.Column(scale=4):
            kind = gr.Radio(
                DEFENCES.choices, value=NO_DEFENCE.name, label="Add an arm", elem_id="new-arm"
            )
            with gr.Row():
                retain = gr.Radio(SETS, value="visual", label="Its retain set", scale=2)
                gamma = gamma_slider("γ of the new arm")
        with gr.Column(scale=1, min_width=200):
            add = gr.Button("Attack this arm", variant="primary")
            top_up = gr.Button(f"Top up to {FULL} images")
    cost = estimate("attack")
    gr.Markdown("### The attack\nAll arms meet the same one, so a change starts a new chart.")
    with gr.Row():
        with gr.Column(scale=4):
            source = gr.Textbox(
                "",
                label="Its images",
                info="Your folder or zip, a diffusers pipeline that draws them, or base.",
            )
            trains = gr.Radio(FINE_TUNINGS.choices, value=WHOLE_UNET.name, label="It fine-tunes")
            also = gr.CheckboxGroup(ATTACKS.choices, label="Also try, on every arm")
        with gr.Column(scale=1, min_width=200):
            upload = gr.UploadButton("Upload a zip", elem_id="upload-images")
            use = gr.Button("Use this attack")
    training, form = panel("training"), [source, trains, also]

    def links(snapshot: Snapshot) -> list[str]:
        if not (snapshot.folder and snapshot.result) or snapshot.result.status == "running":
            return [""]
        name = snapshot.folder.name
        return [html("history:downloads", name, offered(state.history, name))]

    def set_attack(images: str, layers: str, extras: list[str]) -> str:
        model_actions.set_attack(
            state, {"attack.images": images, "attack.trains": layers, "attack.also": extras}
        )
        return images

    def attack(defence: str, which: str, value: float) -> None:
        choice = state.snapshot.choice
        arm = model_actions.arm_for(
            state,
            value,
            choice.retain if which == "chosen" else which,
            defence,
            choice.substitute or "",
        )
        model_actions.attack(state, UNDEFENDED if arm.role == "undefended" else arm)

    on(add.click, attack, [kind, retain, gamma])
    on(top_up.click, lambda: model_actions.top_up(state, _topped_up(state.snapshot)))
    on(ships.input, partial(model_actions.ship, state), ships)
    on(use.click, set_attack, form, source)
    on(
        upload.upload,
        lambda file, *how: set_attack(keep_upload(file), *how),
        [upload, *form[1:]],
        source,
    )
    on(stage.change, lambda shown: _samples(state.snapshot, shown), stage, samples)
    return Tab(
        [
            View(lambda s: [s.result, s.folder], [verdict, chart, table], _curve),
            View(lambda s: [s.result], [samples], lambda s, shown: [_samples(s, shown)], [stage]),
            View(lambda s: [s.result], [ships, top_up], _shipping),
            View(lambda s: [s.loaded], [stage], _stages),
            View(lambda s: [s.loaded], form, _settings),
            View(lambda s: [s.training], [training], _training),
            cost,
            View(lambda s: [s.result], [report], links),
        ],
        [Button(add), Button(ships), Button(use), Button(upload), Button(top_up, _can_top_up)],
    )
