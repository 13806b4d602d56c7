"""A run that is killed, or that fails, loses no finished stage."""

import errno
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from unittest.mock import Mock

import psutil
import pytest
import torch
from markupsafe import escape

from pgu_app.errors import Refusal, Stopped, describe
from pgu_app.events import Monitor
from pgu_app.files import size_of
from pgu_app.report.documents import write_report
from pgu_app.runs.history import History
from pgu_app.runs.run_types import open_run
from pgu_app.sources import locate
from pgu_app.study.runner import run_study
from tests.studies import SETS, pgu, quick_study, read
from tests.test_run import STORED
from tests.test_training_images import own_images


@pytest.mark.slow
def test_a_killed_run_is_interrupted_and_resumes_to_the_same_result(tmp_path):
    arguments = ["run", "demo-golf-ball", *SETS, "--set", "attack.epochs=8", "--out"]
    out, history = tmp_path / "runs" / "killed", History(tmp_path / "runs")
    with subprocess.Popen([sys.executable, "-m", "pgu_app", *arguments, out]) as process:
        while not list(out.glob("attacked/*.pt")):
            assert process.poll() is None
            time.sleep(0.02)
        assert history.find("killed").status == "running"
        psutil.Process(process.pid).suspend()
        with pytest.raises(Refusal, match="under way"):
            history.delete("killed")
        process.kill()
    assert history.entries(fresh=True)[0].status == open_run(out).result.status == "interrupted"
    assert "differ in seed" in pgu(*arguments, out, "--set", "seed=5", code=1)
    pgu(*arguments, out, "--set", "memory=low")
    pgu(*arguments, tmp_path / "whole")
    assert read(out) == read(tmp_path / "whole") | {"memory": "low"}
    assert "holds this run already" in pgu(*arguments, out)


@pytest.mark.parametrize(
    "changes",
    [{"attack.trains": "lora"}, {"attack.also": ["relearning", "stress"], "attack.stress": [2]}],
)
def test_a_run_stopped_after_every_record_repeats_nothing(tmp_path, changes):
    study = quick_study(
        {"defences": ["guarded"], "judge.images": 2, "judge.utility_images": 1, **changes}
    )
    tasks, reached = [], {}

    def listen(now):
        tasks.append(now.detail or now.task)

    def stop_on_news(result):
        for arm in result.arms:
            progress = len(arm.checkpoints), len(arm.direct), len(arm.stress)
            if progress not in reached and not arm.finished:
                reached[progress] = monitor.stop.set()

    while (
        not (tmp_path / "broken" / "result.json").exists()
        or read(tmp_path / "broken")["status"] != "done"
    ):
        monitor = Monitor(listen)
        with suppress(Stopped):
            run_study(study, tmp_path / "broken", monitor, stop_on_news)
    broken, tasks[:] = [task for task in tasks if task.startswith("Fine-tuning")], []
    run_study(study, tmp_path / "whole", Monitor(listen))
    assert len(reached) >= 3
    assert read(tmp_path / "broken") == read(tmp_path / "whole")
    assert broken == [task for task in tasks if task.startswith("Fine-tuning")]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "The disk is full"),
        (torch.OutOfMemoryError("CUDA out of memory."), "memory=low"),
    ],
)
def test_a_full_disk_or_device_is_named_and_the_run_goes_on_later(
    tmp_path, monkeypatch, error, message
):
    study = quick_study({"defences": ["none"]})
    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", Mock(side_effect=error))
        assert message in pgu("attack", "demo-golf-ball", *SETS, "--out", tmp_path, code=1)
    assert message in read(tmp_path)["error"]
    assert not list(tmp_path.rglob(".pgu-*"))
    assert run_study(study, tmp_path).status == "done"


def test_a_run_does_not_resume_on_other_images_or_weights(tmp_path):
    erased = shutil.copy(locate(quick_study().model.erased), tmp_path)
    images, monitor = own_images(tmp_path / "mine"), Monitor()
    study = quick_study(
        {"defences": ["none"], "attack.images": str(images), "model.erased": erased}
    )

    def stop_after_c0(result):
        if result.arms and len(result.arms[0].checkpoints) > 1:
            monitor.stop.set()

    with pytest.raises(Stopped):
        run_study(study, tmp_path / "run", monitor, stop_after_c0)
    (images / "2 apple" / "c.txt").write_text("a pear")
    with pytest.raises(Refusal, match="images have changed"):
        run_study(study, tmp_path / "run")
    (images / "2 apple" / "c.txt").unlink()
    shutil.copy(locate("assets:demo/erased/van-gogh-esd-u.safetensors"), erased)
    with pytest.raises(Refusal, match="erased model has changed"):
        run_study(study, tmp_path / "run")


def test_a_token_never_reaches_a_message():
    secret = "hf_" + "aB3" * 12
    said = describe(OSError(f"Bearer {secret} at https://me:pass@host/x?token={secret}"))
    assert secret not in said
    assert "pass" not in said


@pytest.mark.parametrize("name", [path.name for path in sorted(STORED.iterdir())])
def test_every_stored_run_is_listed_opened_and_reported(tmp_path, name):
    shutil.copytree(STORED / name, tmp_path / name)
    stored = History(tmp_path).open(name)
    again = stored.result.model_dump(
        mode="json", exclude_unset=True, context=stored.folder.pictures
    )
    # The sentence is worded from the rest each time.
    assert again == json.loads((STORED / name / "result.json").read_bytes()) | {
        "verdict": again["verdict"]
    }
    write_report(stored.folder, stored.result, stored.settings)
    assert escape(again["verdict"]) in stored.folder.report.read_text(encoding="utf-8")


def test_a_later_format_is_refused_by_name(tmp_path):
    (tmp_path / "result.json").write_text('{"format": 2}')
    with pytest.raises(Refusal, match="has format 2"):
        open_run(tmp_path)


def test_with_little_disk_no_moments_are_saved_and_a_run_resumes_to_the_same_result(
    tmp_path, monkeypatch
):
    study, monitor = quick_study({"defences": ["none"]}), Monitor()
    run_study(study, tmp_path / "whole")
    monkeypatch.setattr("pgu_app.study.arm_run.free_disk", lambda path: 10**9)

    def stop_after_c0(result):
        if result.arms and len(result.arms[0].checkpoints) > 1:
            monitor.stop.set()

    with pytest.raises(Stopped):
        run_study(study, tmp_path / "broken", monitor, stop_after_c0)
    assert 0 < size_of(tmp_path / "broken" / "attacked") < 10**5
    run_study(study, tmp_path / "broken")
    assert read(tmp_path / "broken") == read(tmp_path / "whole")
