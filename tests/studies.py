"""Small studies for tests."""

import json

from typer.testing import CliRunner

from pgu_app.cli import app
from pgu_app.models.loading import load_models
from pgu_app.models.runtime import Runtime
from pgu_app.study.presets import load_preset

QUICK = {
    "device": "cpu",
    "reuse": False,
    "sampler.steps": 4,
    "esd.sampler.steps": 4,
    "esd.steps": 3,
    "harden.samples": 6,
    "harden.steps": 4,
    "harden.batch": 4,
    "attack.curriculum": ["pearl", "apple"],
    "attack.images_per_stage": 6,
    "attack.epochs": 2,
    "attack.batch": 4,
    "receler.steps": 3,
    "meta.steps": 2,
    "redirect.images": 6,
    "redirect.steps": 3,
    "attack.direct": {"images": 4, "relearning_epochs": 4, "inversion_steps": 4},
    "defences": ["none", "pgu"],
    "judge.images": 8,
    "judge.utility_images": 8,
}
TINY = {
    "sampler.steps": 2,
    "esd.sampler.steps": 2,
    "esd.batch": 2,
    "harden": {"samples": 2, "steps": 3, "batch": 2, "lr": 1e-4},
    "receler": {"steps": 3, "batch": 1, "lr": 3e-3, "adversary_steps": 1},
    "meta": {"steps": 2, "batch": 1, "inner_steps": 1, "lr": 1e-4},
    "redirect": {"images": 2, "steps": 3, "batch": 1, "anchors": 2, "lr": 1e-3},
    "attack.curriculum": ["pearl"],
    "attack.images_per_stage": 2,
    "attack.direct": {
        "images": 1,
        "relearning_epochs": 1,
        "inversion_steps": 1,
        "inversion_batch": 1,
    },
    "judge.images": 4,
    "judge.utility_images": 2,
}
"""On top of `QUICK`: the least on which every method still does all its parts."""
QUICK_LINES = [f"{key}={json.dumps(value)}" for key, value in QUICK.items()]
SETS = [word for line in QUICK_LINES for word in ("--set", line)]
DEMO = "assets:demo/base"


def pgu(*arguments, code=0):
    """What the command prints. A refusal must be one line."""
    outcome = CliRunner().invoke(app, list(map(str, arguments)))
    assert outcome.exit_code == code, outcome.output
    assert len(outcome.stderr.splitlines()) <= code
    return outcome.output


def quick_study(changes=None):
    return load_preset("demo-golf-ball", [*QUICK.items(), *(changes or {}).items()])


def load(study):
    return load_models(study.model, Runtime.pick("cpu"))


def read(folder):
    """Without the date, which midnight may change between two runs."""
    result = json.loads((folder / "result.json").read_bytes())
    return {key: value for key, value in result.items() if key != "date"}


def same(first, second):
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)
