"""Tab 2: choose the concepts whose activations hardening must leave alone."""

import re
from typing import Any

import gradio as gr

from pgu_app.study.snapshot import Snapshot
from pgu_app.study.studio import Studio
from pgu_app.ui.view import Button, Tab, View, estimate, html, on, panel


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


def _column(name: str, meaning: str) -> tuple[gr.HTML, gr.CheckboxGroup, gr.Button]:
    with gr.Column():
        gr.Markdown(f"### {name.capitalize()} set\n{meaning}")
        return (
            panel(f"{name}-gallery"),
            gr.CheckboxGroup(label=f"From the {name} set"),
            gr.Button(f"Use the {name} set"),
        )


def build(studio: Studio, tabs: gr.Tabs) -> Tab:
    gr.Markdown("Hardening protects these concepts. The pictures are the erased model's own.")
    with gr.Row():
        visual_gallery, visual, only_visual = _column(
            "visual", "Concepts that look like the erased one. The paper recommends these."
        )
        semantic_gallery, semantic, only_semantic = _column(
            "semantic", "Concepts of the same category, whatever they look like."
        )
    with gr.Row():
        own = gr.Textbox(
            "", label="Your own concepts", info="Separated by commas. They join the ticked ones."
        )
        own_gallery = panel("own-gallery")
    onward = gr.Button("Next: measure these concepts →", variant="primary")
    cost = estimate("measure")

    def choose(from_visual: list[str], from_semantic: list[str], typed: str) -> gr.Tabs:
        typed_concepts = [name for name in re.split(r"[,;\n]", typed) if name.strip()]
        old, concepts = studio.snapshot.choice, [*from_visual, *from_semantic, *typed_concepts]
        studio.choose(studio.arm(old.gamma, concepts, old.defence, old.substitute or ""))
        return gr.Tabs(selected="harden")

    form = [visual, semantic, own]
    on(only_visual.click, lambda: (_sets(studio.snapshot)[0], [], ""), None, form)
    on(only_semantic.click, lambda: ([], _sets(studio.snapshot)[1], ""), None, form)
    on(onward.click, choose, form, tabs)
    return Tab(
        [
            View(
                lambda s: [s.loaded, s.galleries, s.choice],
                [visual_gallery, semantic_gallery, own_gallery],
                _galleries,
            ),
            View(lambda s: [s.loaded, s.choice], form, _choices),
            cost,
        ],
        [Button(only_visual), Button(only_semantic), Button(onward)],
    )
