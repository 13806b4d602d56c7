"""Sweeps of deletions: their grid, their verdict, and the ways to run them."""

import shutil
from itertools import product

import pytest
from distributed import LocalCluster
from playwright.sync_api import expect

from pgu_app.errors import Refusal, Stopped
from pgu_app.events import Monitor
from pgu_app.runs.run_types import open_run
from pgu_app.sequence.runner import run_deletion
from pgu_app.study.presets import load_deletion
from pgu_app.sweep.cells import plan_sweep
from pgu_app.sweep.runner import run_sweep
from tests.browsing import click, click_point, finished, open_tab, photograph
from tests.deletions import FACES, QUICK_LINES, folder_of, settings
from tests.studies import pgu, read

SMALL = {"methods": ["lasting"], "sweep": {"epsilon": ["16/255"], "seed": [3], "confirm": 0}}


def planned(**values):
    return plan_sweep(load_deletion("demo-delete", values.items()))


def timeless(entries):
    return [entry | {"seconds": 0, "peak_bytes": 0} for entry in entries]


def test_a_method_is_repeated_only_along_the_axes_that_it_reads():
    axes = {"j": [2, 8, 2], "epsilon": ["8/255"], "c": [0.2], "seed": [5, 6]}
    sweep = planned(methods=["lasting", "lasting-watch", "retrack"], sweep=axes)
    titles = [
        "SISS, c 0.45",
        "LASTING, J 2, ε 8/255, c 0.2",
        "LASTING, J 8, ε 8/255, c 0.2",
        "LASTING with watch, ε 8/255, c 0.2",
        "ReTrack",
    ]
    assert [(cell.seed, cell.setting) for cell in sweep.cells] == list(product((5, 6), titles))
    own = sweep.cells[6].narrowed(load_deletion("demo-delete"))
    assert (own.seed, own.methods, own.siss.c) == (6, ("lasting",), 0.2)
    assert (own.lasting.steps, own.lasting.epsilon) == (2, 8 / 255)


@pytest.mark.parametrize("value", ["4/0", "a/b", "2/1", "nan", "1/1e999"])
def test_a_bad_epsilon_is_refused_by_name(value):
    with pytest.raises(Refusal, match=r"sweep\.epsilon\.0"):
        planned(sweep={"epsilon": [value]})


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    return folder_of(tmp_path_factory.mktemp("faces") / "targets", 1, 2, 3)


@pytest.fixture(scope="module")
def swept(targets, tmp_path_factory):
    """Stopped after its first cell, and resumed."""
    out, monitor = tmp_path_factory.mktemp("sweep"), Monitor()

    def stop(result):
        if any(cell.status == "done" for cell in result.cells):
            monitor.stop.set()

    with pytest.raises(Stopped):
        run_sweep(settings(targets, **SMALL), out, monitor, stop)
    assert run_sweep(settings(targets, **SMALL), out).status == "done"
    return out


def test_a_cell_is_the_deletion_of_its_own_settings_and_keeps_no_model(swept, targets, tmp_path):
    values = {"methods": ["lasting"], "seed": 3, "lasting.epsilon": 16 / 255}
    run_deletion(settings(targets, **values), tmp_path)
    cell = swept / "cells" / read(swept)["cells"][1]["name"]
    assert timeless(read(cell)["methods"]) == timeless(read(tmp_path)["methods"])
    assert not list(swept.rglob("*.safetensors"))


def test_lapses_are_counted_and_a_ruined_model_is_never_recommended(swept):
    real = open_run(swept / "cells" / read(swept)["cells"][0]["name"]).result
    targets = [each.model_copy(update={"memorised": True}) for each in real.targets]
    real = real.model_copy(update={"threshold": 0.5, "retained": 1.0, "targets": targets})
    gone, lapsing = [(0, 0, 0), (0, 0), (0,)], [(0, 0.9, 0), (0, 0), (0.8,)]

    def filled(sweep, cells, found):
        for cell in cells:
            similarity, retained = found[cell.method]
            changes = {"similarity": similarity, "retained": retained}
            result = real.with_method(real.methods[0].model_copy(update=changes))
            sweep = sweep.with_cells([cell.measured(result)])
        return sweep

    found = {"siss": (lapsing, 1), "lasting": (gone, 0.8), "lasting-watch": (gone, 0.85)}
    sweep = filled(planned(), planned().cells, found)
    assert [cell.finding for cell in sweep.cells] == ["2 of 3", "damaged", "holds"]
    assert [cell.peak for cell in sweep.cells] == [2 / 3, 0, 0]
    fresh = sweep.confirmation(2)
    assert [(c.seed, c.method) for c in fresh] == [*product((1, 2), ("siss", "lasting-watch"))]
    assert filled(sweep, fresh, found).verdict == (
        "Recommended: LASTING with watch (lapsed 0%, retained 85%). "
        "It held in 2 of 2 runs on fresh seeds, where SISS held in 0."
    )
    assert filled(sweep, sweep.cells, found | {"lasting-watch": (gone, 0)}).recommended is None
    real = real.model_copy(
        update={"targets": [each.model_copy(update={"memorised": False}) for each in targets]}
    )
    unseen = filled(sweep, sweep.cells, found)
    assert (unseen.recommended, unseen.cells[2].finding) == (None, "none memorised")
    assert not any(each.real for each in unseen.differences)


def test_a_cluster_gives_the_same_cells(swept, targets, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        run_sweep(settings(targets, **SMALL), tmp_path, scheduler=cluster.scheduler_address)
    assert timeless(read(tmp_path)["cells"]) == timeless(read(swept)["cells"])
    for cell in read(swept)["cells"]:
        ours, theirs = (open_run(out / "cells" / cell["name"]).result for out in (swept, tmp_path))
        assert ours.targets == theirs.targets


def test_the_command_goes_on_past_a_failed_cell_and_notices_other_targets(tmp_path):
    folder, out = folder_of(tmp_path / "targets", 1), tmp_path / "out"
    lines = [*QUICK_LINES, f"targets={folder}", "methods=[retrack]", "sweep={lr: [1.0e+30]}"]
    command = ["sweep", "demo-delete", "--out", out, *(w for x in lines for w in ("--set", x))]
    assert "no file or folder" in pgu(*command, "--set", "retained=./nowhere", code=1)
    assert "Lower the learning rate" in pgu(*command, code=1)
    assert [cell["status"] for cell in read(out)["cells"]] == ["done", "failed"]
    assert "already in use" in pgu("delete", *command[1:], code=1)
    sweep = open_run(out).result
    assert sweep.with_cells([sweep.cells[0].failed("x")]).verdict.startswith("Nothing was measured")
    shutil.copy(FACES / "targets" / "02.png", folder)
    more = run_deletion(settings(folder, methods=["siss"]), tmp_path / "more")
    assert (
        "targets have changed" in sweep.with_cells([sweep.cells[1].measured(more)]).cells[1].error
    )


@pytest.mark.slow
def test_a_sweep_from_the_delete_tab(page, state, targets):
    open_tab(page, "Delete images")
    click(page, "Methods and settings")
    lines = [*QUICK_LINES, f"targets={targets}", "methods=[lasting]", "sweep.confirm=0"]
    page.get_by_label("Deletion settings").fill("\n".join(lines))
    click(page, "Sweep: which")
    page.get_by_label("Values of ε").fill("two")
    click(page, "Sweep the deletion")
    expect(page.get_by_text("Values of ε: Input should be a valid number")).to_be_visible()
    page.get_by_label("Values of ε").fill("2/255, 8/255")
    click(page, "Sweep the deletion")
    finished(page, "The sweep")
    result = state.history.open(state.snapshot.sweeps["deletion"]).result
    assert [cell.setting for cell in result.cells][1:] == ["LASTING, ε 2/255", "LASTING, ε 8/255"]
    expect(page.locator("#deletion")).to_contain_text(result.verdict)
    photograph(page, "deletion-sweep")
    click_point(page, page.locator("#deletion .js-plotly-plot").first.locator(".point").nth(2))
    expect(page.get_by_role("dialog")).to_contain_text("LASTING, ε 8/255 · 0")
