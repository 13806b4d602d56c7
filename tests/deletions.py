"""Small sequences of deletions for tests."""

import shutil

from pgu_app.sources import locate
from pgu_app.study.presets import load_deletion

FACES = locate("assets:demo/faces")
QUICK = {
    "training.steps": 2,
    "lasting.steps": 1,
    "watch": {"steps": 1, "rounds": 1, "noises": 1},
    "recovery": {"steps": 4, "encoder": "pixels", "seeds": 2, "timesteps": [200], "retained": 8},
    "quality": {"images": 8, "steps": 2},
    "prefixes": [2],
    "methods": ["siss", "lasting-watch"],
}
QUICK_LINES = [f"{key}={value}" for key, value in QUICK.items()]


def folder_of(path, *numbers):
    path.mkdir()
    for number in numbers:
        shutil.copy(FACES / "targets" / f"{number:02}.png", path)
    return path


def settings(targets, **changes):
    return load_deletion("demo-delete", (QUICK | {"targets": str(targets)} | changes).items())
