import re
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

from pgu_app.errors import Refusal, Stopped
from pgu_app.events import Monitor
from pgu_app.judge.paired import compare, sign_flip
from pgu_app.study.presets import load_preset
from pgu_app.study.runner import run_study
from pgu_app.sweep.runner import run_sweep
from pgu_app.sweep.study_grid import StudySweep
from tests.studies import SETS, pgu, quick_study, read

AXES = {"gamma": [0.5, 0.9], "retain": ["visual"], "confirm": 0}
SMALL = {"sweep": AXES, "attack.curriculum": ["pearl"], "attack.epochs": 6}


@given(st.lists(st.integers(-10, 10), min_size=2, max_size=9))
def test_the_paired_test_counts_every_way_to_swap_the_arms(differences):
    sums = np.array(list(product((-1, 1), repeat=len(differences)))) @ differences
    assert sign_flip(tuple(differences)) == pytest.approx(
        np.mean(abs(sums) >= abs(sum(differences)))
    )


def test_pairing_finds_a_small_steady_gap_and_does_not_count_a_checkpoint_twice():
    more, fewer = "1" * 28 + "0" * 20, "1" * 20 + "0" * 28
    assert compare(("a", "b"), [([more], [fewer])]).real
    assert "b draws the concept 17 points less" in str(compare(("a", "b"), [([more], [fewer])]))
    assert not compare(("a", "b"), [([more], [fewer[::-1]])]).real
    assert not compare(("a", "b"), [(["1100"] * 10, ["0000"] * 10)]).real
    disagreeing = [(["1" * 48], ["0" * 48]), ([fewer], [more])]
    assert not compare(("a", "b"), disagreeing).real


def made_up(found, **axes):
    study = quick_study({"sweep": {"gamma": [0.5, 0.7, 0.9], "retain": ["visual"], **axes}})
    result = StudySweep.planned(study)
    return filled(result, result.cells, found)


def filled(result, cells, found):
    for cell in cells:
        holds, peak, utility = found(cell)
        values = {"status": "done", "holds": holds, "peak": peak, "utility": utility}
        result = result.with_cells([cell.model_copy(update=values)])
    return result


def test_the_recommendation_holds_everywhere_keeps_utility_and_must_be_confirmed():
    def found(cell):
        by_gamma = {0.5: (True, 0, 0.6), 0.7: (True, 0.1, 0.95), 0.9: (cell.seed == 3, 0, 1)}
        return by_gamma[cell.arm.gamma] if cell.arm.method.uses_gamma else (False, 1, 1)

    result = made_up(found, seed=[3, 8], defence=["pgu", "control"])
    assert len(result.cells) == 2 * (1 + 3 + 1)
    assert result.recommended.name == "PGU γ 0.7, visual"
    assert "not confirmed" in result.verdict
    fresh = result.confirmation(2)
    assert [(cell.seed, cell.arm.defence) for cell in fresh] == [*product((9, 10), ("none", "pgu"))]
    assert filled(result, fresh, found).verdict.startswith("Recommended: PGU γ 0.7")
    assert "not recommended" in filled(result, fresh, lambda c: (c.seed == 9, 0, 1)).verdict
    assert made_up(lambda cell: (False, 1, 1)).recommended is None


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Stopped after its first cell, and resumed."""
    out, monitor = tmp_path_factory.mktemp("sweep"), Monitor()

    def stop(result):
        if any(cell.status == "done" for cell in result.cells):
            monitor.stop.set()

    with pytest.raises(Stopped):
        run_sweep(quick_study(SMALL), out, monitor, stop)
    (done, *_) = (out / "cells" / c["name"] for c in read(out)["cells"] if c["status"] == "done")
    written = (done / "result.json").stat().st_mtime_ns
    assert run_sweep(quick_study(SMALL), out).status == "done"
    assert (done / "result.json").stat().st_mtime_ns == written
    return out


def test_a_cell_is_the_run_of_its_own_settings(swept, tmp_path):
    run_study(quick_study(SMALL | {"defences": [{"defence": "pgu", "gamma": 0.9}]}), tmp_path)
    assert read(swept / "cells" / read(swept)["cells"][2]["name"])["arms"] == read(tmp_path)["arms"]
    assert "Revival point" in (swept / "report.html").read_text(encoding="utf-8")


def test_a_sweep_goes_on_past_failed_cells_and_recommends_nothing_unproven(tmp_path):
    settings = "harden.lr=1e30", "attack.lr=1e-9", "attack.curriculum=[egg]"
    settings += ("sweep={gamma: [0.7], retain: [visual], eraser: [other, rece], confirm: 1}",)
    changes = [word for setting in settings for word in ("--set", setting)]
    assert "name the erased model" in pgu(
        "sweep", "demo-van-gogh", *changes, "--out", tmp_path, code=1
    )
    changes[-1] = "sweep={gamma: [0.7], retain: [visual], confirm: 1}"
    said = pgu("sweep", "demo-golf-ball", *SETS, *changes, "--out", tmp_path, code=1)
    assert "Lower the learning rate" in said
    free, failed = read(tmp_path)["cells"]
    assert (free["case"], free["holds"], failed["status"]) == ("robust", False, "failed")
    assert "attack" in free["reasons"]
    assert "already in use" in pgu(
        "run", "demo-golf-ball", *SETS, *changes, "--out", tmp_path, code=1
    )


@pytest.mark.slow
def test_a_setting_that_may_be_released_is_confirmed_on_a_fresh_seed(tmp_path):
    values = {"attack.curriculum": ["ping pong ball"], "defences": ["redirect"], "judge.images": 36}
    study = load_preset(
        "demo-golf-ball", (values | {"sweep": AXES | {"gamma": [0.7], "confirm": 1}}).items()
    )
    result = run_sweep(study, tmp_path)
    assert [(cell.seed, cell.finding) for cell in result.cells] == [
        (0, "C0"),
        (0, "holds"),
        (1, "C0"),
        (1, "holds"),
    ]
    assert result.verdict.startswith("Recommended: Redirect")


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_results(swept, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": True}
    with (
        LocalCluster(n_workers=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--nthreads", "1"]
        command += ["--memory-limit", "0", "--name"]
        workers = [subprocess.Popen([*command, f"w{n}"]) for n in range(2)]
        killed = []

        def kill_one_at_work(progress):
            names = client.scheduler_info()["workers"]
            busy = [
                names[w]["name"] for w, tasks in client.processing().items() if tasks and w in names
            ]
            if len(busy) == 2 and not killed:
                killed.append(workers[0].kill())

        try:
            client.wait_for_workers(2)
            run_sweep(quick_study(SMALL), tmp_path, Monitor(kill_one_at_work), scheduler=address)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert killed
    assert read(tmp_path) == read(swept)
    for cell in read(swept)["cells"]:
        assert read(tmp_path / "cells" / cell["name"]) == read(swept / "cells" / cell["name"])


def test_a_worker_with_dasks_own_memory_limit_is_refused_before_any_cell(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", memory_limit="900MB", **options
    ) as cluster:
        # It shares this process, whose memory it must not take for its own.
        cluster.workers[0].periodic_callbacks["memory_monitor"].stop()
        with pytest.raises(Refusal, match="--memory-limit 0"):
            run_sweep(quick_study(SMALL), tmp_path, scheduler=cluster.scheduler_address)
    assert {cell["status"] for cell in read(tmp_path)["cells"]} == {"waiting"}


@pytest.mark.parametrize("stopped", [True, False])
def test_a_scheduler_that_accepts_and_never_answers_ends_the_job(tmp_path, monkeypatch, stopped):
    monkeypatch.setattr("pgu_app.sweep.cluster.PATIENCE", 600 if stopped else 1)
    monitor = Monitor()
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as pool:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        job = pool.submit(run_sweep, quick_study(SMALL), tmp_path, monitor, scheduler=address)
        with silent.accept()[0]:
            if stopped:
                monitor.stop.set()
            error = job.exception()
    assert isinstance(error, Stopped) if stopped else "has not answered" in str(error)
    assert read(tmp_path)["status"] == ("stopped" if stopped else "failed")


LARGE = {
    "sweep": {
        "gamma": [n / 100 for n in range(1, 100)],
        "retain": ["visual"],
        "seed": [*range(100)],
    }
}


@pytest.mark.slow
def test_ten_thousand_cells_are_estimated_first_and_recorded_in_few_writes(tmp_path, monkeypatch):
    notes, writes = [], []

    def fail_at_once(study, cells, out, ended, monitor):
        assert re.match(r"The sweep's 10,000 cells should take about .* and write", notes[0])
        for cell in cells:
            ended(cell.failed("Not run."))

    monkeypatch.setattr("pgu_app.sweep.study_cells.run_cells", fail_at_once)
    monkeypatch.setattr("pgu_app.sweep.costs.reachable_disk", lambda path: 10**12)
    run_sweep(quick_study(LARGE), tmp_path, Monitor(tell=notes.append), writes.append)
    assert len(writes) < 110
    assert Counter(cell["status"] for cell in read(tmp_path)["cells"]) == {"failed": 10_000}


@pytest.mark.parametrize("key", ["model.erased", "attack.images", "judge.classifier"])
def test_one_mistyped_path_refuses_the_whole_sweep(tmp_path, key):
    with pytest.raises(Refusal, match="There is no file or folder"):
        run_sweep(quick_study(SMALL | {key: str(tmp_path / "typo")}), tmp_path / "out")
    assert not (tmp_path / "out").exists()
