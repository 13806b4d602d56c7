"""The cache: what it spares, what its keys depend on, and when it gives way."""

import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest
import torch

from pgu_app import cache
from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.checkpoints.weights import digest
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.files import size_of
from pgu_app.harden import pgu, retain
from pgu_app.judge.panel import Panel
from pgu_app.models.diffusion import Diffusion
from pgu_app.sources import ROOT
from pgu_app.study.advisor.retain_sets import compare_sets
from pgu_app.study.preparing import prepare_study
from pgu_app.study.runner import run_study
from pgu_app.train.loop import Trainer
from tests.studies import SETS, quick_study, read

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def work_of(monkeypatch):
    """Runs a study, and counts what it computes on any thread."""
    done = []

    def count(owner, name, label):
        original = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *a, **k: done.append(label(*a)) or original(*a, **k)
        )

    count(Trainer, "run", lambda _, task, *__: task.split()[0])
    count(Diffusion, "encode", lambda *_: "encode")
    count(Panel, "score", lambda *_: "score")
    count(retain, "core_gradient_space", lambda *_: "subspace")
    count(pgu, "esd_examples", lambda *_: "targets")

    def run(study, out):
        done.clear()
        return run_study(study, out), Counter(done)

    return run


@pytest.mark.slow
def test_a_second_study_recomputes_only_what_is_new_and_says_so(tmp_path, work_of):
    shared = {"reuse": True, "model.erased": None, "attack.curriculum": ["egg"]}
    first, work = work_of(quick_study(shared), tmp_path / "first")
    once = dict.fromkeys(["Erasing", "Hardening", "subspace", "targets"], 1)
    assert work == once | {"Fine-tuning": 2, "encode": 2, "score": 5}
    incidental = {"redirect.lr": 1, "description": "Again", "memory": "low", "sampler.batch": 5}
    second, work = work_of(quick_study(shared | incidental), tmp_path / "second")
    assert not work
    assert (first.reused, second.reused) == ((), ("Undefended", "PGU γ 0.7, visual"))
    assert read(tmp_path / "first")["arms"] == read(tmp_path / "second")["arms"]
    assert "Replayed" in (tmp_path / "second" / "report.html").read_text(encoding="utf-8")

    third, work = work_of(quick_study(shared | {"harden.lr": 2e-4}), tmp_path / "third")
    assert work == {"Hardening": 1, "Fine-tuning": 1, "score": 2}
    assert third.reused == ("Undefended",)
    for change in ({"attack.lr": 1e-4}, {"judge.images": 7}, {"reuse": False}):
        other = quick_study(shared | change | {"defences": ["none"]})
        assert run_study(other, tmp_path / next(iter(change))).reused == ()


@pytest.mark.slow
def test_an_upgrade_of_the_program_keeps_the_cache(tmp_path):
    run_study(quick_study({"reuse": True}), tmp_path / "old")
    for part in ("pgu_app", "presets", "assets"):
        shutil.copytree(ROOT / part, tmp_path / part)
    for file in (tmp_path / "pgu_app").rglob("*.py"):
        file.write_bytes(file.read_bytes() + b"# Changed.\n")
    command = [
        sys.executable,
        "-m",
        "pgu_app",
        "run",
        "demo-golf-ball",
        *SETS,
        "--set",
        "reuse=true",
    ]
    subprocess.run(
        [*command, "--out", "new"],
        cwd=tmp_path,
        check=True,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    assert read(tmp_path / "new")["reused"] == ["Undefended", "PGU γ 0.7, visual"]


def test_a_spectrum_is_kept_for_the_next_study():
    study, passes = quick_study({"reuse": True, "model.erased": None, "model.eraser": "uce"}), []
    first, second = (prepare_study(study, Monitor()) for _ in range(2))
    expected = compare_sets(first, Monitor())
    second.model.unet.register_forward_pre_hook(lambda *_: passes.append(1))
    assert compare_sets(second, Monitor()).overlap(0.8) == expected.overlap(0.8)
    assert not passes


def test_a_key_sees_every_value_and_a_damaged_entry_is_made_again():
    weight, key = torch.zeros(3000), ("latents", 1)
    other = weight.clone()
    other[1] = 1e-30
    assert digest({"w": weight}) == digest({"w": weight.clone()}) != digest({"w": other})
    cached_tensors(key, lambda: {"w": weight})
    cache.recall(key).write_bytes(b"cut short")
    assert cached_tensors(key, lambda: {"w": other})["w"].equal(other)


def test_a_new_revision_drops_only_its_own_kind(monkeypatch):
    for kind in ("latents", "erased"):
        cached_tensors((kind, 1), lambda: {"w": torch.ones(1)})
    monkeypatch.setitem(cache.REVISIONS, "erased", 0)
    assert (bool(cache.recall(("latents", 1))), cache.recall(("erased", 1))) == (True, None)


def test_what_was_used_longest_ago_is_dropped(own_cache, monkeypatch):
    own_cache.mkdir()
    (own_cache / "mine.txt").write_text("x" * 99)
    monkeypatch.setenv("PGU_CACHE_GB", "25e-9")
    keys = [("images", name) for name in "abc"]
    for age, key in enumerate(keys):
        cache.remember(key, lambda path: path.write_bytes(bytes(10)))
        os.utime(cache.recall(key), (age, age))
        cache.recall(keys[0])
    assert [key[1] for key in keys if cache.recall(key)] == ["a", "c"]
    assert (own_cache / "mine.txt").exists()


def test_it_gives_way_to_a_runs_files_but_keeps_what_is_in_use(own_cache, tmp_path, monkeypatch):
    in_use = cached_tensors(("erased", 1), lambda: {"w": torch.ones(250_000)})
    cached_tensors(("erased", 2), lambda: {"w": torch.ones(250_000)})
    monkeypatch.setattr(cache, "HEADROOM", 0)
    monkeypatch.setattr(cache, "free_disk", lambda path: 2_500_000 - size_of(own_cache))
    cache.require_disk(tmp_path / "weights", 1_400_000)
    assert [bool(cache.recall(("erased", n))) for n in (1, 2)] == [True, False]
    with pytest.raises(Refusal, match="The disk is full"):
        cache.require_disk(tmp_path / "weights", 1_600_000)
    assert in_use["w"].all()
