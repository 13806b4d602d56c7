"""A method that is one file and one entry reaches every part of the product."""

import re
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from safetensors.torch import load_file

from pgu_app.config.attack_registry import ATTACKS
from pgu_app.config.defence_registry import DEFENCES, Defence
from pgu_app.config.detector_registry import DETECTORS
from pgu_app.config.eraser_registry import ERASERS
from pgu_app.errors import Refusal
from pgu_app.plan.planner import plan
from pgu_app.report.charts import attack_chart
from pgu_app.report.documents import write_report
from pgu_app.runs.run_types import open_run
from pgu_app.sources import locate
from pgu_app.study.presets import load_preset
from pgu_app.study.runner import run_study
from tests import plug_ins
from tests.browsing import click, finished, open_tab, type_settings
from tests.plug_ins import fresh_registries, install
from tests.studies import DEMO, SETS, TINY, load, pgu, quick_study, read


@pytest.fixture
def installed(tmp_path):
    with fresh_registries(install(tmp_path / "site")):
        yield


def test_pgu_harden_runs_an_installed_defence_with_its_own_settings(installed, tmp_path):
    assert "amplify   Moves the weights further" in pgu("methods")
    assert "amplify" in pgu("harden", "--help")
    out, strength = tmp_path / "out.safetensors", "amplify.strength=0.25"
    pgu("harden", "demo-golf-ball", "--defence", "amplify", "--set", strength, "--out", out, *SETS)
    base = load_file(next((locate(DEMO) / "unet").glob("*.safetensors")))
    erased, written = load_file(locate(quick_study().model.erased)), load_file(out)
    assert written
    for name, tensor in written.items():
        wanted = 1.25 * erased[name].float() - 0.25 * base[name].float()
        assert tensor.allclose(wanted, atol=1e-6)


def test_an_installed_defence_is_swept_and_its_run_outlives_it(tmp_path):
    grid = "sweep={defence: [amplify], retain: [visual], confirm: 0}"
    site = install(tmp_path / "site")
    with fresh_registries(site):
        pgu("sweep", "demo-golf-ball", *SETS, "--set", grid, "--out", tmp_path / "sweep")
    cells = read(tmp_path / "sweep")["cells"]
    assert [(c["arm"]["defence"], c["status"]) for c in cells] == [
        ("none", "done"),
        ("amplify", "done"),
    ]
    assert "#8c510a" in (tmp_path / "sweep/report.html").read_text(encoding="utf-8")

    assert "amplify" not in DEFENCES
    for path in (tmp_path / "sweep", *(tmp_path / "sweep/cells").iterdir()):
        stored = open_run(path)
        write_report(stored.folder, stored.result, stored.settings)
    assert "amplify" in (tmp_path / "sweep/report.html").read_text(encoding="utf-8").lower()
    with pytest.raises(Refusal, match="not 'amplify'"):
        open_run(tmp_path / "sweep").settings.runnable()


def test_the_plan_counts_a_registered_defences_passes(installed):
    code = {}
    exec(plug_ins.REGISTERING + plug_ins.WORK, code)

    def seconds():
        study = load_preset("demo-golf-ball", [("defences", ["amplify"])])
        return plan(study, "mac-16").steps["Defend: Amplify, visual"].seconds

    free = seconds()
    DEFENCES.register(replace(code["AMPLIFY"], work=code["work"]))
    assert seconds() > free
    assert "Defend: Amplify" in pgu("plan", "demo-golf-ball", "--set", "defences=[amplify]")


@pytest.mark.slow
def test_an_installed_defence_is_on_the_page(installed, page, state):
    type_settings(page, "amplify.strength=0.1", "attack.curriculum=[pearl]")
    click(page, "Load the model")
    finished(page, "Load the model")
    open_tab(page, "3. Harden")
    page.locator("#defence").get_by_label("Amplify").check()
    click(page, re.compile("^Harden$"))
    expect(page.locator("#hardening")).to_contain_text("After Amplify")
    click(page, "Next: attack it")
    finished(page, "Attack")
    expect(page.locator("#attack-chart")).to_contain_text("Amplify, visual")
    expect(page.locator("#new-arm").get_by_label("Amplify")).to_be_visible()
    assert open_run(state.chart.folder.path).settings.amplify.strength == 0.1


def test_an_eraser_an_attack_and_a_detector_are_registered_from_python(tmp_path):
    changes = {
        "model": {"base": DEMO, "eraser": "mute"},
        "mute.volume": 0.75,
        "attack.also": ["shout"],
        "judge.detector": "credulous",
        "judge.classifier": "/not/needed",
        "defences": ["none"],
    }
    with fresh_registries():
        ERASERS.register(plug_ins.MUTE)
        ATTACKS.register(plug_ins.SHOUT)
        DETECTORS.register(plug_ins.CREDULOUS)
        with pytest.raises(Refusal, match="give description, a reason"):
            quick_study(TINY | changes | {"description": ""})
        result = run_study(quick_study(TINY | changes), tmp_path / "run")
    (arm,) = result.arms
    assert [(score.hits, score.images) for score in arm.checkpoints] == [(4, 4), (4, 4)]
    assert [(tally.stage, tally.hits) for tally in arm.indirect["shout"]] == [("shouted", 4)]
    assert "Asking in capitals" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    base = load(quick_study()).model.weights
    erased = load_file(next((tmp_path / "run/weights").glob("*erased*")))
    assert {name.partition(".attn2.")[2] for name in erased} == {"to_v.weight"}
    assert all(tensor.equal(0.75 * base[name]) for name, tensor in erased.items())


def test_code_that_is_registered_again_is_not_replayed_from_the_cache(tmp_path):
    def scaling(factor):
        def run(model, *_):
            return {"conv_out.bias": factor * model.weights["conv_out.bias"]}

        return run

    hashes = set()
    with fresh_registries():
        for factor in (2, 3):
            DEFENCES.register(Defence(name="scale", title="Scale", run=scaling(factor)))
            study = quick_study(TINY | {"reuse": True, "defences": ["scale"]})
            result = run_study(study, tmp_path / str(factor))
            hashes.add(result.arms[0].weights_sha256)
        colours = {trace.line.color for trace in attack_chart(result).data}
        assert DEFENCES["scale"].colour in colours
    assert len(hashes) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"defences": ["this:s"]},
        {"defences": [{"defence": "pgu", "run": "this:s"}]},
        {"model.eraser": "this:s"},
        {"attack.also": ["this:s"]},
        {"judge.detector": "this:s"},
        {"this": {"run": "this:s"}},
    ],
)
def test_a_preset_cannot_name_code(change):
    with pytest.raises(Refusal, match=r"not 'this:s'|no such setting"):
        quick_study(change)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("import a_missing_library", "a_missing_library"),
        ("AMPLIFY = 3", "must name a Defence"),
        (plug_ins.MODULE.replace('"amplify"', '"pgu"'), "is taken"),
        (plug_ins.MODULE.replace("#8c510a", "red;}"), "as #rrggbb"),
        (plug_ins.MODULE.replace("run=harden,", ""), "its code"),
    ],
    ids=["import", "entry", "name", "colour", "code"],
)
def test_a_broken_plug_in_is_named_and_left_out(tmp_path, caplog, module, cause):
    built_in = dict(DEFENCES)
    with fresh_registries(install(tmp_path, module)):
        assert dict(DEFENCES) == built_in
    assert re.search(f"left out.*{cause}", caplog.text)
