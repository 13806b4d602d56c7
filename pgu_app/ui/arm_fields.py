"""The fields of the arm that is being made. Several tabs show the same ones."""

import json
from typing import Any

import gradio as gr

from pgu_app.config.defence_registry import DEFENCES, Role, defences_that_are
from pgu_app.harden.spectrum import GAMMAS
from pgu_app.server.draft import ARM, StudyDraft
from pgu_app.ui.field_text import NUMBER, OPTIONAL
from pgu_app.ui.form import Form
from pgu_app.ui.screen import Props

NAMED_SETS = [("Visual", "visual"), ("Semantic", "semantic")]


def defence_choices(*roles: Role) -> list[tuple[str, str]]:
    return [(DEFENCES[name].label, name) for name in defences_that_are(*roles)]


def defence_field(form: Form, choices: list[tuple[str, str]], **options: Any) -> gr.Radio:
    def show(draft: StudyDraft) -> Props:
        chosen = draft.arm_fields["defence"]
        return {"value": chosen if any(chosen == name for _, name in choices) else None}

    return form.custom(
        f"{ARM}.defence",
        gr.Radio,
        show,
        lambda draft, name: draft.with_arm(defence=name) if name else draft,
        choices=choices,
        **options,
    )


def substitute_field(form: Form, **options: Any) -> gr.Textbox:
    def show(draft: StudyDraft) -> Props:
        used = DEFENCES.entry(draft.arm_fields["defence"]).uses_substitute
        return {"value": OPTIONAL.show(draft.arm_fields["substitute"]), "visible": used or "hidden"}

    return form.custom(
        f"{ARM}.substitute",
        gr.Textbox,
        show,
        lambda draft, text: draft.with_arm(substitute=OPTIONAL.read(text)),
        placeholder="Empty: one is proposed",
        **options,
    )


def gamma_box(form: Form, label: str, **options: Any) -> gr.Number:
    return form.custom(
        f"{ARM}.gamma",
        gr.Number,
        lambda draft: {"value": NUMBER.show(draft.arm_fields["gamma"])},
        lambda draft, gamma: draft.with_arm(gamma=gamma),
        label=label,
        step=0.05,
        **options,
    )


def gamma_slider(**options: Any) -> gr.Slider:
    return gr.Slider(
        GAMMAS[0], GAMMAS[-1], step=0.01, buttons=[], elem_classes="pgu-slider", **options
    )


def link(slider: gr.Slider, box: gr.Number) -> None:
    """The slider only moves the box. Its own box is hidden, as that clamps what is typed."""
    slider.value = box.value
    slider.input(None, slider, box, js=f"gamma => (pgu.touch({box.elem_id!r}), gamma)")
    shown = f"(gamma, old) => gamma >= {GAMMAS[0]} && gamma <= {GAMMAS[-1]} ? gamma : old"
    box.change(None, [box, slider], slider, js=shown)


def set_choice(retain: Any) -> tuple[str, str]:
    """A retain set as one choice of several."""
    if isinstance(retain, list):
        return ", ".join(map(str, retain)) or "None", json.dumps(retain)
    return str(retain).capitalize(), str(retain)


def chosen_set(choice: str) -> str | list[str]:
    return json.loads(choice) if choice.startswith("[") else choice


def retain_field(form: Form, **options: Any) -> gr.Radio:
    def show(draft: StudyDraft) -> Props:
        own = set_choice(draft.arm_fields["retain"])
        return {"value": own[1], "choices": list(dict.fromkeys([*NAMED_SETS, own]))}

    return form.custom(
        f"{ARM}.retain",
        gr.Radio,
        show,
        lambda draft, choice: draft.with_arm(retain=chosen_set(choice)) if choice else draft,
        **options,
    )
