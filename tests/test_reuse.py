"""The cache, the low-memory mode and lanes: each saves something, and changes no result."""

import copy

import pytest
import torch
from torch import nn

from pgu_app import cache
from pgu_app.events import Monitor
from pgu_app.models.kept import kept
from pgu_app.models.runtime import Runtime
from pgu_app.models.weights import digest
from pgu_app.settings import Arm
from pgu_app.study.runner import run_study
from pgu_app.study.workbench import Workbench
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from tests.studies import quick_study, read, same


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PGU_CACHE", str(tmp_path / "cache"))


def tasks_of(study, out):
    seen = set()
    result = run_study(study, out, Monitor(lambda now: seen.add(f"{now.task} {now.detail}")))
    return result, " ".join(seen)


def test_a_second_study_recomputes_only_what_is_new_and_says_so(tmp_path):
    shared = {"reuse": True, "model.erased": None, "attack.curriculum": ["egg"]}
    first, tasks = tasks_of(quick_study(shared), tmp_path / "first")
    work = (
        "Erasing",
        "Asking the base",
        "Finding the retain",
        "Hardening",
        "Scoring",
        "Encoding",
        "Fine-tuning",
    )
    assert all(name in tasks for name in work)
    second, tasks = tasks_of(quick_study(shared | {"redirect.lr": 1}), tmp_path / "second")
    assert not any(name in tasks for name in work)
    assert (first.reused, second.reused) == ((), ("Undefended", "PGU γ 0.7, visual"))
    assert read(tmp_path / "first")["arms"] == read(tmp_path / "second")["arms"]
    assert "Replayed" in (tmp_path / "second" / "report.html").read_text(encoding="utf-8")

    third, tasks = tasks_of(quick_study(shared | {"harden.lr": 2e-4}), tmp_path / "third")
    assert [name for name in work if name in tasks] == ["Hardening", "Scoring", "Fine-tuning"]
    assert third.reused == ("Undefended",)
    for change in ({"attack.lr": 1e-4}, {"judge.images": 7}, {"reuse": False}):
        other = quick_study(shared | change | {"defences": ["none"]})
        assert run_study(other, tmp_path / next(iter(change))).reused == ()


def test_a_spectrum_is_kept_for_the_next_study():
    study, passes = quick_study({"reuse": True, "model.erased": None, "model.eraser": "uce"}), []
    first, second = (Workbench(study, Monitor()) for _ in range(2))
    expected = first.compare(Monitor())
    second.model.unet.register_forward_pre_hook(lambda *_: passes.append(1))
    assert second.compare(Monitor()).overlap(0.8) == expected.overlap(0.8)
    assert not passes


def test_a_key_sees_every_value_and_a_damaged_entry_is_made_again():
    weight = torch.zeros(3000)
    other = weight.clone()
    other[1] = 1e-30
    assert digest({"w": weight}) == digest({"w": weight.clone()}) != digest({"w": other})
    kept("key", lambda: {"w": weight})
    cache.recall("key").write_bytes(b"cut short")
    assert kept("key", lambda: {"w": other})["w"].equal(other)


@pytest.mark.parametrize("defence", ["pgu", "redirect", "hybrid"])
def test_the_low_memory_mode_trains_the_same_weights(defence):
    full, low = (Workbench(quick_study({"memory": mode}), Monitor()) for mode in ("full", "low"))
    assert low.model.unet.is_gradient_checkpointing
    assert same(*(bench.harden(Arm(defence=defence), Monitor()) for bench in (full, low)))


@pytest.mark.parametrize("compute", [torch.float32, torch.float16])
def test_stepping_inside_the_backward_pass_is_adam_with_one_gradient_alive(compute):
    torch.manual_seed(0)
    network, x, alive = nn.Sequential(*(nn.Linear(4, 4) for _ in range(3))), torch.randn(8, 4), []
    plain = copy.deepcopy(network)
    optimizer = adam(network.parameters(), 0.01, offload=True, decay=0.1)
    optimizer.register_step_pre_hook(
        lambda *_: alive.append(sum(p.grad is not None for p in network.parameters()))
    )
    runtime = Runtime(torch.device("cpu"), compute, low=True)
    Trainer(optimizer, runtime).run("", range(5), lambda _: network(x).square().mean(), Monitor())
    reference = torch.optim.AdamW(plain.parameters(), 0.01, weight_decay=0.1)
    for _ in range(5):
        plain(x).square().mean().backward()
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(network.state_dict(), plain.state_dict())
    assert set(alive) == {1}


@pytest.mark.parametrize(
    ("card", "low", "roomy"), [(15e9, True, False), (24e9, False, False), (80e9, False, True)]
)
def test_the_mode_follows_the_card(monkeypatch, card, low, roomy):
    monkeypatch.setattr(Runtime, "capacity", lambda self: card)
    runtime = Runtime(torch.device("cuda")).fitted(4_265_000_000)
    assert (runtime.low, runtime.roomy, runtime.lanes) == (low, roomy, 0)


def test_arms_side_by_side_give_what_they_give_in_turn(tmp_path):
    study, before = quick_study({"attack.trains": "lora"}), torch.get_num_threads()
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            run_study(study, tmp_path / str(threads))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert read(tmp_path / "1") == read(tmp_path / "2")
