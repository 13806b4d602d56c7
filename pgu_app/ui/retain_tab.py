"""Tab 2: choose the concepts whose activations hardening must leave alone."""

from functools import partial
from typing import Any

import gradio as gr

from pgu_app.report.retain_charts import candidate_chart, coverage_chart
from pgu_app.server import model_actions
from pgu_app.server.draft import ARM, StudyDraft
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.ui.field_text import NAMES, STAGES, listed
from pgu_app.ui.form import Form, as_field
from pgu_app.ui.screen import Field, Props
from pgu_app.ui.view import Button, Tab, View, estimate, html, panel, plot

Concepts = tuple[str, ...]


def _named_sets(draft: StudyDraft) -> dict[str, Concepts]:
    lists = {name: listed(draft.value(f"retain.{name}")) for name in ("visual", "semantic")}
    return {name: tuple(dict.fromkeys(map(str, each))) for name, each in lists.items()}


def retained(draft: StudyDraft) -> Concepts:
    chosen = draft.arm_fields["retain"]
    return _named_sets(draft)[chosen] if isinstance(chosen, str) else tuple(chosen)


def _own(draft: StudyDraft) -> Concepts:
    named = {concept for concepts in _named_sets(draft).values() for concept in concepts}
    return tuple(concept for concept in retained(draft) if concept not in named)


def _show_choice(draft: StudyDraft) -> list[Props]:
    chosen = retained(draft)
    boxes = [
        {"choices": list(names), "value": [each for each in names if each in chosen]}
        for names in _named_sets(draft).values()
    ]
    return [*boxes, {"value": NAMES.show(list(_own(draft)))}]


def _retaining(draft: StudyDraft, concepts: list[str]) -> StudyDraft:
    """A list that equals a named set takes its name."""
    named = (name for name, each in _named_sets(draft).items() if set(each) == set(concepts))
    return draft.with_arm(retain=next(named, list(dict.fromkeys(concepts))))


def _write_choice(
    draft: StudyDraft, visual: list[str], semantic: list[str], typed: str
) -> StudyDraft:
    return _retaining(draft, [*visual, *semantic, *NAMES.read(typed)])


def _in_galleries(snapshot: Snapshot) -> tuple[Concepts, ...]:
    return *_named_sets(snapshot.draft).values(), _own(snapshot.draft)


def _galleries(snapshot: Snapshot) -> list[str]:
    if not snapshot.loaded:
        return [html("hint", "Their pictures appear once the model is loaded.")] * 2 + [""]
    return [html("gallery", each, snapshot.galleries) for each in _in_galleries(snapshot)]


def _advice(snapshot: Snapshot) -> list[Any]:
    advice = snapshot.advice
    chart = plot(candidate_chart(advice, retained(snapshot.draft)) if advice else None)
    return [html("advice", advice) if advice else "", chart, gr.update(visible=bool(advice))]


def _curriculum(snapshot: Snapshot) -> list[str]:
    lines = STAGES.show(snapshot.draft.value("attack.curriculum")).splitlines()
    names = ", ".join(line.partition(" | ")[0] for line in lines)
    return [html("purpose", f"The curriculum: {names}.") if snapshot.advice else ""]


def _coverage(snapshot: Snapshot) -> list[Any]:
    found = snapshot.coverage
    return [html("purpose", found or ""), plot(coverage_chart(found) if found else None)]


def _column(state: ServerState, form: Form, name: str, meaning: str) -> tuple[gr.HTML, Any]:
    with gr.Column():
        gr.Markdown(f"### {name.capitalize()} set\n{meaning}")
        gallery = panel(f"{name}-gallery")
        ticks = gr.CheckboxGroup(
            value=[], label=f"From the {name} set", **as_field(f"{name}-ticks")
        )
        use = gr.Button(f"Use the {name} set")
    form.on(use.click, lambda: state.edit(lambda draft: draft.with_arm(retain=name)))
    return gallery, ticks


def build(state: ServerState, form: Form, tabs: gr.Tabs) -> Tab:
    gr.Markdown("Hardening protects these concepts. The pictures are the erased model's own.")
    with gr.Row():
        meaning = "Concepts that look like the erased one. The paper recommends these."
        visual_gallery, visual = _column(state, form, "visual", meaning)
        meaning = "Concepts of the same category, whatever they look like."
        semantic_gallery, semantic = _column(state, form, "semantic", meaning)
    with gr.Row():
        with gr.Column():
            info = "Separated by commas. They join the ticked ones."
            own = gr.Textbox("", label="Your own concepts", info=info, **as_field("own"))
        with gr.Column():
            own_gallery = panel("own-gallery")
    boxes = [visual, semantic, own]
    form.fields.append(Field([f"{ARM}.retain"], boxes, _show_choice, _write_choice))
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
        order, covered = panel("curriculum"), panel("coverage")
        layers = gr.Plot(show_label=False, visible=False, elem_id="coverage-chart")
    onward = gr.Button("Next: measure these concepts →", variant="primary")
    cost = estimate(state, "measure")

    def measure() -> dict[Any, Any]:
        model_actions.measure(state)
        return {tabs: gr.Tabs(selected="harden")}

    def take_nearest() -> None:
        if advice := state.snapshot.advice:
            state.edit(lambda draft: _retaining(draft, advice.nearest("visual")[:5]))

    form.on(rank.click, partial(model_actions.advise, state))
    form.on(cover.click, partial(model_actions.cover, state))
    form.on(take.click, take_nearest)
    form.on(reorder.click, partial(model_actions.order_curriculum, state, "visual"))
    form.on(by_meaning.click, partial(model_actions.order_curriculum, state, "semantic"))
    form.on(onward.click, measure, outputs=[tabs])
    galleries = [visual_gallery, semantic_gallery, own_gallery]
    return Tab(
        [
            View(lambda s: [s.galleries, _in_galleries(s)], galleries, _galleries),
            View(lambda s: [s.advice, retained(s.draft)], [nearest, scatter, follow], _advice),
            View(lambda s: [s.advice, s.draft], [order], _curriculum),
            View(lambda s: [s.coverage], [covered, layers], _coverage),
            cost,
        ],
        list(map(Button, (onward, rank, cover))),
    )
