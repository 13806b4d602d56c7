"""`pgu check`, estimates, the quick presets and topping up."""

import json
import re

import pytest
import yaml

from pgu_app.checkpoints.weights import select
from pgu_app.config.study_settings import UNDEFENDED
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.models.runtime import Runtime
from pgu_app.sources import ROOT
from pgu_app.study.preparing import prepare_study
from pgu_app.study.presets import load_preset, preset_names
from pgu_app.study.runner import run_study
from tests import producers as make
from tests.studies import SETS, pgu, quick_study


def marks(printed):
    return [line.split()[0] for line in printed.splitlines()]


def test_the_check_passes_on_the_demo_model():
    assert marks(pgu("check", "demo-golf-ball")) == ["ok"] * 5


def test_each_check_can_fail(tiny, tmp_path, monkeypatch):
    def check(*lines):
        return marks(
            pgu("check", "demo-golf-ball", *(w for x in lines for w in ("--set", x)), code=1)
        )

    assert check(f"model={{base: {tiny}}}", "harden.lr=1.0e-30") == [
        "FAILED",
        "FAILED",
        "ok",
        "FAILED",
        "ok",
    ]
    huge = make.safe({k: w * 1e30 for k, w in make.state("unet").items()}, tmp_path / "huge")
    assert check(f"model.erased={huge}", "model.eraser=esd-x") == ["ok", "ok", *["FAILED"] * 3]
    monkeypatch.setattr(Runtime, "free_bytes", lambda self: 20e6)
    assert check()[4] == "FAILED"


def test_a_study_that_cannot_fit_is_refused_before_it_starts(tmp_path, monkeypatch):
    size = sum(w.nbytes for w in select(make.base(), "unet").values() if w.ndim > 1)
    prepared = prepare_study(quick_study(), Monitor())
    assert prepared.costs.attacking(prepared.study, UNDEFENDED, [6]).device.least == 3 * size
    monkeypatch.setattr(Runtime, "free_bytes", lambda self: 3 * size - 1)
    tasks = []
    with pytest.raises(Refusal, match="The study cannot fit this machine"):
        run_study(quick_study(), tmp_path / "run", Monitor(lambda now: tasks.append(now.task)))
    assert not any("Scoring" in task for task in tasks)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", preset_names())
def test_each_preset_states_its_download_and_gpu_memory(name):
    assert re.search(r"(?i)download.*GPU", load_preset(name).description)


@pytest.mark.parametrize("name", ["sd14-golf-ball", "sd14-van-gogh"])
def test_sd14_presets_mark_each_value_and_have_a_quick_variant(name):
    text = (ROOT / "presets" / f"{name}.yaml").read_text(encoding="utf-8")
    lines = text[text.index("seed:") :].splitlines()
    settings = [line for line in lines if re.match(r" {0,2}(\w+: |- )", line)]
    assert all(
        re.search(r"# (paper|attack's authors|ESD's authors|ours)", line) for line in settings
    )
    full, quick = load_preset(name), load_preset(f"{name}-quick")
    assert yaml.safe_load(text)["model"] == {"base": "CompVis/stable-diffusion-v1-4"}
    assert quick.judge.images == 20
    assert quick.topped_up(100).with_values({"description": full.description}) == full


@pytest.mark.slow
def test_topping_up_equals_the_larger_run_and_trains_no_defence_again(tmp_path, monkeypatch):
    def run(images, out):
        counts = [f"judge.images={images}", f"judge.utility_images={images}", "model.erased=null"]
        return pgu(
            "run", "demo-golf-ball", *SETS, *(w for c in counts for w in ("--set", c)), "--out", out
        )

    assert re.match(r"The study should take about \d+ s and [\d.]+ GB", run(4, tmp_path / "quick"))
    run(10, tmp_path / "large")
    monkeypatch.setattr("pgu_app.study.defending.harden", None)
    monkeypatch.delattr("pgu_app.study.preparing.erase")
    pgu("top-up", tmp_path / "quick", "--images", 10, "--out", tmp_path / "topped")
    topped, large = (
        json.loads((tmp_path / n / "result.json").read_bytes()) for n in ("topped", "large")
    )
    assert topped["arms"] == large["arms"]
    assert "Ask for more" in pgu(
        "top-up", tmp_path / "large", "--images", 10, "--out", tmp_path / "x", code=1
    )

    said = pgu("inspect", next(tmp_path.glob("quick/weights/2-*")))
    assert re.search(
        r"weights match.*Defence: +PGU γ 0.7, visual.*esd-u, from the file", said, re.S
    )
