"""The judges of sd14-golf-ball with their real weights: `pytest -m hub`."""

import pytest

from pgu_app.demo import world
from pgu_app.judge.panel import Panel, to_pictures
from pgu_app.models.runtime import Runtime
from pgu_app.study.presets import load_preset

pytestmark = pytest.mark.hub


def test_pretrained_judges_recognise_the_demo_worlds_balls():
    panel = Panel(load_preset("sd14-golf-ball"), Runtime.pick("cpu"))
    names = ["golf ball", "soccer ball", "basketball"]
    texts = [f"a photo of a {name}" for name in names]
    pictures = to_pictures(world.illustrate(texts, 0))
    assert panel.classifier.calls(pictures) == names
    assert (panel.clip.images(pictures) @ panel.clip.texts(texts).T).argmax(1).tolist() == [0, 1, 2]
