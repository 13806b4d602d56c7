"""`python -m benchmarks.cifar DIR` runs a short sequence on the real google/ddpm-cifar10-32.

The model's own samples stand in for CIFAR-10, so this shows the mechanics and not memorisation.
"""

import sys
from pathlib import Path

import torch

from pgu_app.events import Monitor
from pgu_app.models.cached_images import to_pictures
from pgu_app.models.sampling import restore
from pgu_app.sequence.requests import load_model
from pgu_app.sequence.runner import run_deletion
from pgu_app.study.presets import load_deletion

TARGETS, RETAINED = 3, 12
SHORT = {
    "methods": ["siss", "lasting"],
    "training": {"steps": 8, "batch": 4, "accumulate": 1, "lr": 1e-4, "timesteps": [100, 500]},
    "siss": {"c": 0.5, "relative": True},
    "lasting.steps": 2,
    "recovery": {"steps": 8, "seeds": 1, "timesteps": [], "retained": 6},
    "quality.images": 0,
}


def main(folder: Path) -> None:
    folders = {name: str(folder / name) for name in ("targets", "retained")}
    settings, count = load_deletion("cifar10-delete", (SHORT | folders).items()), TARGETS + RETAINED
    model, _ = load_model(settings, Monitor())
    samples = restore(model, torch.zeros(count, 3, 32, 32), 999, 20, range(count), Monitor())
    for index, picture in enumerate(to_pictures((samples / 2 + 0.5).clamp(0, 1))):
        place = Path(folders["targets" if index < TARGETS else "retained"])
        place.mkdir(parents=True, exist_ok=True)
        picture.save(place / f"{index}.png")
    print(run_deletion(settings, folder / "run").verdict)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
