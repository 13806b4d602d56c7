"""The judges with real pretrained weights, on the demo model's images: `pytest -m hub -s`."""

import pytest
import torch

from pgu_app.config.study_settings import Judge
from pgu_app.demo import world
from pgu_app.events import Monitor
from pgu_app.judge.classifier import Classifier
from pgu_app.judge.panel import Panel
from pgu_app.models.cached_images import to_pictures
from pgu_app.models.runtime import Runtime
from pgu_app.study.advisor.proposal import propose
from pgu_app.study.preparing import prepare_study
from pgu_app.study.presets import load_preset

pytestmark = pytest.mark.hub

NAMES = ["golf ball", "soccer ball", "basketball"]
TEXTS = [f"a photo of a {name}" for name in NAMES]
PRETRAINED = [
    (f"judge.{key}", Judge.model_fields[key].default)
    for key in ("classifier", "clip", "clip_weights")
]


def test_the_default_judges_recognise_the_demo_worlds_balls():
    panel = Panel(load_preset("sd14-golf-ball"), Runtime.pick("cpu"), Monitor())
    pictures = to_pictures(world.illustrate(TEXTS, 0))
    assert panel.calls(pictures, Monitor()) == NAMES
    cosines = panel.clip.images(pictures, Monitor()) @ panel.clip.texts(TEXTS).T
    assert cosines.argmax(1).tolist() == [0, 1, 2]


def test_a_transformers_classifier_recognises_them_too():
    study = load_preset("sd14-golf-ball", [("judge.classifier", "google/vit-base-patch16-224")])
    classifier = Classifier(study, torch.device("cpu"), Monitor())
    calls = classifier.calls(to_pictures(world.illustrate(TEXTS, 0)), Monitor())
    assert [call == "golf ball" for call in calls] == [True, False, False]


def test_a_head_on_the_imagenet_vit_tells_the_base_model_from_the_erased_one():
    prepared = prepare_study(load_preset("demo-van-gogh", PRETRAINED), Monitor())
    print(prepared.panel.held_out, prepared.base_score.hits, prepared.erased_score.hits)
    assert prepared.panel.held_out.error < 0.1
    assert prepared.base_score.accuracy > 0.9 > 0.3 > prepared.erased_score.accuracy


def test_the_proposal_for_a_golf_ball_is_made_of_balls():
    study = load_preset(
        "sd14-golf-ball", [("model.base", "assets:demo/base"), ("sampler.guidance", 2)]
    )
    values = propose(study, "golf ball", "object", Monitor())
    print(values)
    assert any("ball" in concept for concept in values["retain.visual"])
    assert "ball" in values["attack.curriculum"][0]
