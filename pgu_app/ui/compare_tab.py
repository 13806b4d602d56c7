"""The Compare tab: a grid of settings on the draft, and the one that it recommends."""

from typing import Any

import gradio as gr

from pgu_app.config.attack_registry import FINE_TUNINGS
from pgu_app.config.defence_registry import NO_DEFENCE
from pgu_app.runs.run_types import STUDY, STUDY_SWEEP
from pgu_app.server import run_actions
from pgu_app.server.draft import StudyDraft
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.ui.arm_fields import NAMED_SETS, chosen_set, defence_choices, set_choice
from pgu_app.ui.field_text import NUMBER, NUMBERS, TICKS, listed
from pgu_app.ui.form import Form
from pgu_app.ui.model_tab import eraser_choices
from pgu_app.ui.run_view import RunView
from pgu_app.ui.screen import Props
from pgu_app.ui.view import Button, Tab, View

HINT = "Choose what to vary, and run the sweep."


def _defences(form: Form) -> None:
    def show(draft: StudyDraft) -> Props:
        names = listed(draft.value("sweep.defence")) or [arm.defence for arm in draft.arms]
        return {
            "value": [each for each in dict.fromkeys(map(str, names)) if each != NO_DEFENCE.name]
        }

    form.custom(
        "sweep.defence",
        gr.CheckboxGroup,
        show,
        lambda draft, names: draft.with_values({"sweep.defence": names or [NO_DEFENCE.name]}),
        choices=defence_choices("hardened", "guarded"),
        label="Defences",
        scale=3,
    )


def _retain_sets(form: Form) -> None:
    def show(draft: StudyDraft) -> Props:
        chosen = list(map(set_choice, listed(draft.value("sweep.retain"))))
        offered = dict.fromkeys([*NAMED_SETS, *chosen, set_choice(draft.arm_fields["retain"])])
        return {"value": [value for _, value in chosen], "choices": list(offered)}

    form.custom(
        "sweep.retain",
        gr.CheckboxGroup,
        show,
        lambda draft, sets: draft.with_values({"sweep.retain": list(map(chosen_set, sets))}),
        label="Retain sets",
    )


def build(state: ServerState, form: Form, tabs: gr.Tabs) -> Tab:
    gr.Markdown("A sweep varies the study that the first four tabs show.")
    with gr.Row():
        _defences(form)
        with gr.Column(scale=2):
            form.add("sweep.gamma", gr.Textbox, NUMBERS, label="Values of γ")
            _retain_sets(form)
    with gr.Accordion("Erasers, attacks, seeds and a cluster", open=False):
        own = "With none, the study's own."
        for key, choices, label in (
            ("sweep.eraser", eraser_choices(), "Erasers"),
            ("sweep.attack", FINE_TUNINGS.choices, "The attack fine-tunes"),
        ):
            form.add(key, gr.CheckboxGroup, TICKS, choices=choices, label=label, info=own)
        with gr.Row():
            form.add("sweep.seed", gr.Textbox, NUMBERS, label="Seeds", placeholder=own)
            label = "Fresh seeds that confirm the best setting"
            form.add("sweep.confirm", gr.Number, NUMBER, label=label)
            scheduler = gr.Textbox("", label="Dask scheduler", placeholder="Empty: run here")
    start = gr.Button("Run the sweep", variant="primary")
    view = RunView(state.history, "sweep", HINT)

    def shown(snapshot: Snapshot) -> list[Any]:
        latest = next((entry for entry in snapshot.runs if entry.type is STUDY_SWEEP), None)
        started = snapshot.sweeps.get(STUDY.name)
        return view.draw(snapshot.run(started) if started else latest)

    form.on(
        start.click, lambda address: run_actions.sweep(state, state.study(), address), [scheduler]
    )
    return Tab([View(lambda s: [s.runs, s.sweeps], view.outputs, shown)], [Button(start)])
