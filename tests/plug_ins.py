"""Methods from outside the product. The defence is the manual's own example."""

import re
import sys
import tomllib
from contextlib import contextmanager

import pytest

from pgu_app.config import registry
from pgu_app.config.attack_registry import Attack
from pgu_app.config.detector_registry import Detector
from pgu_app.config.eraser_registry import Eraser
from pgu_app.config.layer_sets import KEYS_AND_VALUES
from pgu_app.config.registries import REGISTRIES
from pgu_app.config.settings import Settings, Weight
from pgu_app.judge.detector import LoadedDetector
from pgu_app.sources import ROOT

GUIDE = (ROOT / "docs/how-to/add-a-method.md").read_text(encoding="utf-8")
MODULE, REGISTERING, WORK = re.findall(r"```python\n(.*?)```", GUIDE, re.S)
PROJECT = tomllib.loads(re.search(r"```toml\n(.*?)```", GUIDE, re.S)[1])["project"]


def install(folder, module=MODULE):
    """What `pip install` leaves of the manual's package."""
    (record := folder / "pgu_amplify-1.0.dist-info").mkdir(parents=True)
    (folder / "pgu_amplify.py").write_text(module, encoding="utf-8")
    (record / "METADATA").write_text(f"Name: {PROJECT['name']}\nVersion: {PROJECT['version']}\n")
    ((group, entries),) = PROJECT["entry-points"].items()
    lines = (f"{name} = {code}" for name, code in entries.items())
    (record / "entry_points.txt").write_text("\n".join([f"[{group}]", *lines]))
    return folder


@contextmanager
def fresh_registries(*folders):
    """As in a new process that has these folders on its path."""
    with pytest.MonkeyPatch.context() as patch:
        for each in REGISTRIES.values():
            patch.setattr(each, "_methods", dict(each))
            patch.setattr(each, "_loaded", False)
        for folder in folders:
            patch.syspath_prepend(folder)
        registry._installed.cache_clear()
        yield
    registry._installed.cache_clear()
    sys.modules.pop("pgu_amplify", None)


class Mute(Settings):
    volume: Weight = 0.5


def _mute(model, study, monitor):
    volume = study.settings_of(Mute).volume
    return {k: volume * w for k, w in model.weights.items() if k.endswith("attn2.to_v.weight")}


def _shout(target):
    with target.model.using_weights(target.weights):
        yield target.tally("shouted", (target.study.concept.name.upper(),))


class Credulous(LoadedDetector):
    """It sees the concept in every picture."""

    identity = "credulous"

    def __init__(self, study, device, monitor):
        self.target = study.concept.name

    def calls(self, images, monitor):
        return [self.target] * len(images)


MUTE = Eraser(name="mute", title="Mute", run=_mute, settings=Mute, layers=KEYS_AND_VALUES)
SHOUT = Attack(
    name="shout", title="Asking in capitals", run=_shout, needs={"description": "a reason"}
)
CREDULOUS = Detector(name="credulous", title="Credulous", run=Credulous)
