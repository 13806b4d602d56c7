"""The Compare tab: a grid of settings on the loaded study, and the one that it recommends."""

from typing import Any

import gradio as gr

from pgu_app.config.attack_registry import FINE_TUNINGS
from pgu_app.config.defence_registry import NO_DEFENCE
from pgu_app.config.study_settings import Study, StudyAxes
from pgu_app.errors import Refusal
from pgu_app.runs.run_types import STUDY, STUDY_SWEEP
from pgu_app.server import run_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.ui.attack_tab import SETS
from pgu_app.ui.form import defence_choices, eraser_choices, numbers
from pgu_app.ui.run_view import RunView
from pgu_app.ui.view import Button, Tab, View, on

HINT = "Load a model on the Model tab, choose what to vary, and run the sweep."


def _filled(study: Study) -> list[Any]:
    sweep = study.sweep
    defences = sweep.defence or [arm.defence for arm in study.defences]
    return [
        [kind for kind in dict.fromkeys(defences) if kind != NO_DEFENCE.name],
        ", ".join(map(str, sweep.gamma)),
        [name for name in sweep.retain if isinstance(name, str)],
        list(sweep.eraser),
        list(sweep.attack or [study.attack.trains]),
        ", ".join(map(str, sweep.seed or [study.seed])),
        sweep.confirm,
    ]


def build(state: ServerState, tabs: gr.Tabs) -> Tab:
    usual = StudyAxes()
    gr.Markdown("A sweep varies the study that is loaded on the Model tab.")
    with gr.Row():
        defence = gr.CheckboxGroup(
            defence_choices("hardened", "guarded"), label="Defences", scale=3
        )
        with gr.Column(scale=2):
            gamma = gr.Textbox(", ".join(map(str, usual.gamma)), label="Values of γ")
            retain = gr.CheckboxGroup(SETS, label="Retain sets")
    with gr.Accordion("Erasers, attacks, seeds and a cluster", open=False):
        eraser = gr.CheckboxGroup(
            eraser_choices(), label="Erasers", info="With none, the loaded model."
        )
        attack = gr.CheckboxGroup(FINE_TUNINGS.choices, label="The attack fine-tunes")
        with gr.Row():
            seed = gr.Textbox("", label="Seeds")
            confirm = gr.Number(usual.confirm, label="Fresh seeds that confirm the best setting")
            scheduler = gr.Textbox("", label="Dask scheduler", placeholder="Empty: run here")
    start = gr.Button("Run the sweep", variant="primary")
    view = RunView(state.history, "sweep", HINT)
    form = [defence, gamma, retain, eraser, attack, seed, confirm]

    def sweep(values: dict[Any, Any]) -> None:
        if not (loaded := state.snapshot.loaded):
            raise Refusal(HINT)
        own = state.snapshot.choice.retain
        axes = {
            "defence": values[defence] or [NO_DEFENCE.name],
            "gamma": numbers(values[gamma]),
            "retain": [own if name == "chosen" else name for name in values[retain]],
            "eraser": values[eraser],
            "attack": values[attack],
            "seed": numbers(values[seed]),
            "confirm": values[confirm],
        }
        run_actions.sweep(state, loaded.study.with_values({"sweep": axes}), values[scheduler])

    def shown(snapshot: Snapshot) -> list[Any]:
        latest = next((entry for entry in snapshot.runs if entry.type is STUDY_SWEEP), None)
        started = snapshot.started.get(STUDY.name)
        return view.draw(snapshot.run(started) if started else latest)

    def fill(snapshot: Snapshot) -> list[Any]:
        return _filled(snapshot.loaded.study) if snapshot.loaded else [gr.skip()] * len(form)

    on(start.click, sweep, {*form, scheduler})
    views = [
        View(lambda s: [s.loaded], form, fill),
        View(lambda s: [s.runs, s.started], view.outputs, shown),
    ]
    return Tab(views, [Button(start)])
