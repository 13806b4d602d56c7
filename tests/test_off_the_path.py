"""One step off the usual order of clicks, on a page without a browser."""

import json
import re
import shutil
from itertools import product

import pytest
from PIL import Image

from pgu_app.config.yaml_files import dump_preset
from pgu_app.report import animation
from pgu_app.report.charts import attack_chart
from pgu_app.report.frames import sides
from pgu_app.report.shipped_run import shipped_run
from pgu_app.runs.history import Viewer
from pgu_app.study.presets import load_deletion, load_preset, save_preset
from pgu_app.ui import attack_tab
from pgu_app.ui.page import build_page
from pgu_app.ui.screen import Field, Screen, Touches
from tests import deletions
from tests.screens import BAD_EDITS, LINES, LINES_BOX
from tests.simulated_page import SimulatedPage
from tests.test_run import STORED
from tests.test_server import stop_at
from tests.usage import finish

SURE = "Yes, delete this run, its weights and its uploads for good"
DELETION_LINES = "Deletion settings, one KEY=VALUE a line"


@pytest.fixture
def blocks(state, tmp_path, monkeypatch):
    monkeypatch.setenv("PGU_DATA", str(tmp_path / "data"))
    return build_page(state)


@pytest.fixture
def page(blocks):
    page = SimulatedPage(blocks)
    page.type(LINES_BOX, LINES)
    return page


def run(page, state, button):
    assert not page.press(button)
    finish(state)
    page.refresh()


def saved(page):
    assert not page.press("Save a preset file")
    return load_preset(page["These settings"])


def store(state, *names):
    for name in names:
        shutil.copytree(STORED / name, state.history.root / name)
    state.history.entries(fresh=True)


def faces(folder, *numbers):
    return [str(file) for file in sorted(deletions.folder_of(folder, *numbers).iterdir())]


def test_each_button_runs_what_every_tab_shows(page, state, blocks):
    page.press("Use the semantic set")
    page.type("Value of γ", 0.9)
    run(page, state, "Next: measure")
    assert (page["Defence"], page["γ of the arm"]) == ("pgu", 0.9)
    assert "PGU γ 0.9, semantic" in page["harden-estimate"]
    run(page, state, "Harden")
    assert state.snapshot.hardened.arm.name == "PGU γ 0.9, semantic"
    run(page, state, "Export")
    assert page["Download the model"].endswith("diffusers.zip")
    page.type("export-format", "delta")
    assert page["Download the model"] is None

    run(page, state, "Attack this arm")
    first, model = state.chart.folder.path, state.current.prepared.model
    page.type("It fine-tunes", "lora")
    page.refresh()
    assert "moved on from this chart, in attack" in page["standing"]
    page.type("Also try, on every arm", ["paraphrases"], reported=False)
    run(page, state, "Attack this arm")
    assert state.chart.folder.path != first
    assert "a LoRA" in state.chart.result.attack
    assert state.chart.result.arms[1].checkpoints[0].paraphrased
    assert state.current.prepared.model is model

    page.type("Add an arm", "redirect")
    study = saved(SimulatedPage(blocks))
    assert [arm.name for arm in study.defences[1:]] == [
        "Redirect γ 0.9, semantic",
        "PGU γ 0.9, semantic",
    ]
    assert (study.attack.trains, study.attack.also) == ("lora", ("paraphrases",))


def test_a_stopped_run_shows_what_is_left_and_follows_whoever_resumes_it(
    page, state, monkeypatch, caplog
):
    page.type("Curriculum", "pearl\negg")
    with monkeypatch.context() as patch:
        stop_at(patch, state, "Fine-tuning to C0")
        patch.setattr(
            "pgu_app.study.runner.side_by_side",
            lambda model, jobs, monitor: [job(model, monitor) for job in jobs],
        )
        page.press("Run the whole")
        assert state.jobs.wait().state == "stopped"
    page.type("Show the samples of", "C1")
    page.refresh()
    assert "Not reached" in page["checkpoint-samples"]
    assert "was stopped: Undefended; PGU γ 0.7, visual" in page["standing"]
    assert page.props(page.widget("Resume this run"))["visible"]
    page.open_tab("History")
    run(page, state, "resume-run")
    assert "unfinished" not in page["verdict"]
    assert "PGU γ 0.7, visual · C1" in page["checkpoint-samples"]
    assert not page["standing"].strip()
    assert not [each for each in caplog.records if each.name.startswith("pgu_app")]

    name = state.snapshot.charted
    page.type("Value of γ", 0.5)
    run(page, state, "Attack this arm")
    assert (state.snapshot.charted, len(state.chart.result.arms)) == (name, 3)


def test_a_panel_that_fails_stops_no_other(state, blocks, monkeypatch):
    store(state, "run-1")
    state.show(charted="run-1")
    state.jobs.start("Waiting", lambda monitor: monitor.stop.wait())
    monkeypatch.setattr(attack_tab, "attack_chart", lambda *_: 1 / 0)
    page = SimulatedPage(blocks)
    assert "could not be drawn" in page["verdict"]
    assert "Undefended" in page["checkpoint-samples"]
    assert page.props(page.widget("Stop"))["interactive"]


@pytest.mark.parametrize("label", BAD_EDITS)
def test_a_mistake_is_named_by_its_label_and_outlives_a_reload(state, blocks, label):
    for value in BAD_EDITS[label]:
        state.show(draft=state.first.draft)
        (page := SimulatedPage(blocks)).type(label, value)
        message, again = page.press("Load the model"), SimulatedPage(blocks)
        assert again[label] == value
        if label != LINES_BOX:
            assert message.startswith(f"{label}: ")
            assert not re.search(r"[a-z]\.(?!yaml)\w", message)
            assert again.props(again.widget(label))["elem_classes"][-1] == "pgu-invalid"
    assert state.jobs.status.state == "idle"


@pytest.mark.parametrize("box", [LINES_BOX, DELETION_LINES])
def test_no_line_leaves_a_page_that_cannot_be_drawn(state, blocks, caplog, box):
    odd = ["null", "[[1]]", "{a: [1]}", "2020-01-01", ".nan", "{1: 2}"]
    page, draft = (
        SimulatedPage(blocks),
        state.first.draft if box == LINES_BOX else state.first.deletion,
    )
    page.open_tab("Delete images")
    sections = {name: each for name, each in draft.origin.items() if isinstance(each, dict)}
    shown = ("model", "concept", "retain", "attack", "judge", "sweep")
    keys = [*draft.origin, *(f"{name}.{key}" for name in shown for key in sections.get(name, ()))]
    for key, value in product(keys, odd):
        page.type(box, f"{key}={value}")
        assert page[box] == f"{key}={value}"
        json.dumps(page.fields(), allow_nan=False)
    assert not [each.getMessage() for each in caplog.records if each.name.startswith("pgu_app")]


def test_a_field_and_a_line_for_one_setting_never_disagree(page):
    page.type(LINES_BOX, "seed=3\nattack={curriculum: [egg], lr: 0.5}\njudge.images=9")
    assert (page["Seed"], page["Curriculum"]) == (3, "egg")
    page.type("It fine-tunes", "lora")
    page.type("Seed", 4)
    assert page[LINES_BOX] == "judge.images=9"
    study = saved(page)
    assert (study.seed, study.attack.trains, study.attack.lr, study.judge.images) == (
        4,
        "lora",
        0.5,
        9,
    )
    page.type("Seed", 5)
    page.refresh()
    assert page["These settings"] is None
    page.press("Discard my changes")
    assert saved(page) == load_preset("demo-golf-ball")


def test_a_plan_says_when_the_settings_have_changed(page, state):
    run(page, state, "Plan: will it fit?")
    assert "have changed" not in page["plan"]
    page.type("It fine-tunes", "lora")
    page.refresh()
    assert "have changed since this plan" in page["plan"]


def test_two_open_pages_keep_each_others_edits(page, blocks):
    other = SimulatedPage(blocks)
    page.type("Seed", 2)
    other.type("Value of γ", 0.4)
    assert (saved(page).seed, saved(page).defences[1].gamma) == (2, 0.4)
    assert (other["Seed"], page["γ of the arm"]) == (2, 0.4)


def test_a_value_that_the_server_is_replacing_is_no_edit():
    class Box:
        elem_id, value = "box", "first"

    box, screen = Box(), Screen()
    field, once, twice = (
        Field([], [box], None, None),
        Touches(1, {"box": 1}),
        Touches(2, {"box": 2}),
    )
    assert screen.edited(field, {box: "typed"}, once) == ["typed"]
    assert screen.send({box: {"value": "proposed"}}, once) == {box: {"value": "proposed"}}
    assert screen.edited(field, {box: "typed"}, once) == []
    assert screen.edited(field, {box: "typed"}, twice) == ["typed"]


def test_an_opened_preset_needs_its_file_no_more_and_names_its_eraser(
    page, state, blocks, tmp_path
):
    study = saved(page).with_values({"model.erased": None, "model.eraser": "uce"})
    (file := tmp_path / "mine.yaml").write_text(dump_preset(study), encoding="utf-8")
    page.upload("Open a preset file", str(file))
    file.unlink()
    assert not page.press("Delete the uploads")
    page = SimulatedPage(blocks)
    assert (page["Preset"], page["Eraser"], saved(page)) == ("mine.yaml", "uce", study)
    run(page, state, "Erase the base")
    assert state.snapshot.loaded.study.model.eraser == "uce"

    file.write_text("a: [", encoding="utf-8")
    with pytest.raises(Exception, match=r"^.mine\.yaml could not be read") as refused:
        page.upload("Open a preset file", str(file))
    assert str(tmp_path) not in str(refused.value)
    assert saved(page) == study


def test_each_saved_preset_is_listed_where_it_runs(blocks):
    save_preset("faces", load_deletion("demo-delete"))
    save_preset("balls", load_preset("demo-golf-ball"))
    (page := SimulatedPage(blocks)).open_tab("Delete images")
    both = {"faces", "balls"}
    assert (both & {*page.choices("Preset")}, both & {*page.choices("Deletion preset")}) == (
        {"balls"},
        {"faces"},
    )


def test_a_deletion_keeps_its_images_and_goes_on_with_its_sequence(
    page, state, tmp_path, monkeypatch
):
    page.open_tab("Delete images")
    page.type(DELETION_LINES, "\n".join(deletions.QUICK_LINES))
    page.type("Methods", ["retrack"])
    (bad := tmp_path / "notes.png").write_text("not a picture")
    page.upload("targets", [str(bad)])
    page.press("Delete the images")
    assert state.jobs.wait().state == "failed"
    page.refresh()
    assert (page["Images to delete"], page["Sequence"]) == ("Uploaded: notes.png", "")
    assert "notes.png could not be read" in page["status"]
    assert not re.search("BytesIO|uploads", page["status"])

    page.upload("targets", faces(tmp_path / "first", 1))
    run(page, state, "Delete the images")
    name = page["Sequence"]
    page.upload("targets", faces(tmp_path / "second", 2, 3))
    with monkeypatch.context() as patch:
        stop_at(patch, state, "ReTrack")
        page.press("Delete the images")
        assert state.jobs.wait().state == "stopped"
    page.refresh()
    assert "was stopped: 02.png; 03.png" in "".join(page.panels())
    run(page, state, "Delete the images")
    (entry,) = state.history.entries()
    result = state.history.open(name).result
    assert [each.name for each in result.targets] == ["01.png", "02.png", "03.png"]
    assert [(each.method, each.stages) for each in result.methods] == [("retrack", 3)]

    page.type("Sequence", "")
    page.type("Methods", ["siss"])
    assert page["Images to delete"].startswith("assets:")
    page.type("Sequence", entry.name)
    assert page["Methods"] == ["retrack"]
    assert not page.props(page.widget("Methods"))["interactive"]
    page.type(DELETION_LINES, "training.lr=1")
    assert "keeps its own settings" in page.press("Delete the images")

    page.open_tab("History")
    page.type(SURE, True)
    assert not page.press("Delete the run")
    page.open_tab("Delete images")
    assert (page["Sequence"], page.choices("Sequence")) == ("", [""])


def test_an_overlay_shows_beside_a_sweep_and_a_deleted_run_leaves_every_list(page, state):
    store(state, "run-1", "sweep-1")
    page.open_tab("Present")
    page.type("Run", "run-1")
    page.open_tab("History")
    page.type("Open", "sweep-1")
    alone = len(page.charts())
    page.type("Overlay", ["run-1"])
    assert len(page.charts()) == alone + 1
    page.type("Open", "run-1")
    page.type(SURE, True)
    assert not page.press("Delete the run")
    page.refresh()
    assert (page["Open"], page["Overlay"]) == ("sweep-1", [])
    page.open_tab("Present")
    assert (page["Run"], page.choices("Run")) == ("", ["", "sweep-1"])


@pytest.mark.parametrize("name", ["sweep-1", "deletion-1"])
def test_a_visitor_sees_any_published_run_but_no_deleted_image(state, blocks, name):
    store(state, name)
    state.history.publish(name, True)
    page = SimulatedPage(blocks, Viewer("someone", False))
    shown = "".join(page.panels())
    assert state.history.open(name).result.verdict[:20] in shown
    assert page.charts()
    assert "<img" not in shown
    assert "pgu/runs" not in shown


def test_the_first_screen_is_a_labelled_run_of_the_demo(page):
    result, shown = shipped_run(), page["erasure"]
    free, held = (result.arms[at] for at in sides(result))
    scores = result.base, free.checkpoints[0], free.checkpoints[-1], held.checkpoints[-1]
    assert re.findall(r"<b>(\d+%)</b> of", shown) == [f"{each.accuracy:.0%}" for each in scores]
    assert all(sample.png for each in scores for sample in each.samples)
    assert shown.count("<img") == 16
    assert "A stored run" in shown
    assert "not Stable Diffusion" in shown
    assert result.stages == tuple(
        s.concept for s in load_preset("demo-golf-ball").attack.curriculum
    )


def test_arms_of_one_defence_differ_in_colour_and_marker():
    result = shipped_run()
    for name, retain in (("b", ("egg",)), ("c", ("egg",)), ("d", result.arms[2].retain)):
        result = result.with_arm(result.arms[2].model_copy(update={"name": name, "retain": retain}))
    lines = [trace for trace in attack_chart(result).data if trace.mode == "lines+markers"]
    assert (
        len({each.line.color for each in lines}) == len({each.marker.symbol for each in lines}) == 6
    )
    assert [each.line.dash for each in lines[2:]] == ["solid", "dash", "dash", "solid"]


def test_the_animation_shows_the_arm_that_is_picked(tmp_path):
    result = shipped_run()
    for arm in result.arms[1:]:
        animation.write_animation(result, file := tmp_path / "slides.gif", arm.name)
        with Image.open(file) as frames:
            frames.seek(frames.n_frames - 1)
            middle = animation.LEFTS[1] + animation.TILE // 2, animation.TOP + animation.TILE // 2
            drawn = frames.convert("RGB").getpixel(middle)
        expected = arm.checkpoints[-1].samples[0].image.getpixel((32, 32))
        assert drawn == pytest.approx(expected, abs=30)
