"""Tab 4: the curriculum attack as a live curve, beside the samples of each checkpoint."""

from functools import partial
from typing import Any

import gradio as gr

from pgu_app.config.attack_registry import ATTACKS, FINE_TUNINGS
from pgu_app.config.defence_registry import DEFENCES
from pgu_app.report.charts import attack_chart
from pgu_app.report.curve import Curve
from pgu_app.runs.history import Entry
from pgu_app.server import model_actions, run_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.server.uploads import keep_upload
from pgu_app.study.decision import more_images
from pgu_app.study.result import StudyResult
from pgu_app.ui import arm_fields
from pgu_app.ui.downloads import offered
from pgu_app.ui.field_text import SOURCE, TICKS
from pgu_app.ui.form import Form
from pgu_app.ui.harden_tab import proposed
from pgu_app.ui.run_view import still_to_do
from pgu_app.ui.view import Button, Tab, View, chooser, estimate, html, on, panel, plot

LATEST = "latest"
FULL = 100


def _entry(snapshot: Snapshot) -> Entry | None:
    return snapshot.run(snapshot.charted)


def _topped_up(result: StudyResult) -> int:
    """The images that a full run has, or more if the release needs them."""
    released = (arm for arm in result.arms if arm.name == result.rule.arm)
    return max([FULL, *(more_images(result, arm) for arm in released)])


def _training(snapshot: Snapshot) -> list[str]:
    """Only while they are the images of the attack that the form shows."""
    loaded, study = snapshot.loaded, snapshot.draft.valid
    current = loaded and study and not snapshot.outdated and loaded.asked.attack == study.attack
    return [html("training", snapshot.training) if current else ""]


class ChartPanels:
    """What the tab shows of its run, which is always read from the run's folder."""

    def __init__(self, state: ServerState) -> None:
        self._history, self._open = state.history, state.chart_of

    def _moved_on(self, snapshot: Snapshot) -> list[str]:
        stored, study = self._open(snapshot), snapshot.draft.valid
        return model_actions.moved_on(study, stored) if stored and study else []

    def is_current(self, snapshot: Snapshot) -> bool:
        return bool(self._open(snapshot)) and not self._moved_on(snapshot)

    def can_top_up(self, snapshot: Snapshot) -> bool:
        stored = self._open(snapshot) if self.is_current(snapshot) else None
        return bool(stored and stored.settings.judge.images < _topped_up(stored.result))

    def curve(self, snapshot: Snapshot) -> list[Any]:
        if not ((stored := self._open(snapshot)) and stored.result.arms):
            hint = "The curve appears here, one point for each checkpoint, as an attack runs."
            return [html("hint", hint), plot(None), "", ""]
        result, name = stored.result, stored.folder.path.name
        return [
            html("study:summary", result),
            plot(attack_chart(result, name)),
            html("arms", result, stored.folder.path),
            html("history:downloads", name, offered(self._history, name)),
        ]

    def standing(self, snapshot: Snapshot) -> list[Any]:
        stored, entry = self._open(snapshot), _entry(snapshot)
        notes = html("moved_on", self._moved_on(snapshot)) + (still_to_do(stored) if stored else "")
        return [notes, gr.update(visible=bool(entry and entry.status not in ("done", "running")))]

    def choices(self, snapshot: Snapshot, stage: str) -> list[Any]:
        if not (stored := self._open(snapshot)):
            return [gr.update(visible=False), gr.update(visible=False), gr.update(visible=False)]
        result = stored.result
        stages, names = [LATEST, *Curve.of(result).ticks], [arm.name for arm in result.arms]
        chosen = result.rule.arm if result.rule.arm in names else None
        return [
            chooser(stages, stage, stage if stage in stages else LATEST, visible=True),
            gr.update(choices=names, value=chosen, visible=len(names) > 1),
            gr.update(value=f"Top up to {_topped_up(result)} images", visible=True),
        ]

    def samples(self, snapshot: Snapshot, stage: str) -> list[str]:
        if not (stored := self._open(snapshot)):
            return [""]
        return [html("checkpoint", stored.result, None if stage == LATEST else stage)]


def _arm_form(form: Form) -> tuple[gr.Button, gr.Textbox]:
    arm_fields.defence_field(form, DEFENCES.choices, label="Add an arm", elem_id="new-arm")
    with gr.Row(equal_height=True):
        arm_fields.retain_field(form, label="Its retain set", scale=2, elem_id="arm-retain")
        arm_fields.gamma_box(form, "γ of the arm", min_width=120)
        substitute = arm_fields.substitute_field(form, label="Its substitute", min_width=160)
        return gr.Button("Attack this arm", variant="primary"), substitute


def _attack_form(state: ServerState, form: Form) -> list[Button]:
    gr.Markdown("### The attack\nAll arms meet the same one, so a change starts a new chart.")
    with gr.Row():
        with gr.Column(scale=4):
            info = "Your folder or zip, a diffusers pipeline that draws them, or base."
            form.add("attack.images", gr.Textbox, SOURCE, label="Its images", info=info)
            form.add("attack.trains", gr.Radio, choices=FINE_TUNINGS.choices, label="It fine-tunes")
            label = "Also try, on every arm"
            form.add("attack.also", gr.CheckboxGroup, TICKS, choices=ATTACKS.choices, label=label)
        with gr.Column(scale=1, min_width=200):
            upload = gr.UploadButton("Upload a zip", elem_id="upload-images")
            check = gr.Button("Check its images")

    def take_images(file: str) -> None:
        values = {"attack.images": keep_upload(file)}
        state.edit(lambda draft: draft.with_values(values))
        model_actions.check_images(state)

    form.on_upload(upload, take_images)
    form.on(check.click, partial(model_actions.check_images, state))
    return [Button(upload), Button(check)]


def build(state: ServerState, form: Form, tabs: gr.Tabs) -> Tab:
    with gr.Column(elem_id="arm-form"):
        add, substitute = _arm_form(form)
        cost = estimate(state, "attack")
    standing = panel("standing")
    resume = gr.Button("Resume this run", visible=False)
    with gr.Row():
        with gr.Column(scale=2):
            curve = gr.Plot(show_label=False, elem_id="attack-chart", visible=False)
            stage = gr.Radio(
                [LATEST], value=LATEST, label="Show the samples of", elem_id="stages", visible=False
            )
        with gr.Column(scale=1):
            samples = panel("checkpoint-samples")
    verdict = panel("verdict")
    with gr.Row(equal_height=True):
        released = gr.Radio(
            [], label="The arm to release", elem_id="released", visible=False, scale=4
        )
        top_up = gr.Button(visible=False, min_width=200)
    table, links = panel("arms"), panel("downloads")
    buttons, training, chart = _attack_form(state, form), panel("training"), ChartPanels(state)

    def start_topping_up() -> None:
        model_actions.top_up(state, _topped_up(state.chart.result) if state.chart else FULL)

    form.on(add.click, partial(model_actions.attack, state))
    form.on(top_up.click, start_topping_up)
    form.on(released.input, partial(model_actions.release, state), [released])
    on(resume.click, lambda: run_actions.resume(state, state.snapshot.charted or ""))
    return Tab(
        [
            View(lambda s: [_entry(s)], [verdict, curve, table, links], chart.curve),
            View(lambda s: [_entry(s), s.draft], [standing, resume], chart.standing),
            View(lambda s: [_entry(s)], [stage, released, top_up], chart.choices, [stage]),
            View(lambda s: [_entry(s)], [samples], chart.samples, [stage], follows=True),
            View(lambda s: [s.training, s.loaded, s.draft], [training], _training),
            View(lambda s: [s.loaded, s.outdated], [substitute], proposed),
            cost,
        ],
        [
            *buttons,
            Button(add),
            Button(resume),
            Button(released, chart.is_current),
            Button(top_up, chart.can_top_up),
        ],
    )
