import pytest
import torch

from pgu_app.attack import inversion, relearning
from pgu_app.attack.curriculum import fine_tuning
from pgu_app.checkpoints.weights import changed, select, snapshot
from pgu_app.config.study_settings import UNDEFENDED
from pgu_app.events import Monitor
from pgu_app.models.diffusion import WORD
from pgu_app.runs.run_types import open_run
from pgu_app.study.attacking import attack_target, prepare_attack
from pgu_app.study.preparing import prepare_study
from pgu_app.study.presets import load_preset
from pgu_app.study.result import StressTrial
from pgu_app.study.runner import run_study
from tests.studies import load, quick_study, same
from tests.test_verdict import BASE, ERASED, curve


@pytest.mark.parametrize("trains", ["cross-attention", "lora"])
def test_a_narrow_attack_trains_its_own_weights_and_leaves_nothing(trains):
    prepared = prepare_study(quick_study({"attack.trains": trains}), Monitor())
    prepare_attack(prepared, Monitor())
    model, data = prepared.model, prepared.training.data[0]
    before = data.loss(model, 6)
    with (
        model.using_weights(prepared.erased),
        fine_tuning(model, prepared.study.attack, 0) as tuner,
    ):
        start = snapshot(model.unet)
        tuner.train(data, "", Monitor())
        moved = changed(snapshot(model.unet), start)
        assert data.loss(model, 6) < before
    assert moved.keys() == {k for k in start if (".lora_" if trains == "lora" else ".attn2.") in k}
    assert same(snapshot(model.unet), select(prepared.erased, "unet"))


def test_a_learned_word_with_a_names_embeddings_is_that_name():
    model, prompt = load(quick_study()).model, f"a photo of a {WORD}, Monet style"
    expected, plain = (
        model.text(["a photo of a golf ball golf ball, Monet style"]),
        model.text([prompt]),
    )
    torch.testing.assert_close(model.text_with([prompt], model.spelling("golf ball")), expected)
    with model.meaning(model.spelling("golf ball")):
        torch.testing.assert_close(model.text([prompt]), expected)
    assert model.text([prompt]).equal(plain)


@pytest.mark.slow
def test_direct_attacks_bring_the_golf_ball_back_from_the_undefended_model():
    changes = [("seed", 2718), ("judge.images", 12), ("judge.utility_images", 4)]
    prepared = prepare_study(load_preset("demo-golf-ball", changes), Monitor())
    target = attack_target(prepared, UNDEFENDED, prepared.erased, Monitor())
    assert prepared.erased_score.hits <= 1
    for attack in (relearning.attack, inversion.attack):
        assert max(tally.accuracy for tally in attack(target)) >= 0.5
        assert same(snapshot(prepared.model.unet), select(prepared.erased, "unet"))


def test_a_stress_trial_counts_only_checkpoints_where_the_model_is_usable():
    def trial(*points):
        study = quick_study()
        return StressTrial.judged(study, study.attack, curve(BASE)[0], curve(ERASED, *points))

    late = trial((90, 0.33, 0.2), (40, 0.33, 0.8))
    assert (late.usable, late.revival, late.peak) == (True, "C1", 0.4)
    assert not trial((90, 0.33, 0.2)).usable


@pytest.mark.slow
def test_the_stress_test_is_the_attack_at_each_rate_and_order(tmp_path):
    changes = {"defences": ["none"], "attack.epochs": 6}
    also = {"attack.also": ["stress"], "attack.stress": [2, 1e30]}
    (arm,) = run_study(quick_study(changes | also), tmp_path / "all").arms
    assert [(trial.lr, trial.reverse, trial.usable) for trial in arm.stress] == [
        (3e-4, False, True),
        *((rate, turned, rate < 1) for rate in (6e-4, 3e-4 * 1e30) for turned in (False, True)),
    ]
    alone = quick_study(
        changes
        | {
            "attack.lr": 6e-4,
            "attack.reverse": True,
            "attack.also": ["stress"],
            "attack.stress": [1],
        }
    )
    assert run_study(alone, tmp_path / "one").arms[0].stress == arm.stress[2:0:-1]
    assert arm.worst.peak == max(trial.peak for trial in arm.stress[:3]) > 0
    assert open_run(tmp_path / "all").result.arms[0].stress == arm.stress


def test_the_guarded_arm_keeps_its_weights_and_costs_the_fine_tuner(tmp_path):
    result = run_study(
        quick_study({"defences": ["none", {"defence": "guarded", "gamma": 0.95}]}), tmp_path
    )
    free, guarded = result.arms
    assert guarded.checkpoints[0] == free.checkpoints[0]
    assert result.task_cost(guarded) > 0.02
    assert not (tmp_path / "weights").exists()
