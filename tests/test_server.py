import numpy as np
import pytest
import torch

from pgu_app.checkpoints.weights import snapshot
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.verdict import before_attack
from pgu_app.server import model_actions, setup_actions
from pgu_app.server.state import ServerState
from tests.studies import DEMO, QUICK, same
from tests.usage import fill_in, finish


def start(folder, changes=None):
    state = ServerState(folder)
    setup_actions.load(fill_in(state, QUICK | (changes or {})))
    finish(state)
    return state


def held(state):
    return snapshot(state.current.prepared.model.unet)


def stop_at(monkeypatch, state, text):
    """Press Stop as soon as the job reports `text`. Returns the reports made from then on."""
    reports, report = [], state.jobs._report

    def watch(progress):
        report(progress)
        if reports or (text in progress.task + progress.detail):
            reports.append(progress)
            state.jobs.stop()

    monkeypatch.setattr(state.jobs, "_report", watch)
    return reports


def test_hardening_is_in_place_starts_afresh_and_can_be_undone(tmp_path):
    state = start(tmp_path)
    erased, hardened = held(state), []
    for gamma in (0.7, 0.3, 0.7):
        model_actions.harden(fill_in(state, gamma=gamma, retain="visual"))
        finish(state)
        hardened.append(held(state))
        model_actions.export(state, "unet")
        finish(state)
        assert same(torch.load(state.snapshot.exported.file), hardened[-1])
    assert same(hardened[0], hardened[2])
    assert not same(hardened[0], hardened[1])
    assert not same(hardened[0], erased)

    model_actions.attack(state)
    finish(state)
    assert same(held(state), hardened[2])
    model_actions.undo(state)
    finish(state)
    assert same(held(state), erased)
    assert state.snapshot.hardened is None


@pytest.mark.parametrize("during", ["Hardening", "Fine-tuning to C1 (2 of"])
def test_stop_leaves_the_model_as_it_was_and_the_arm_can_run_again(tmp_path, monkeypatch, during):
    state = start(tmp_path)
    erased = held(fill_in(state, gamma=0.5, retain="semantic"))
    with monkeypatch.context() as patch:
        reports = stop_at(patch, state, during)
        model_actions.attack(state)
        assert state.jobs.wait().state == "stopped"
    assert len(reports) == 1
    assert same(held(state), erased)
    model_actions.attack(state)
    finish(state)
    assert [len(each.checkpoints) for each in state.chart.result.arms] == [3, 3]
    model_actions.attack(state)
    assert "already on the chart" in state.jobs.wait().error


def test_a_failure_names_its_cause_and_leaves_the_server_usable(tmp_path):
    state = start(tmp_path / "runs", {"harden.lr": 1e30})
    erased = held(state)
    model_actions.harden(fill_in(state, gamma=0.7, retain="visual"))
    assert "Lower the learning rate" in state.jobs.wait().error
    draft, loaded = state.snapshot.draft, state.snapshot.loaded
    setup_actions.load(fill_in(state, {"model.erased": str(tmp_path)}))
    assert "holds no model" in state.jobs.wait().error
    assert state.snapshot.loaded is loaded
    state.show(draft=draft)
    model_actions.measure(fill_in(state, gamma=0.7, retain=["egg", "a new word"]))
    finish(state)
    assert same(held(state), erased)
    assert (
        state.snapshot.spectra["egg", "a new word"].keys() == state.snapshot.comparison.first.keys()
    )


def test_the_spectrum_is_computed_once(tmp_path):
    state, passes = start(tmp_path), []
    model_actions.measure(fill_in(state, gamma=0.7, retain="visual"))
    finish(state)
    state.current.prepared.model.unet.register_forward_hook(lambda *_: passes.append(1))
    model_actions.measure(fill_in(state, gamma=0.2, retain="semantic"))
    finish(state)
    assert not passes


def test_a_model_that_was_never_erased_is_called_a_failed_erasure(tmp_path):
    loaded = start(tmp_path, {"model.erased": DEMO, "model.eraser": "uce"}).snapshot.loaded
    assert "No tensor differs" in loaded.notes[0]
    verdict = before_attack(loaded.base, loaded.erased, loaded.study.judge)
    assert verdict.case == "failed"
    assert "PGU cannot mend" in verdict.finding


@pytest.mark.slow
def test_topping_up_scores_the_same_models_on_more_images(tmp_path):
    state = start(tmp_path)
    model_actions.attack(fill_in(state, gamma=0.7, retain="visual"))
    finish(state)
    quick = state.chart.result
    model_actions.top_up(state, 12)
    finish(state)
    for few, many in zip(quick.arms, state.chart.result.arms, strict=True):
        first, second = few.checkpoints[-1], many.checkpoints[-1]
        assert (few.name, first.images, second.images) == (many.name, 8, 12)
        pixels = [
            np.stack([s.image for s in score.samples]).astype(int) for score in (first, second)
        ]
        assert np.abs(pixels[0] - pixels[1]).max() <= 1
    assert len(list(tmp_path.iterdir())) == 2


def test_one_job_at_a_time(tmp_path):
    state = ServerState(tmp_path)
    with pytest.raises(Refusal, match="No model is loaded"):
        model_actions.undo(state)
    state.jobs.start("Waiting", lambda monitor: monitor.stop.wait())
    with pytest.raises(Refusal, match="“Waiting” is still running"):
        setup_actions.load(state)
    state.close()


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
