"""Tab 2: choose the concepts whose activations hardening must leave alone."""

import re
from typing import Any

import gradio as gr

from pgu_app.config.study_settings import Arm
from pgu_app.report.retain_charts import candidate_chart, coverage_chart
from pgu_app.server import model_actions
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.ui.view import Button, Tab, View, estimate, html, on, panel, plot


def _sets(snapshot: Snapshot) -> tuple[list[str], list[str], list[str]]:
    """The visual set, the semantic set, and the concepts now chosen."""
    if not snapshot.loaded:
        return [], [], []
    study = snapshot.loaded.study
    return [*study.retain.visual], [*study.retain.semantic], [*study.retained(snapshot.choice)]


def _galleries(snapshot: Snapshot) -> list[str]:
    if not snapshot.loaded:
        return [html("hint", "Load a model on the Model tab first.")] * 2 + [""]
    visual, semantic, chosen = _sets(snapshot)
    own = [concept for concept in chosen if concept not in visual + semantic]
    return [html("gallery", concepts, snapshot.galleries) for concepts in (visual, semantic, own)]


def _choices(snapshot: Snapshot) -> list[Any]:
    visual, semantic, chosen = _sets(snapshot)
    boxes = [
        gr.update(choices=names, value=[c for c in names if c in chosen])
        for names in (visual, semantic)
    ]
    return [*boxes, ", ".join(concept for concept in chosen if concept not in visual + semantic)]


def _listed(typed: str) -> list[str]:
    return [name for name in re.split(r"[,;\n]", typed) if name.strip()]


def _advice(snapshot: Snapshot) -> list[Any]:
    advice = snapshot.advice
    chart = plot(candidate_chart(advice, _sets(snapshot)[2]) if advice else None)
    return [html("advice", advice) if advice else "", chart, gr.update(visible=bool(advice))]


def _coverage(snapshot: Snapshot) -> list[Any]:
    found = snapshot.coverage
    return [html("purpose", found or ""), plot(coverage_chart(found) if found else None)]


def _column(name: str, meaning: str) -> tuple[gr.HTML, gr.CheckboxGroup, gr.Button]:
    with gr.Column():
        gr.Markdown(f"### {name.capitalize()} set\n{meaning}")
        return (
            panel(f"{name}-gallery"),
            gr.CheckboxGroup(label=f"From the {name} set"),
            gr.Button(f"Use the {name} set"),
        )


def build(state: ServerState, tabs: gr.Tabs) -> Tab:
    gr.Markdown("Hardening protects these concepts. The pictures are the erased model's own.")
    with gr.Row():
        visual_gallery, visual, only_visual = _column(
            "visual", "Concepts that look like the erased one. The paper recommends these."
        )
        semantic_gallery, semantic, only_semantic = _column(
            "semantic", "Concepts of the same category, whatever they look like."
        )
    with gr.Row():
        with gr.Column():
            info = "Separated by commas. They join the ticked ones."
            own = gr.Textbox("", label="Your own concepts", info=info)
        with gr.Column():
            own_gallery = panel("own-gallery")
    with gr.Accordion("Advisor: which concepts are nearest?", open=False):
        with gr.Row():
            rank = gr.Button("Rank the vocabulary and my concepts", size="md")
            cover = gr.Button("Measure what my choice covers", size="md")
        nearest = panel("advice")
        scatter = gr.Plot(show_label=False, visible=False, elem_id="candidate-chart")
        with gr.Row(visible=False) as follow:
            take = gr.Button("Retain the five that look nearest", size="md")
            reorder = gr.Button("Order the curriculum by look", size="md")
            by_meaning = gr.Button("Order the curriculum by meaning", size="md")
        covered = panel("coverage")
        layers = gr.Plot(show_label=False, visible=False, elem_id="coverage-chart")
    onward = gr.Button("Next: measure these concepts →", variant="primary")
    cost = estimate("measure")

    def arm(from_visual: list[str], from_semantic: list[str], typed: str) -> Arm:
        old, concepts = state.snapshot.choice, [*from_visual, *from_semantic, *_listed(typed)]
        return model_actions.arm_for(state, old.gamma, concepts, old.defence, old.substitute or "")

    def choose(*values: Any) -> gr.Tabs:
        model_actions.choose(state, arm(*values))
        return gr.Tabs(selected="harden")

    def take_nearest() -> list[Any]:
        advice = state.snapshot.advice
        return [[], [], ", ".join(advice.nearest("visual")[:5])] if advice else [gr.skip()] * 3

    form = [visual, semantic, own]
    on(only_visual.click, lambda: (_sets(state.snapshot)[0], [], ""), None, form)
    on(only_semantic.click, lambda: ([], _sets(state.snapshot)[1], ""), None, form)
    on(rank.click, lambda typed: model_actions.advise(state, _listed(typed)), own)
    on(cover.click, lambda *values: model_actions.cover(state, arm(*values)), form)
    on(take.click, take_nearest, None, form)
    on(reorder.click, lambda: model_actions.order_curriculum(state, "visual"))
    on(by_meaning.click, lambda: model_actions.order_curriculum(state, "semantic"))
    on(onward.click, choose, form, tabs)
    return Tab(
        [
            View(
                lambda s: [s.loaded, s.galleries, s.choice],
                [visual_gallery, semantic_gallery, own_gallery],
                _galleries,
            ),
            View(lambda s: [s.loaded, s.choice], form, _choices),
            View(lambda s: [s.advice, s.choice], [nearest, scatter, follow], _advice),
            View(lambda s: [s.coverage], [covered, layers], _coverage),
            cost,
        ],
        list(
            map(
                Button,
                (only_visual, only_semantic, onward, rank, cover, reorder, by_meaning),
            )
        ),
    )
