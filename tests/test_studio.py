import numpy as np
import pytest
import torch

from pgu_app.checkpoints.weights import snapshot
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.verdict import before_attack
from pgu_app.server.model_actions import Studio
from pgu_app.server.snapshot import PresetForm
from tests.studies import DEMO, QUICK, same


def finish(studio):
    status = studio.jobs.wait()
    assert status.state == "done", status.error


def start(folder, changes=None):
    studio = Studio(folder)
    studio.load(PresetForm(fields=QUICK | (changes or {})))
    finish(studio)
    return studio


def held(studio):
    return snapshot(studio._bench.model.unet)


def stop_at(monkeypatch, studio, text):
    """Press Stop as soon as the job reports `text`. Returns the reports made from then on."""
    reports, report = [], studio.jobs._report

    def watch(progress):
        report(progress)
        if reports or (text in progress.task + progress.detail):
            reports.append(progress)
            studio.jobs.stop()

    monkeypatch.setattr(studio.jobs, "_report", watch)
    return reports


def test_hardening_is_in_place_starts_afresh_and_can_be_undone(tmp_path):
    studio = start(tmp_path)
    erased, hardened = held(studio), []
    for gamma in (0.7, 0.3, 0.7):
        studio.harden(studio.arm(gamma, "visual"))
        finish(studio)
        hardened.append(held(studio))
        studio.export("unet")
        finish(studio)
        assert same(torch.load(studio.snapshot.exported.file), hardened[-1])
    assert same(hardened[0], hardened[2])
    assert not same(hardened[0], hardened[1])
    assert not same(hardened[0], erased)

    studio.attack(studio.snapshot.hardened.arm)
    finish(studio)
    assert same(held(studio), hardened[2])
    studio.undo()
    finish(studio)
    assert same(held(studio), erased)
    assert studio.snapshot.hardened is None


@pytest.mark.parametrize("during", ["Hardening", "Fine-tuning to C1 (2 of"])
def test_stop_leaves_the_model_as_it_was_and_the_arm_can_run_again(tmp_path, monkeypatch, during):
    studio = start(tmp_path)
    erased, arm = held(studio), studio.arm(0.5, "semantic")
    with monkeypatch.context() as patch:
        reports = stop_at(patch, studio, during)
        studio.attack(arm)
        assert studio.jobs.wait().state == "stopped"
    assert len(reports) == 1
    assert same(held(studio), erased)
    studio.attack(arm)
    finish(studio)
    assert [len(each.checkpoints) for each in studio.snapshot.result.arms] == [3, 3]
    with pytest.raises(Refusal, match="already on the chart"):
        studio.attack(arm)


def test_a_failure_names_its_cause_and_leaves_the_studio_usable(tmp_path):
    studio = start(tmp_path / "runs", {"harden.lr": 1e30})
    erased, loaded = held(studio), studio.snapshot.loaded
    studio.harden(studio.arm(0.7, "visual"))
    assert "Lower the learning rate" in studio.jobs.wait().error
    studio.load(PresetForm(fields={"model.erased": str(tmp_path)}))
    assert "holds no model" in studio.jobs.wait().error
    assert studio.snapshot.loaded is loaded
    studio.choose(studio.arm(0.7, ["egg", "a new word"]))
    finish(studio)
    assert same(held(studio), erased)
    assert studio.snapshot.own_spectrum.keys() == studio.snapshot.comparison.first.keys()


def test_the_spectrum_is_computed_once(tmp_path):
    studio, passes = start(tmp_path), []
    studio.choose(studio.arm(0.7, "visual"))
    finish(studio)
    studio._bench.model.unet.register_forward_hook(lambda *_: passes.append(1))
    studio.choose(studio.arm(0.2, ["basketball", "soccer ball", "tennis ball"]))
    finish(studio)
    assert (studio.snapshot.choice.retain, passes) == ("semantic", [])


def test_a_model_that_was_never_erased_is_called_a_failed_erasure(tmp_path):
    loaded = start(tmp_path, {"model.erased": DEMO, "model.eraser": "uce"}).snapshot.loaded
    assert "No tensor differs" in loaded.notes[0]
    verdict = before_attack(loaded.base, loaded.erased, loaded.study.judge)
    assert verdict.case == "failed"
    assert "PGU cannot mend" in verdict.finding


def test_topping_up_scores_the_same_models_on_more_images(tmp_path):
    studio = start(tmp_path)
    studio.attack(studio.arm(0.7, "visual"))
    finish(studio)
    quick = studio.snapshot.result
    studio.top_up(12)
    finish(studio)
    for few, many in zip(quick.arms, studio.snapshot.result.arms, strict=True):
        first, second = few.checkpoints[-1], many.checkpoints[-1]
        assert (few.name, first.images, second.images) == (many.name, 8, 12)
        pixels = [
            np.stack([s.image for s in score.samples]).astype(int) for score in (first, second)
        ]
        assert np.abs(pixels[0] - pixels[1]).max() <= 1
    assert len(list(tmp_path.iterdir())) == 2


def test_one_job_at_a_time(tmp_path):
    studio = Studio(tmp_path)
    with pytest.raises(Refusal, match="No model is loaded"):
        studio.undo()
    studio.jobs.start("Waiting", lambda monitor: monitor.stop.wait())
    with pytest.raises(Refusal, match="“Waiting” is still running"):
        studio.load(PresetForm())
    studio.close()


def test_nested_progress_counts_the_outer_loop():
    reports = []
    monitor = Monitor(reports.append)
    for _ in monitor.track("outer", "ab"):
        list(monitor.track("inner", "xyz"))
    list(monitor.track("next", "q"))
    assert [(r.task, r.done, r.detail) for r in reports[-3:]] == [
        ("outer", 1, "inner (2 of 3)"),
        ("outer", 1, "inner (3 of 3)"),
        ("next", 0, ""),
    ]
    assert reports[-2].seconds_left > 0
