"""Every method on the stand-in device, in each precision and memory mode, beside the CPU."""

from functools import cache
from statistics import fmean

import pytest
import torch
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

from pgu_app.checkpoints.export import export
from pgu_app.checkpoints.opening import open_checkpoint
from pgu_app.checkpoints.tensor_files import read_file
from pgu_app.checkpoints.weights import changed
from pgu_app.config.defence_registry import defences_that_are
from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.config.study_settings import Arm
from pgu_app.erase.erasing import erase
from pgu_app.events import Monitor
from pgu_app.judge.panel import Panel
from pgu_app.runs.run_types import open_run
from pgu_app.sequence.requests import load_model
from pgu_app.sequence.runner import run_deletion
from pgu_app.study.advisor.retain_sets import compare_sets, coverage_of
from pgu_app.study.defending import hardened_weights
from pgu_app.study.loading import load_study
from pgu_app.study.preparing import prepare_study
from pgu_app.study.runner import run_study
from tests import deletions
from tests.stand_in.device import PROFILES, plugged_in
from tests.studies import DEMO, TINY, quick_study, same

EVERY_DAY = ("mps", "full")
SETUPS = [
    pytest.param(setup, id="-".join(setup), marks=() if setup == EVERY_DAY else pytest.mark.slow)
    for setup in ((profile, memory) for profile in PROFILES for memory in ("full", "low"))
]


@pytest.fixture(scope="module", params=SETUPS)
def setup(request):
    profile, memory = request.param
    with plugged_in(profile) as card:
        yield profile, {"device": "auto", "memory": memory}
    assert card.operations


def erased_with(eraser, **values):
    study = quick_study(TINY | values | {"model.erased": None, "model.eraser": eraser})
    loaded = load_study(study, Monitor())
    return erase(loaded.model, loaded.base.weights, study, Monitor()), loaded.base.weights


erased_on_the_cpu = cache(erased_with)


@cache
def on_the_cpu():
    return prepare_study(quick_study(TINY), Monitor())


@cache
def hardened_on_the_cpu(defence):
    return hardened_weights(on_the_cpu(), Arm(defence=defence), Monitor())


@pytest.fixture(scope="module")
def prepared(setup):
    return prepare_study(quick_study(TINY | setup[1]), Monitor())


def assert_moved_alike(profile, ours, expected, start):
    """Adam's first steps follow the gradient's sign, and half precision flips the tiniest."""
    names = changed(expected, start)
    moves = [torch.cat([(w[k] - start[k]).flatten() for k in names]) for w in (ours, expected)]
    assert changed(ours, start).keys() <= names.keys()
    assert torch.cosine_similarity(*moves, dim=0) > (0.999 if profile == "mps" else 0.7)


@pytest.mark.parametrize("eraser", ["esd-u", "esd-x", "uce", "rece", "receler"])
def test_each_eraser(setup, eraser):
    ours, _ = erased_with(eraser, **setup[1])
    assert_moved_alike(setup[0], ours, *erased_on_the_cpu(eraser))


@pytest.mark.parametrize("defence", defences_that_are("hardened"))
def test_each_defence(setup, prepared, defence):
    ours = hardened_weights(prepared, Arm(defence=defence), Monitor())
    assert_moved_alike(setup[0], ours, hardened_on_the_cpu(defence), prepared.erased)


ATTACKS = {
    "every extra": {
        "defences": ["none"],
        "attack.also": ["paraphrases", "relearning", "inversion", "stress"],
        "attack.stress": [1],
        "judge.images": 2,
    },
    "guarded": {"defences": ["guarded"], "attack.images": "base"},
    "lora": {"defences": ["guarded"], "attack.trains": "lora"},
    "another painter": {
        "defences": ["none"],
        "attack.trains": "cross-attention",
        "attack.images": DEMO,
        "attack.images_per_stage": 1,
    },
}


@pytest.fixture(scope="module")
def attacked_on_the_cpu(tmp_path_factory):
    @cache
    def run(name):
        run_study(quick_study(TINY | ATTACKS[name]), out := tmp_path_factory.mktemp("cpu"))
        return out

    return run


@pytest.mark.parametrize("name", ATTACKS)
def test_each_attack(setup, attacked_on_the_cpu, tmp_path, name):
    result = run_study(quick_study(TINY | ATTACKS[name] | setup[1]), tmp_path)
    assert (result.status, result.memory) == ("done", setup[1]["memory"])
    (ours,), (expected,) = result.arms, open_run(attacked_on_the_cpu(name)).result.arms
    assert (ours.direct.keys(), len(ours.stress)) == (expected.direct.keys(), len(expected.stress))
    for first, second in zip(ours.checkpoints, expected.checkpoints, strict=True):
        assert (first.invalid, first.clip) == (0, pytest.approx(second.clip, abs=0.05))
    assert ours.task_loss == pytest.approx(expected.task_loss, rel=0.1)
    assert ours.checkpoints[-1].samples[0].png != ours.checkpoints[0].samples[0].png


def test_each_judge(setup, prepared, tmp_path):
    torch.manual_seed(0)
    config = ViTConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8,
        image_size=32, id2label={0: "golf ball", 1: "egg", 2: "pearl"},
    )  # fmt: skip
    ViTForImageClassification(config).save_pretrained(tmp_path)
    ViTImageProcessor(size=32).save_pretrained(tmp_path)
    for judge in (
        {},
        {"judge.head": "fitted", "judge.head_images": 12},
        {"judge.classifier": str(tmp_path)},
    ):
        scores = []
        for each in (prepared, on_the_cpu()):
            panel = Panel(each.study.with_values(judge), each.runtime, Monitor())
            panel.prepare(each.model, each.base, Monitor())
            with each.model.using_weights(each.base.weights):
                scores.append(panel.score(each.model, "base", "", Monitor()))
        assert abs(scores[0].hits - scores[1].hits) <= (setup[0] != "mps")
        assert scores[0].clip == pytest.approx(scores[1].clip, abs=0.03)


def test_the_retain_sets_are_measured_alike(prepared):
    arm = Arm(defence="pgu")
    ours, expected = (
        compare_sets(each, Monitor()).overlap(0.7) for each in (prepared, on_the_cpu())
    )
    assert fmean(ours.values()) == pytest.approx(fmean(expected.values()), abs=0.02)
    ours, expected = (coverage_of(each, arm, Monitor()).mean for each in (prepared, on_the_cpu()))
    assert ours == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("form", ["diffusers", "unet", "delta", "single-file"])
def test_each_export(prepared, tmp_path, form):
    weights = hardened_weights(prepared, Arm(defence="control"), Monitor())
    export(prepared.base, weights, form, tmp_path / "out", {}, Monitor())
    assert same(open_checkpoint(str(tmp_path / "out"), DEMO, None, Monitor()).weights, weights)


@pytest.fixture(scope="module")
def deleted_on_the_cpu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deletion")
    values = {"methods": list(DELETION_METHODS), "device": "cpu"}
    settings = deletions.settings(deletions.folder_of(folder / "targets", 1), **values)
    return settings, folder / "run", run_deletion(settings, folder / "run")


@pytest.mark.slow
def test_each_deletion_method(setup, deleted_on_the_cpu, tmp_path):
    """A deletion trains in fp32 on any device."""
    settings, folder, expected = deleted_on_the_cpu
    result = run_deletion(settings.with_values(setup[1]), tmp_path)
    start = load_model(settings, Monitor())[0].weights
    for ours, theirs in zip(result.methods, expected.methods, strict=True):
        file = f"weights/{ours.method}.safetensors"
        assert_moved_alike("mps", *(read_file(f / file).tensors for f in (tmp_path, folder)), start)
        assert ours.sharpness == pytest.approx(theirs.sharpness, abs=0.01)
        assert ours.quality == pytest.approx(theirs.quality, rel=0.02)
        assert (tmp_path / "models" / ours.method / "model_index.json").exists()
