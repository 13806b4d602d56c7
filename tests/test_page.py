import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from pgu_app.checkpoints.opening import open_checkpoint
from pgu_app.events import Monitor
from pgu_app.study.presets import DEFAULT, load_preset
from tests import producers
from tests.browsing import (
    PATIENCE,
    click,
    finished,
    open_tab,
    photograph,
    plotted,
    settle,
    type_settings,
    upload,
)
from tests.studies import DEMO, QUICK_LINES, same
from tests.test_training_images import own_images


def test_the_four_tabs_lead_into_one_another(page, state):
    type_settings(page)
    click(page, "Load the model")
    finished(page, "Load the model")
    assert state.snapshot.draft.lines.splitlines() == QUICK_LINES
    expect(page.locator("#strip")).to_contain_text(re.compile("Demo model.*golf ball.*CPU", re.S))
    expect(page.locator("#erasure")).to_contain_text("The erasure took")
    expect(page.locator("#erasure img")).to_have_count(16)
    photograph(page, "model")

    click(page, "Next: choose what to retain")
    expect(page.locator("#visual-gallery img")).to_have_count(15)
    click(page, "Use the semantic set")
    expect(page.get_by_label("pearl", exact=True)).not_to_be_checked()
    page.get_by_label("pearl", exact=True).check()
    page.get_by_label("soccer ball", exact=True).uncheck()
    page.get_by_label("Your own concepts").fill("<b>fish</b>")
    photograph(page, "retain")
    click(page, "Next: measure these concepts")
    finished(page, "Measure the retain sets")
    expect(page.locator("#retained")).to_contain_text("pearl, tennis ball, basketball, <b>fish</b>")

    expect(page.locator("#subspace-chart")).to_contain_text("Your set")
    page.get_by_label("range slider for γ", exact=True).fill("0.9")
    expect(page.locator("#subspace-chart")).to_contain_text("at γ 0.9")
    visual = state.snapshot.comparison.first.values()
    assert plotted(page, "subspace-chart", "lines")[0] == [layer.share(0.9) for layer in visual]
    page.locator("#defence").get_by_label("Redirect").check()
    expect(page.get_by_label("Redirect draws instead")).to_have_attribute(
        "placeholder", "Empty: house"
    )
    page.get_by_label("Redirect draws instead").fill("tree")
    click(page, re.compile("^Harden$"))
    expect(page.locator("#hardening")).to_contain_text("After Redirect to tree γ 0.9")
    expect(page.locator("#strip")).to_contain_text("hardened")
    click(page, re.compile("^Export$"))
    expect(page.locator("#exported")).to_contain_text("diffusers.zip")
    with page.expect_download() as download:
        click(page, "Download the model")
    exported = open_checkpoint(str(download.value.path()), DEMO, None, Monitor())
    assert same(exported.weights, state.current.prepared.model.weights)
    assert json.loads(exported.provenance["settings"])["arm"]["gamma"] == 0.9
    photograph(page, "harden")

    click(page, "Next: attack it")
    finished(page, "Attack")
    page.locator("#new-arm").get_by_label("PGU as published").check()
    page.locator("#arm-retain").get_by_label("Visual").check()
    page.get_by_label("γ of the arm").fill("0.7")
    click(page, "Attack this arm")
    expect(page.locator("#checkpoint-samples")).to_contain_text("PGU γ 0.7, visual · C1")
    finished(page, "Attack")
    expect(page.locator("#attack-chart .scatterlayer .trace:has(.js-line) .point")).to_have_count(9)
    result = state.chart.result
    curves = [[score.accuracy for score in arm.checkpoints] for arm in result.arms]
    assert plotted(page, "attack-chart", "lines+markers") == curves
    expect(page.locator("#attack-chart")).to_contain_text("<b>fish</b>")
    expect(page.locator("#verdict")).to_contain_text(result.verdict)
    page.locator("#stages").get_by_label("before").check()
    expect(page.locator("#checkpoint-samples")).to_contain_text("Undefended · before")
    photograph(page, "attack")
    with page.expect_download() as download:
        page.locator("#downloads").get_by_role("link", name="Report").click()
    assert (
        download.value.path().read_bytes() == (state.chart.folder.path / "report.html").read_bytes()
    )

    open_tab(page, "3. Harden")
    click(page, "Undo")
    expect(page.locator("#strip")).not_to_contain_text("hardened")

    page.goto((state.chart.folder.path / "report.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_contain_text("30% threshold")
    photograph(page, "report")


@pytest.mark.slow
def test_a_model_is_erased_on_the_page_and_meets_the_other_attacks(page, state):
    type_settings(page, "retain={visual: [egg], semantic: [apple]}", "attack.stress=[1]")
    click(page, "Erase it here")
    page.locator("#erasers").get_by_label("UCE").check()
    click(page, "Erase the base model")
    expect(page.locator("#strip")).to_contain_text(re.compile(r"\(uce\).*model: done", re.S))
    open_tab(page, "4. Attack")
    for label in (
        "A LoRA",
        "Stress test",
        "Paraphrased prompts",
        "Relearning",
        "Textual inversion",
    ):
        page.get_by_label(label).check()
    click(page, "Attack this arm")
    finished(page, "Attack")
    pattern = "Stress test.*0.003 reversed.*paraphrases.*relearning.*inversion"
    expect(page.locator("#arms")).to_contain_text(re.compile(pattern, re.S))
    assert "a LoRA" in state.chart.result.attack
    photograph(page, "other-attacks")


@pytest.mark.slow
def test_one_click_runs_a_job_that_outlives_its_page_and_stops(page, state):
    # Nothing is typed or opened first, as on a first visit.
    click(page, "Run the whole demo")
    expect(page.locator("#attack-chart")).to_contain_text("Undefended")
    assert state.snapshot.loaded.study == load_preset(DEFAULT, [("model.eraser", "esd-u")])
    address, second = page.url, page.context.new_page()
    page.close()
    second.goto(address)
    expect(second.locator("#strip")).to_contain_text("Attacking: ")
    expect(second.locator("#attack-chart .js-plotly-plot")).to_be_visible()
    expect(second.locator("#checkpoint-samples img").nth(7)).to_be_visible()
    expect(second.get_by_role("button", name="Attack this arm")).to_be_disabled()
    click(second, "Stop")
    expect(second.locator("#strip")).to_contain_text("The whole study: stopped")
    expect(second.get_by_role("button", name="Attack this arm")).to_be_enabled()
    assert state.chart.result.status == "stopped"


def test_bad_settings_and_failures_name_their_cause(page, state, tmp_path):
    type_settings(page)
    click(page, "Your own model")
    page.get_by_label("Erased model").fill("/no/<i>such</i>/folder")
    click(page, "Load the model")
    expect(
        page.get_by_text("Erased model: There is no file or folder /no/<i>such</i>/")
    ).to_be_visible()
    page.get_by_label("Erased model").fill(str(tmp_path))
    click(page, "Load the model")
    expect(page.locator("#strip")).to_contain_text("holds no model")
    page.get_by_label("Erased model").fill("assets:demo/base")
    page.get_by_label("Erased with").click()
    page.get_by_role("option", name="esd-u").click()
    click(page, "Load the model")
    expect(page.locator("#erasure")).to_contain_text("PGU cannot mend")

    click(page, "Next: choose what to retain")
    expect(page.get_by_label("pearl", exact=True)).to_be_visible()
    settle(page)
    for concept in ("ping pong ball", "pearl", "marble", "egg", "moon"):
        page.get_by_label(concept, exact=True).uncheck()
    click(page, "Next: measure these concepts")
    expect(page.get_by_text("Your own concepts: the set is empty")).to_be_visible()
    page.get_by_label("Your own concepts").fill("egg, Golf balls")
    click(page, "Next: measure these concepts")
    expect(page.locator(".pgu-invalid").first).to_contain_text("'Golf balls' names the erased")

    open_tab(page, "1. Model")
    page.get_by_label("Preset").click()
    page.get_by_role("option", name="demo-van-gogh").click()
    expect(page.get_by_label("Erased model")).to_have_value(re.compile("van-gogh"))
    expect(page.get_by_label("One KEY=VALUE a line")).to_have_value("")
    page.get_by_label("One KEY=VALUE a line").fill("\n".join(QUICK_LINES))
    # The concept's fields follow the preset while they are folded away.
    click(page, "Load the model")
    expect(page.locator("#strip")).to_contain_text("Van Gogh")
    assert state.snapshot.loaded.study.retain == load_preset("demo-van-gogh").retain


@pytest.mark.slow
def test_a_practitioners_own_file_concept_and_images(page, state, tmp_path):
    path, changes = producers.uce(tmp_path)
    type_settings(page, "retain={visual: [egg], semantic: [apple]}")
    click(page, "Your own model")
    page.get_by_label("It has lost no others").check()
    upload(page, "Upload a file", path)
    expect(page.get_by_label("Erased model")).to_have_value(re.compile(r"uce\.safetensors"))
    expect(page.get_by_label("It has lost no others")).not_to_be_checked()
    expect(page.locator("#inspection")).to_contain_text("Which erased it?")
    expect(page.locator("#inspection")).not_to_contain_text("uploads")
    assert (
        page.locator("#inspection").bounding_box()["y"]
        < page.locator("#erasure").bounding_box()["y"]
    )
    click(page, "Your own concept")
    page.get_by_label("Erased concept").fill("moon")
    page.get_by_label("Sensitive").check()
    click(page, "Propose prompts and sets")
    finished(page, "Propose prompts and sets")
    expect(page.get_by_label("Concepts scored for utility")).not_to_have_value(re.compile("moon"))
    page.get_by_label("Concepts scored for utility").fill("egg\nhouse")

    click(page, "Load the model")
    expect(page.locator("#strip")).to_contain_text("Which erased it?")
    expect(page.locator("#inspection")).to_contain_text(f"{len(changes)} differ from the base")
    expect(page.locator("#difference-chart")).to_contain_text("Cross-attention")
    photograph(page, "asked")
    page.get_by_label("Erased with").click()
    page.get_by_role("option", name="uce", exact=True).click()
    click(page, "Load the model")
    finished(page, "Load the model")
    expect(page.locator("#inspection")).to_contain_text(
        "the retain loss on cross-attention K and V"
    )
    study = state.snapshot.loaded.study
    assert (study.concept.name, study.concept.sensitive) == ("moon", True)
    assert study.judge.utility == ("egg", "house")
    click(page, "Check this machine")
    expect(page.locator("#checks .pgu-good")).to_have_count(5)
    photograph(page, "own")

    open_tab(page, "4. Attack")
    expect(page.locator("#attack-estimate")).to_contain_text("should take about")
    (folder := own_images(tmp_path / "mine")).joinpath("2 apple/c.txt").write_text("<i>moon</i>")
    upload(page, "Upload a zip", shutil.make_archive(folder, "zip", folder))
    expect(page.locator("#training")).to_contain_text("relearning: 2 apple/c.png")
    assert state.chart is None
    click(page, "Attack this arm")
    expect(page.locator("#checkpoint-samples")).to_contain_text("Undefended · C2")
    expect(page.get_by_role("button", name="Top up to 100 images")).to_be_enabled()
    photograph(page, "images")
    page.reload()
    expect(page.locator("#attack-chart .js-plotly-plot")).to_be_visible()
    open_tab(page, "1. Model")
    page.wait_for_function(
        "() => { const plot = document.querySelector('#difference-chart .js-plotly-plot');"
        "return plot?.clientWidth && Math.abs(plot.clientWidth - plot._fullLayout?.width) < 3 }",
        timeout=PATIENCE,
    )
    click(page, "Your own concept")
    expect(page.get_by_label("Erased concept")).to_have_value("moon")
