"""The low-memory mode and parallel_jobs: each saves something, and changes no result."""

import copy

import pytest
import torch
from torch import nn

from pgu_app.config.study_settings import Arm
from pgu_app.events import Monitor
from pgu_app.models.architecture import STABLE_DIFFUSION
from pgu_app.models.runtime import Runtime
from pgu_app.plan.machine import Machine
from pgu_app.study.defending import hardened_weights
from pgu_app.study.preparing import prepare_study
from pgu_app.study.runner import run_study
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from tests.studies import quick_study, read, same


@pytest.mark.parametrize("defence", ["pgu", "redirect", "hybrid"])
def test_the_low_memory_mode_trains_the_same_weights(defence):
    full, low = (
        prepare_study(quick_study({"memory": mode}), Monitor()) for mode in ("full", "low")
    )
    assert low.model.unet.is_gradient_checkpointing
    assert same(
        *(hardened_weights(prepared, Arm(defence=defence), Monitor()) for prepared in (full, low))
    )


@pytest.mark.parametrize("compute", [torch.float32, torch.float16])
def test_stepping_inside_the_backward_pass_is_adam_with_one_gradient_alive(compute):
    torch.manual_seed(0)
    network, x, alive = nn.Sequential(*(nn.Linear(4, 4) for _ in range(3))), torch.randn(8, 4), []
    plain = copy.deepcopy(network)
    optimizer = adam(network.parameters(), 0.01, offload=True, decay=0.1)
    optimizer.register_step_pre_hook(
        lambda *_: alive.append(sum(p.grad is not None for p in network.parameters()))
    )
    runtime = Runtime(compute=compute, low=True)
    Trainer(optimizer, runtime).run("", range(5), lambda _: network(x).square().mean(), Monitor())
    reference = torch.optim.AdamW(plain.parameters(), 0.01, weight_decay=0.1)
    for _ in range(5):
        plain(x).square().mean().backward()
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(network.state_dict(), plain.state_dict())
    assert set(alive) == {1}


@pytest.mark.parametrize(
    ("name", "low", "roomy"),
    [("t4-small", True, False), ("l4", False, False), ("a100", False, True)],
)
def test_the_mode_follows_the_card(name, low, roomy):
    runtime = Machine.named(name).runtime
    runtime = runtime.fitted(runtime.footprint(STABLE_DIFFUSION, None), batch=10)
    assert (runtime.low, runtime.roomy, runtime.parallel_jobs) == (low, roomy, 0)


@pytest.mark.slow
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
