"""Any concept: proposals, fitted heads, the user's classifier, invalid images and blurring."""

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.optimize import minimize
from scipy.special import log_softmax
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor, pipeline

from pgu_app.config.study_settings import Arm
from pgu_app.config.vocabulary import Vocabulary, substitute_for
from pgu_app.demo.world import illustrate
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.classifier import Classifier
from pgu_app.judge.head import DECAY, Head
from pgu_app.models.cached_images import to_pictures
from pgu_app.study.advisor.retain_sets import retain_set
from pgu_app.study.preparing import prepare_study
from pgu_app.study.presets import load_preset
from pgu_app.study.runner import run_study
from tests.studies import SETS, pgu, quick_study

PICTURES = to_pictures(illustrate(["an egg", "a house by Monet", "a fish by Warhol", "a star"], 0))

SHOWN = {"samples", "others"}


def classifier(source, **changes):
    study = quick_study({"judge.classifier": str(source), **changes})
    return Classifier(study, torch.device("cpu"), Monitor())


@given(st.integers(0, 10**6))
def test_the_head_is_regularised_softmax_regression(seed):
    rng = np.random.default_rng(seed)
    classes = np.arange(30) % 3
    features = (rng.normal(size=(30, 4)) + np.eye(4)[classes]) * [1, 10, 0.1, 3] + 5
    x = np.c_[(features - features.mean(0)) / features.std(0, ddof=1), np.ones(30)]

    def loss(flat):
        w = flat.reshape(5, 3)
        return (
            -log_softmax(x @ w, 1)[np.arange(30), classes].mean() + DECAY * (w[:4] ** 2).sum() / 2
        )

    expected = np.exp(log_softmax(x @ minimize(loss, np.zeros(15)).x.reshape(5, 3), 1))
    inputs = torch.tensor(features).float()
    head = Head.fit(inputs, list("abc") * 10)
    np.testing.assert_allclose((inputs @ head.weight.T + head.bias).softmax(1), expected, atol=0.01)


def test_a_fitted_head_judges_the_study_and_reports_its_held_out_error(tmp_path):
    changes = {"judge.head": "fitted", "judge.head_images": 72, "defences": ["none"]}
    result = run_study(quick_study(changes), tmp_path)
    assert result.held_out.concept_images == 12
    assert result.held_out.error < 0.1
    assert result.base.accuracy > 0.8 > 0.3 > result.arms[0].checkpoints[0].accuracy
    assert "held-out error" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_head_that_cannot_tell_the_concept_apart_shows_it(tiny):
    changes = {"judge.head": "fitted", "judge.head_images": 72}
    study = quick_study(changes | {"model": {"base": str(tiny)}})
    assert prepare_study(study, Monitor()).panel.held_out.error > 0.1


def test_an_imagenet_model_is_used_as_it_is_only_for_its_own_classes(tmp_path):
    model = timm.create_model("test_vit")
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    for changes, fitted in [
        ({}, False),
        ({"concept.name": "Church building"}, False),
        ({"concept.name": "unicorn"}, True),
        ({"concept.kind": "style"}, True),
    ]:
        assert classifier(tmp_path, **changes).needs_head == fitted
    with pytest.raises(Refusal, match="no class 'unicorn'"):
        classifier(tmp_path, **{"judge.label": "unicorn"})


def test_a_transformers_classifier_calls_what_its_own_pipeline_calls(tmp_path):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    config = ViTConfig(image_size=24, patch_size=8, num_labels=40, initializer_range=1.0, **sizes)
    ViTForImageClassification(config).save_pretrained(tmp_path)
    ViTImageProcessor(size=24, image_mean=[0.9, 0.1, 0.4], image_std=[0.1, 2, 0.3]).save_pretrained(
        tmp_path
    )
    theirs = [
        best[0]["label"] for best in pipeline("image-classification", str(tmp_path))(PICTURES)
    ]
    assert len(set(theirs)) > 1
    assert classifier(tmp_path, **{"judge.label": "LABEL_1"}).calls(PICTURES, Monitor()) == theirs
    with pytest.raises(Refusal, match="LABEL_0, LABEL_1"):
        classifier(tmp_path)


@pytest.mark.parametrize("value", [torch.nan, -9.0])
def test_black_and_non_finite_images_are_invalid(value):
    prepared = prepare_study(quick_study(), Monitor())

    def spoil(module, inputs, images):
        images[::2] = value

    prepared.model.vae.decoder.register_forward_hook(spoil)
    with prepared.model.using_weights(prepared.base.weights):
        score = prepared.panel.score(prepared.model, "before", "", Monitor())
    assert (score.hits, score.images, score.invalid, score.utility) == (4, 4, 4, 0.5)
    assert [sample.call for sample in score.samples[:2]] == ["invalid", "golf ball"]


def test_a_sensitive_concept_is_scored_unfiltered_and_shown_blurred(tmp_path):
    def detail(image):
        return np.abs(np.diff(np.asarray(image, float), axis=1)).max()

    plain = prepare_study(quick_study(), Monitor()).base_score
    result = run_study(quick_study({"concept.sensitive": True, "defences": ["none"]}), tmp_path)
    assert result.base.model_dump(exclude=SHOWN) == plain.model_dump(exclude=SHOWN)
    shown = [s.image for score in result.arms[0].checkpoints for s in score.samples + score.others]
    shown += map(Image.open, tmp_path.glob("samples/*/*.png"))
    assert max(map(detail, shown)) < 25 < min(detail(sample.image) for sample in plain.samples)
    assert plain.samples[0].thumbnail not in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "kind"), [("Pearl", "object"), ("Monet", "style")])
def test_a_proposal_is_a_preset_that_runs(tmp_path, name, kind):
    preset = tmp_path / "mine.yaml"
    pgu("propose", name, "--kind", kind, "--preset", "demo-golf-ball", "--out", preset)
    study = load_preset(str(preset))
    assert (study.concept.name, study.concept.kind, study.model.erased) == (name, kind, None)
    assert len(study.attack.curriculum) >= 9
    assert set(study.retain.visual).isdisjoint(study.retain.semantic)
    arguments = [*SETS, "--set", "attack.curriculum=[apple]", "--set", "defences=[none]"]
    assert "The erasure failed" in pgu("run", preset, *arguments, "--out", tmp_path / "run")
    assert "never overwritten" in pgu("propose", name, "--kind", kind, "--out", preset, code=1)


@pytest.mark.parametrize("source", ["general", "demo"])
@pytest.mark.parametrize("kind", ["object", "style"])
def test_no_scored_prompt_is_proposed_for_training(source, kind):
    words = Vocabulary.read(f"assets:vocabulary/{source}.yaml", kind)
    assert set(words.templates).isdisjoint(words.judge_templates)


def test_another_concept_takes_nothing_that_speaks_of_the_presets_own(tmp_path):
    pgu(
        "propose",
        "apple",
        "--kind",
        "object",
        "--preset",
        "demo-golf-ball",
        "--out",
        tmp_path / "a",
    )
    (tmp_path / "b").write_text("{extends: demo-golf-ball, concept: {name: sailboat}}")
    typed = load_preset("demo-golf-ball", [("concept.name", "sailboat")])
    for study in (load_preset(str(tmp_path / "a")), load_preset(str(tmp_path / "b")), typed):
        assert (study.judge.paraphrases, "golf" in study.description) == ((), False)
        assert substitute_for(study, Arm(defence="redirect")) == "house"
    assert load_preset("demo-golf-ball", [("concept.name", "Golf-balls")]).judge.paraphrases


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"concept.name": "golf ball, fish"}, "is a list"),
        ({"judge.templates": ["a photo of a " * 8 + "{}"]}, "never reaches the end of “golf ball”"),
        ({"retain.semantic": ["house", "tree"], "defences": ["none", "redirect"]}, "No substitute"),
    ],
)
def test_what_would_be_dropped_is_refused_before_any_work(tmp_path, changes, message):
    with pytest.raises(Refusal, match=message):
        run_study(quick_study(changes), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_every_retain_concept_is_used_and_a_cut_prompt_is_named():
    long = "a {}" + " on the grass" * 8
    prepared = prepare_study(
        quick_study({"harden.samples": 2, "judge.templates": [long]}), Monitor()
    )
    retained = prepared.study.retain.visual
    asked = [
        text
        for _, forward in retain_set(prepared, retained, Monitor()).passes()
        for text in forward.args[2]
    ]
    assert all(any(concept in text for text in asked) for concept in retained)
    assert "too long for the model to read to the end" in prepared.notes[-1]
