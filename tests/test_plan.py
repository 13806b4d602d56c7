"""`pgu plan`, and the lists of work that it is made from, against what the methods really do."""

import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from playwright.sync_api import expect

from pgu_app import room
from pgu_app.attack.target import attacking_work
from pgu_app.config.defence_registry import defences_that_are
from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.config.study_settings import UNDEFENDED, Arm
from pgu_app.delete import forward_kl
from pgu_app.delete.deleting import delete, deleting_steps
from pgu_app.delete.lasting import sharpness, sharpness_steps
from pgu_app.delete.request import DeletionRequest
from pgu_app.erase.erasing import erase
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.harden.hardening import defence_work
from pgu_app.models.architecture import KNOWN, STABLE_DIFFUSION, Architecture
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime, generator
from pgu_app.plan import planner, prices
from pgu_app.sequence.requests import load_model
from pgu_app.study.defending import hardened_weights
from pgu_app.study.preparing import prepare_study
from pgu_app.study.presets import load_deletion, load_preset, parse_override
from pgu_app.study.runner import StudyRun, run_study
from pgu_app.train.work import Predictions, Search, Steps
from tests.browsing import click, finished, photograph
from tests.studies import TINY, load, pgu, quick_study


@contextmanager
def held_to(work, model):
    """The samples that go through the U-Net in the block are those that `work` lists."""
    trained, predicted = [], []

    def count(_, given, made):
        (trained if made.sample.requires_grad else predicted).append(len(given[0]))

    with model.unet.register_forward_hook(count):
        yield
    steps = [each for each in work if isinstance(each, Steps)]
    assert sum(trained) == pytest.approx(sum(s.count * s.batch * s.passes for s in steps))
    assert max(trained, default=0) == max((s.batch for s in steps), default=0)
    # ESD stops its trajectories at random steps. Phase 1 finishes only its first pass.
    listed = sum(each.count for each in work if isinstance(each, Predictions))
    searched = sum(min(s.samples, s.batch) for s in work if isinstance(s, Search))
    assert sum(predicted) == pytest.approx(listed + searched, rel=0.15)


@pytest.mark.parametrize("eraser", ["esd-u", "uce", "rece", "receler"])
def test_an_eraser_lists_its_work(eraser):
    study = quick_study(
        TINY | {"model.erased": None, "model.eraser": eraser, "receler.steps": 4, "esd.steps": 4}
    )
    loaded = load(study)
    with held_to(study.model.method.work_for(study), loaded.model):
        erase(loaded.model, loaded.base.weights, study, Monitor())


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model.erased": None, "model.eraser": "uce", "harden.latents": "images"},
        {"model.also_erased": ["Monet"]},
    ],
)
def test_each_defence_lists_its_work(changes):
    prepared = prepare_study(
        quick_study(TINY | {"harden.steps": 4, "meta.steps": 4} | changes), Monitor()
    )
    for arm in (Arm(defence=name) for name in defences_that_are("hardened")):
        with held_to(defence_work(prepared.defending_study, arm), prepared.model):
            hardened_weights(prepared, arm, Monitor())


def test_the_attacks_list_their_work(tmp_path):
    also = {
        "attack.also": ["paraphrases", "relearning", "inversion", "stress"],
        "attack.stress": [1],
    }
    prepared = prepare_study(quick_study(TINY | also), Monitor())
    with held_to(attacking_work(prepared.study, [2], None), prepared.model):
        StudyRun(prepared, tmp_path, lambda _: None).attack([UNDEFENDED], Monitor())


@pytest.mark.parametrize("method", DELETION_METHODS.values(), ids=lambda method: method.name)
def test_a_deletion_method_lists_its_work(method):
    values = {"training": {"steps": 2, "batch": 4, "accumulate": 2}, "lasting.steps": 3}
    settings = load_deletion("demo-delete", [*values.items(), ("device", "cpu")])
    model, _ = load_model(settings, Monitor())
    images = torch.rand(5, 3, 16, 16, generator=generator(0))
    request = DeletionRequest(model, settings, images[:1], images[1:], generator(1))
    probes = [Predictions(forward_kl.PROBES * 4, 4)] if method.name == "forward-kl" else []
    with held_to([deleting_steps(method, settings), sharpness_steps(settings), *probes], model):
        delete(method, request, Monitor())
        sharpness(request, 0)


def test_the_known_architectures_have_the_published_sizes():
    runtime = Runtime()
    millions = {
        name: runtime.footprint(each, None).unet_bytes / 4e6 for name, each in KNOWN.items()
    }
    assert [round(each, 1) for each in millions.values()] == [859.5, 35.7, 113.7]
    assert runtime.footprint(STABLE_DIFFUSION, None).forward.flop == pytest.approx(0.803e12, 0.01)


@pytest.mark.parametrize(
    ("preset", "hardware"),
    [
        ("sd14-golf-ball-quick", "t4-small"),
        ("sd14-van-gogh-quick", "t4-small"),
        ("sd14-golf-ball", "l4"),
        ("sd14-van-gogh", "l4"),
        ("sd14-delete", "l4"),
        ("celebahq-delete", "t4-small"),
        ("demo-golf-ball", "mac-16"),
    ],
)
def test_the_presets_fit_the_hardware_that_the_docs_name_and_nothing_is_fetched(
    hub, preset, hardware
):
    printed = pgu("plan", preset, "--hardware", hardware)
    assert printed.endswith("It fits.\n")
    assert ("Download" in printed) == ("demo" not in preset)
    assert not hub.asked


def test_the_change_that_a_plan_advises_makes_it_fit():
    lines = ["memory=full", "attack.batch=64"]
    study = load_preset("sd14-golf-ball-quick", map(parse_override, lines))
    plan = planner.plan(study, "t4-small")
    assert re.match(r"It does not fit: it needs [\d.]+ GB of device memory", plan.verdict)
    changes, larger = plan.advice
    advised = re.findall(r"[\w.]+=[\w-]+", changes)
    assert "memory=low" in advised
    assert "changes what is measured" in changes
    mended = study.with_values(dict(map(parse_override, advised)))
    assert planner.plan(mended, "t4-small").verdict == "It fits."
    assert planner.plan(study, larger.split()[-1].rstrip(".")).verdict == "It fits."


def test_wrong_hardware_or_a_wrong_path_is_named():
    assert "t4-small, t4-medium" in pgu("plan", "demo-golf-ball", "--hardware", "t5", code=1)
    assert "no file or folder" in pgu("plan", "demo-golf-ball", "--set", "model.erased=/no", code=1)


@pytest.mark.parametrize(("function", "of"), [("free_ram", "RAM"), ("reachable_disk", "disk")])
def test_a_study_is_refused_before_it_starts_for_want_of(tmp_path, monkeypatch, function, of):
    monkeypatch.setattr(prices, function, lambda *_: 10**6)
    with pytest.raises(Refusal, match=f"cannot fit this machine: .* more of {of}"):
        run_study(quick_study(), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_space_has_its_quota_and_not_its_hosts_disk_and_ram(tmp_path, monkeypatch):
    for name, value in {
        "SPACE_ID": "me/pgu",
        "ACCELERATOR": "t4-small",
        "PGU_DATA": tmp_path / "data",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: Mock(free=10**12))
    monkeypatch.setattr(room, "hub_folder", lambda: tmp_path / "hub")
    before = room.free_disk(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "run").write_bytes(bytes(1000))
    assert 50e9 >= before == room.free_disk(tmp_path) + 1000
    assert room.free_ram() < room.total_ram() <= 15e9


def test_the_page_plans_for_named_hardware_before_anything_is_loaded(page, state):
    page.get_by_label("Preset").first.click()
    page.get_by_role("option", name="sd14-golf-ball-quick").click()
    page.get_by_label("Hardware").click()
    page.get_by_role("option", name="t4-small").click()
    click(page, "Plan: will it fit?")
    finished(page, "Plan")
    expect(page.locator("#plan")).to_contain_text("T4, float16, in the low memory mode")
    expect(page.locator("#plan")).to_contain_text("Attack: PGU γ 0.9, visual")
    expect(page.locator("#plan")).to_contain_text("It fits.")
    assert state.snapshot.loaded is None
    photograph(page, "plan")


def test_several_threads_can_ask_for_estimates_at_once(tiny):
    """The page does, while a job does."""

    names = ["forward", "keeping", "recomputing", "decoding"]
    alone, shared = (Footprint(Architecture.read(tiny), None, torch.float32, True) for _ in "ab")
    with ThreadPoolExecutor(len(names)) as pool:
        together = list(pool.map(partial(getattr, shared), names))
    assert together == [getattr(alone, name) for name in names]
