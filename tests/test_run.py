import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from diffusers import UNet2DConditionModel
from safetensors.torch import load_file
from typer.testing import CliRunner

from pgu_app.cli import app
from pgu_app.errors import Stopped
from pgu_app.events import Monitor
from pgu_app.sources import locate
from pgu_app.study.presets import load_preset
from pgu_app.study.result import StudyResult
from pgu_app.study.runner import run_study
from tests.studies import SETS, pgu, quick_study, read

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "my run"
    command = [sys.executable, "-m", "pgu_app", "run", "demo-golf-ball", *SETS, "--out", out]
    printed = subprocess.run(
        command,
        capture_output=True,
        encoding="cp1252",
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        check=True,
        cwd=out.parent,
    )
    assert read(out)["verdict"].replace("γ", "?") in printed.stdout
    assert not printed.stderr
    return out


def test_the_run_folder(finished):
    result = read(finished)
    assert (result["format"], result["status"]) == (1, "done")
    assert [(arm["name"], arm["defence"]) for arm in result["arms"]] == [
        ("Undefended", "none"),
        ("PGU γ 0.7, visual", "pgu"),
    ]
    for arm in result["arms"]:
        assert {"case", "revival"} <= arm.keys()
        assert [point["stage"] for point in arm["checkpoints"]] == ["before", "C0", "C1"]
        assert {"hits", "images", "clip", "utility"} <= arm["checkpoints"][0].keys()
    assert len(list(finished.glob("samples/*/*.png"))) == 8 * (1 + 2 * 3)
    assert "not Stable Diffusion" in (finished / "report.html").read_text(encoding="utf-8")
    assert load_preset(str(finished / "settings.yaml")) == quick_study({"model.eraser": "esd-u"})


def test_hardened_weights_load_in_plain_diffusers(finished):
    (file,) = finished.glob("weights/*.safetensors")
    unet = UNet2DConditionModel.from_pretrained(locate("assets:demo/base/unet"))
    before = unet.conv_in.weight.clone()
    assert not unet.load_state_dict(load_file(file), strict=False).unexpected_keys
    assert not unet.conv_in.weight.equal(before)


def test_an_arm_does_not_depend_on_the_arms_before_it(finished, tmp_path):
    run_study(quick_study({"defences": ["pgu", "none"]}), tmp_path)
    assert read(tmp_path)["arms"] == read(finished)["arms"][::-1]


def test_any_pipeline_is_erased_hardened_and_attacked(tiny, tmp_path):
    changes = {"model": {"base": str(tiny), "eraser": "esd-x"}, "attack.images": "base"}
    result = run_study(quick_study(changes), tmp_path)
    # Random weights draw no golf balls, and that must never pass for a sound erasure.
    assert [arm.case for arm in result.arms] == ["undetectable"] * 2
    assert (tmp_path / "weights" / "erased.safetensors").exists()


def test_a_stopped_run_keeps_its_checkpoints_and_claims_nothing(tmp_path):
    monitor = Monitor()
    with pytest.raises(Stopped):
        run_study(quick_study(), tmp_path, monitor, lambda r: r.arms and monitor.stop.set())
    result = read(tmp_path)
    (arm,) = result["arms"]
    assert (result["status"], arm["case"], len(arm["checkpoints"])) == ("stopped", None, 1)
    assert "was stopped" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_users_text_stays_text_in_the_report_and_in_paths(tmp_path):
    text = "../../<img src=x onerror=alert(1)></script>"
    arm = {"defence": "redirect", "retain": [text], "substitute": text}
    changes = {"defences": [arm], "attack.curriculum": ["egg"], "judge.templates": ['=1+{}, "a"']}
    run_study(quick_study(changes), tmp_path / "run")
    with (tmp_path / "run" / "images.csv").open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["prompt"] == """'=1+golf ball, "a\""""
    assert "\\<img src=x" in (tmp_path / "run" / "model-card.md").read_text(encoding="utf-8")
    report = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "<img src=x" not in report
    assert "&lt;img src=x" in report
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert len(list(tmp_path.glob("run/weights/*.safetensors"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo-golf"], "There is no preset 'demo-golf'"),
        (["demo-golf-ball", "--set", "defences=[{defence: pgu, gamma: 1.5}]"], "γ is 1.5"),
        (["demo-golf-ball", "--set", "model.erased=/no/such/folder"], "no file or folder /no/such"),
        (["demo-golf-ball", "--set", "judge.label=unicorn"], "has no class 'unicorn'"),
        (["demo-golf-ball", "--set", "sampler.size=60"], "multiple of 8"),
    ],
)
def test_a_refusal_is_one_message_and_leaves_nothing(tmp_path, arguments, message):
    outcome = CliRunner().invoke(app, ["run", *arguments, "--out", str(tmp_path / "out")])
    assert outcome.exit_code == 1
    assert message in outcome.stderr
    assert len(outcome.stderr.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_a_folder_in_use_is_left_alone(finished):
    before = (finished / "result.json").read_bytes()
    outcome = CliRunner().invoke(app, ["run", "demo-van-gogh", "--out", str(finished)])
    assert (outcome.exit_code, "already in use" in outcome.stderr) == (1, True)
    assert (finished / "result.json").read_bytes() == before


def test_the_report_and_the_tables_agree_with_the_result(finished):
    result, report = read(finished), (finished / "report.html").read_text(encoding="utf-8")
    scores, images = (
        list(csv.DictReader((finished / name).read_text(encoding="utf-8-sig").splitlines()))
        for name in ("scores.csv", "images.csv")
    )
    hits = [point["hits"] for arm in result["arms"] for point in arm["checkpoints"]]
    assert [int(row["hits"]) for row in scores] == hits
    assert [row["outcome"] for row in images].count("hit") == sum(hits)
    assert images[1]["prompt"] == result["base"]["samples"][1]["prompt"]
    for part in (result["hashes"]["erased model"], "What was not tested", "Fine-tuning of a LoRA"):
        assert part in report
    assert not re.search(r"""<(script|link|img)[^>]+(src|href)=["']http""", report)


def test_an_export_carries_its_runs_model_card(finished, tmp_path):
    (file,) = finished.glob("weights/*.safetensors")
    pgu(
        "export",
        file,
        "--format",
        "diffusers",
        "--out",
        tmp_path / "model",
        "--card",
        tmp_path / "card",
    )
    card = (tmp_path / "model" / "README.md").read_text(encoding="utf-8")
    assert card == (tmp_path / "card").read_text(encoding="utf-8")
    assert "- Hardening: PGU γ 0.7, visual" in card
    release = read(finished)["release"]
    assert release["headline"] in card
    assert release["weights_sha256"] in card
    assert release["weights_sha256"] in pgu("inspect", tmp_path / "model")


def test_the_gate_stops_a_model_that_still_draws_the_concept(tmp_path):
    never_erased = [
        "--set",
        "model={base: 'assets:demo/base', erased: 'assets:demo/base', eraser: uce}",
    ]
    command = ["attack", "demo-golf-ball", *SETS, *never_erased, "--out", str(tmp_path)]
    assert "Do not release" in pgu(*command)
    assert "Not fit for release" in pgu(*command, "--fail-on-revival", code=3)


def test_a_stored_run_of_format_1_opens_whole():
    stored = read(STORED / "run-1")
    assert StudyResult.model_validate(stored).model_dump(mode="json", exclude_unset=True) == stored
    study = load_preset(str(STORED / "run-1" / "settings.yaml"))
    assert [arm.name for arm in study.defences] == [arm["name"] for arm in stored["arms"]]
