"""What a screen says the study is, read without the product's own fields, and edits to make."""

import json

from tests.studies import QUICK, TINY

LINES = "\n".join(
    f"{key}={json.dumps(value)}"
    for key, value in (QUICK | TINY | {"reuse": True, "attack.epochs": 1}).items()
)
LINES_BOX = "One KEY=VALUE a line"
TABS = [
    "1. Model",
    "2. Retain",
    "3. Harden",
    "4. Attack",
    "Present",
    "Compare",
    "History",
    "Delete images",
]
EDITS = {
    "Seed": [0, 1],
    "Visual neighbours": ["egg\npearl", " moon \n\negg\n"],
    "Curriculum": ["pearl", "apple | an apple\negg"],
    "Your own concepts": ["", "fish", "tree; fish,"],
    "Value of γ": [0.5, 0.9],
    "γ of the arm": [0.3, 0.7],
    "Its substitute": ["", "flower"],
    "Values of γ": ["0.5", "0.6 0.8"],
}
BAD_EDITS = {
    "Seed": [-1, None],
    "Visual neighbours": ["", "a golf ball"],
    "Your own concepts": ["golf balls"],
    "Value of γ": [7],
    "Values of γ": ["high"],
    "Also erased": ["{not JSON"],
    "Its images": [""],
    "Preset": ["~nobody/mine.yaml", "no such preset"],
    LINES_BOX: [
        "nonsense",
        "attack=3",
        "defences=7",
        "retain.visual={a: 1}",
        "seed=[1]",
        "model=[]",
    ],
}


def lines_of(text):
    return [line.strip() for line in text.splitlines() if line.strip()]


def assert_shows(shown, study, arm):
    """`shown` gives a widget's value by its label."""
    assert shown["Seed"] == study.seed
    assert lines_of(shown["Visual neighbours"]) == list(study.retain.visual)
    stages = [[stage.concept, *stage.prompts] for stage in study.attack.curriculum]
    assert [line.split(" | ") for line in lines_of(shown["Curriculum"])] == stages
    assert shown["It fine-tunes"] == study.attack.trains
    assert list(shown["Also try, on every arm"]) == list(study.attack.also)
    gammas = shown["Values of γ"].replace(",", " ").split()
    assert tuple(map(float, gammas)) == study.sweep.gamma
    assert sorted(shown["Its arms"]) == sorted(each.name for each in study.defences)

    assert shown["Add an arm"] == arm.defence
    assert shown["Defence"] == (arm.defence if arm.role == "hardened" else None)
    assert shown["Value of γ"] == shown["γ of the arm"] == arm.gamma
    typed = lines_of(shown["Your own concepts"].replace(";", "\n").replace(",", "\n"))
    ticked = {*shown["From the visual set"], *shown["From the semantic set"], *typed}
    assert ticked == set(study.retained(arm))
    if arm.defence == "redirect":
        assert shown["Its substitute"] == shown["Redirect draws instead"] == (arm.substitute or "")
    assert arm.role == "undefended" or arm in study.defences
