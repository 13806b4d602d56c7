"""The advisor, and the tabs behind the four steps, in Chromium."""

import re
import shutil
import zipfile

import pytest
from PIL import Image
from playwright.sync_api import expect

from pgu_app.runs.folder import RunFolder
from pgu_app.study.presets import load_preset
from tests.browsing import click, click_point, finished, open_tab, photograph, type_settings, upload
from tests.studies import read
from tests.test_run import STORED


def fetched(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).filter(visible=True).first.click()
    return download.value.path()


@pytest.mark.slow
def test_a_run_is_presented_kept_repeated_and_deleted(page, state, tmp_path):
    type_settings(page, "retain={visual: [egg], semantic: [apple]}", "model.eraser=esd-u")
    click(page, "Run the whole demo")
    finished(page, "The whole study")
    result, folder = state.chart.result, state.chart.folder.path
    click_point(page, page.locator("#attack-chart .trace:has(.js-line) .point").nth(2))
    expect(page.get_by_role("dialog")).to_contain_text(" · C1")
    page.keyboard.press("Escape")

    open_tab(page, "Present")
    show = page.locator(".pgu-show")
    expect(show).to_contain_text("Replay of a stored run")
    expect(show.locator("h2:visible")).to_contain_text("The original model")
    click(page, "Play")
    expect(show.locator("h2:visible")).to_contain_text("other things: apple")
    page.get_by_label("Checkpoint", exact=True).fill("2")
    sources = show.locator("img:visible").evaluate_all("images => images.map(each => each.src)")
    assert sources == [s.thumbnail for arm in result.arms for s in arm.checkpoints[1].samples[:4]]
    expect(show.locator("circle:visible")).to_have_count(6)
    assert Image.open(fetched(page, "Animation for slides")).n_frames == 4
    page.get_by_placeholder("Type any prompt").fill(result.base.samples[0].prompt)
    click(page, "Ask each model")
    expect(page.locator("#answers img")).to_have_count(5)
    assert len({sample.png for sample in state.snapshot.answers[1]}) == 5
    finished(page, "Ask the models")
    click(page, "Full screen")
    expect(page.locator("body")).to_have_class(re.compile("pgu-full"))
    expect(page.locator("#answers figcaption").last).to_be_in_viewport(ratio=1)
    state.jobs.start("A long job", lambda monitor: monitor.stop.wait())
    page.locator("#strip").get_by_text("A long job").click(trial=True)
    click(page, "Stop")
    page.get_by_placeholder("Type any prompt").fill("")
    click(page, "Ask each model")
    page.get_by_text("Type a prompt of at most").click(trial=True)
    photograph(page, "full-screen")
    click(page, "Full screen")

    open_tab(page, "History")
    expect(page.locator("#stored-run")).to_contain_text(result.verdict)
    assert f"{folder.name}/result.json" in zipfile.ZipFile(fetched(page, "Everything")).namelist()
    preset = fetched(page, "Preset").rename(tmp_path / "mine.yaml")
    click(page, "Save as a preset, or delete")
    page.get_by_label("The preset's name").fill("../My study")
    click(page, re.compile("^Save as a preset$"))
    expect(page.get_by_text("know the preset my-study")).to_be_visible()
    assert load_preset("my-study") == load_preset(str(preset)) == state.snapshot.loaded.study
    click(page, "Run again")
    finished(page, "Run again")
    again = state.history.entries(fresh=True)[0]
    assert read(folder.with_name(again.name))["arms"] == read(folder)["arms"]
    page.get_by_label("Overlay").click()
    page.get_by_role("option", name=again.label).click()
    expect(page.locator("#stored-run .scatterlayer .trace:has(.js-line) .point")).to_have_count(12)
    photograph(page, "history")
    click(page, "Delete the run")
    expect(page.get_by_text("Tick the box")).to_be_visible()
    page.get_by_label("Yes, delete").check()
    click(page, "Delete the run")
    expect(page.locator("#runs [data-open]")).to_have_count(1)
    assert not folder.exists()

    open_tab(page, "1. Model")
    upload(page, "Open a preset file", preset)
    expect(page.get_by_label("One KEY=VALUE a line")).to_have_value("")
    click(page, "Save a preset file")
    assert load_preset(str(fetched(page, re.compile("KB|B ⇣")))) == load_preset(str(preset))


@pytest.mark.slow
def test_the_advisor_and_a_sweep(page, state):
    type_settings(
        page, "retain={visual: [egg], semantic: [apple]}", "attack.curriculum=[apple, pearl]"
    )
    click(page, "Load the model")
    click(page, "Next: choose what to retain")
    click(page, "Advisor")
    page.get_by_label("Your own concepts").fill("glass marble")
    click(page, "Rank the vocabulary")
    expect(page.locator("#advice img").first).to_be_visible()
    finished(page, "Rank the candidates")
    nearest = state.snapshot.advice.nearest("visual")
    assert "glass marble" in nearest
    click(page, "Retain the five")
    own = ", ".join(each for each in nearest[:5] if each not in ("egg", "apple"))
    expect(page.get_by_label("Your own concepts")).to_have_value(own)
    click(page, "Measure what my choice covers")
    expect(page.locator("#coverage")).to_contain_text(nearest[0])
    photograph(page, "advisor")
    click(page, "Order the curriculum by look")
    ordered = [c for c in nearest if c in ("apple", "pearl")]
    expect(page.locator("#curriculum")).to_contain_text(", ".join(ordered))
    expect(page.get_by_label("Your own concepts")).to_have_value(own)

    open_tab(page, "Compare")
    expect(page.get_by_label("PGU as published").last).to_be_checked()
    page.get_by_label("Values of γ").fill("0.6")
    click(page, "Run the sweep")
    finished(page, "The sweep")
    expect(page.locator("#sweep")).to_contain_text(
        state.history.open(state.snapshot.sweeps["study"]).result.verdict
    )
    expect(page.locator("#sweep .js-plotly-plot").first).to_contain_text("PGU γ 0.6, semantic")
    photograph(page, "compare")
    click_point(page, page.locator("#sweep .js-plotly-plot").first.locator(".point").nth(1))
    expect(page.get_by_role("dialog")).to_contain_text("PGU γ 0.6, visual")


@pytest.mark.slow
def test_the_page_asks_what_else_was_erased_and_decides_for_the_arm_that_is_picked(page, state):
    click(page, "Your own model")
    page.get_by_label("Also erased").fill("Monet | style")
    type_settings(page)
    click(page, "Run the whole demo")
    finished(page, "The whole study")
    expect(page.locator("#verdict")).to_contain_text("Do not release the model hardened by the PGU")
    expect(page.locator("#verdict")).to_contain_text("“Monet” is in")
    photograph(page, "release")
    page.locator("#released").get_by_label("Undefended").check()
    expect(page.locator("#verdict")).to_contain_text("Do not release the model as it was loaded")
    finished(page, "Decide the release")
    assert read(state.chart.folder.path)["release"]["arm"] == "Undefended"
    open_tab(page, "Present")
    expect(page.locator(".pgu-decided")).to_contain_text(
        "Do not release the model as it was loaded"
    )
    photograph(page, "present-release")


def test_a_failed_download_says_why_and_leaving_the_preset_box_changes_nothing(page, state):
    click(page, "Your own model")
    page.get_by_label("Seed", exact=True).fill("5")
    page.get_by_label("Preset", exact=True).click()
    page.get_by_label("Seed", exact=True).focus()
    open_tab(page, "3. Harden")
    page.get_by_label("Value of γ").fill("7")
    page.get_by_label("Value of γ").blur()
    expect(page.locator(".pgu-invalid").first).to_contain_text("must lie strictly between 0 and 1")
    expect(page.get_by_label("Value of γ")).to_have_value("7")
    assert state.snapshot.draft.value("seed") == 5

    folder = shutil.copytree(STORED / "run-1", state.history.root / "run")
    open_tab(page, "History")
    with RunFolder(folder).locked():
        page.get_by_role("link", name="Everything (zip)").click()
        expect(page.get_by_role("alertdialog")).to_contain_text("under way")
