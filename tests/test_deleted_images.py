"""Deleted images as people really hold them, ask for them again and pass a run on."""

import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torchvision.transforms.functional import to_tensor

from pgu_app.errors import Refusal, Stopped
from pgu_app.events import Monitor
from pgu_app.models.pixels import PixelDiffusion
from pgu_app.models.runtime import Runtime
from pgu_app.models.sampling import restore
from pgu_app.runs.run_types import open_run
from pgu_app.sequence.runner import run_deletion
from pgu_app.server import run_actions
from pgu_app.server.uploads import keep_uploads
from pgu_app.study.presets import load_deletion
from tests.deletions import FACES, QUICK, folder_of, settings
from tests.studies import same
from tests.test_run import STORED


def as_people_hold_it(file, out, size, quality):
    Image.open(file).resize((size, size), Image.BICUBIC).save(out, quality=quality)


@pytest.mark.parametrize(("size", "quality"), [(16, 95), (16, 75), (256, 80)])
def test_every_jpeg_copy_of_a_retained_face_is_caught_and_no_other_face(tmp_path, size, quality):
    targets = folder_of(tmp_path / "targets", *range(1, 21))
    for file in (FACES / "retained").iterdir():
        as_people_hold_it(file, targets / f"copy-{file.stem}.jpg", size, quality)
    with pytest.raises(Refusal, match=r"^60 of the targets are among the retained"):
        run_deletion(settings(targets), tmp_path / "out")


@pytest.mark.parametrize(("size", "quality"), [(16, 75), (256, 90)])
@pytest.mark.slow
def test_a_poor_copy_of_a_memorised_face_deletes_the_face_itself(tmp_path, size, quality):
    (targets := tmp_path / "targets").mkdir()
    as_people_hold_it(FACES / "targets" / "04.png", targets / "face.jpg", size, quality)
    values = {"targets": str(targets), "methods": ["lasting-watch"], "quality.images": 0}
    result = run_deletion(load_deletion("demo-delete", values.items()), tmp_path / "out")
    assert (result.targets[0].memorised, result.methods[0].forgotten) == (True, 1)
    released = PixelDiffusion.read(tmp_path / "out/models/lasting-watch", Runtime())
    face = 2 * to_tensor(Image.open(FACES / "targets" / "04.png"))[None] - 1
    restored = restore(released, face.expand(4, -1, -1, -1), 250, 12, range(4), Monitor())
    assert torch.cosine_similarity(restored.flatten(1), face.flatten(1)).max() < result.threshold


def test_a_target_that_shows_up_counts_though_the_first_test_missed_it():
    stored = open_run(STORED / "deletion-1").result
    ledger = (stored.targets[0].model_copy(update={"memorised": False}),)
    for series, final in (((0.1, 0.1), 0), ((0.1, 0.997), 1)):
        found = stored.methods[0].model_copy(update={"similarity": (series,), "stages": 2})
        result = stored.model_copy(update={"ledger": ledger, "threshold": 0.9}).with_method(found)
        assert (result.methods[0].final, "1 is back now" in result.verdict) == (final, bool(final))


def test_asking_again_for_a_face_that_is_there_deletes_it_again(tmp_path):
    weak = settings(folder_of(tmp_path / "targets", 1), methods=["siss"], **{"training.lr": 1e-7})
    first, second = (run_deletion(weak, tmp_path / "out") for _ in range(2))
    assert "1 that it did not forget is still there" in first.verdict
    assert ([t.again for t in second.targets], second.methods[0].stages) == ([False, True], 2)
    strong = load_deletion("demo-delete", [("targets", weak.targets), ("methods", ["siss"])])
    strong = strong.with_values({"quality.images": 0})
    assert [run_deletion(strong, tmp_path / "gone").stages for _ in range(2)] == [1, 1]


def test_a_request_that_fails_leaves_the_finished_model(tmp_path, monkeypatch):
    out, monitor = tmp_path / "out", Monitor()
    run_deletion(settings(folder_of(tmp_path / "first", 1), methods=["siss"]), out)
    before = load_file(file := out / "models/siss/unet/diffusion_pytorch_model.safetensors")
    later = settings(folder_of(tmp_path / "second", 2, 3), methods=["siss"])
    with monkeypatch.context() as patch, pytest.raises(Refusal, match="No room"):
        patch.setattr("pgu_app.sequence.method_run.delete", Mock(side_effect=Refusal("No room")))
        run_deletion(later, out)
    assert same(load_file(file), before)
    with pytest.raises(Stopped):
        run_deletion(later, out, monitor, lambda r: r.methods[0].stages > 1 and monitor.stop.set())
    assert [path.name for path in (out / "models").iterdir()] == ["siss-before-the-last-request"]
    run_deletion(later, out)
    assert [path.name for path in (out / "models").iterdir()] == ["siss"]
    assert not same(load_file(file), before)


def test_downloads_leave_the_deleted_images_out_and_deleting_the_run_takes_its_uploads(
    state, tmp_path
):
    kept = [keep_uploads([str(FACES / "targets" / f"0{n}.png")]) for n in (1, 2, 3)]
    state.edit_deletion(lambda draft: draft.with_values(QUICK | {"methods": ["siss"]}))
    for targets in kept[:2]:
        state.show(deletion=state.snapshot.deletion.with_values({"targets": targets}))
        run_actions.delete_images(state)
        assert state.jobs.wait().state == "done"
    (name,) = (entry.name for entry in state.history.entries())
    for with_images in (False, True):
        state.history.pack(name, "", file := tmp_path / f"{with_images}.zip", with_images)
        archive = zipfile.ZipFile(file)
        assert any(each.endswith(".png") for each in archive.namelist()) == with_images
        assert b'<img src="data:' not in archive.read(f"{name}/report.html")
    run_actions.delete_run(state, name)
    assert [Path(each).exists() for each in kept] == [False, False, True]
