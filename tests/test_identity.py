"""A result belongs to its inputs, on every way back into a run."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from pgu_app import cache
from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.config.study_settings import Arm
from pgu_app.errors import Refusal, Stopped, describe
from pgu_app.events import Monitor
from pgu_app.sources import locate
from pgu_app.study.attacking import prepare_attack
from pgu_app.study.defending import hardened_weights
from pgu_app.study.preparing import prepare_study
from pgu_app.study.provenance import provenance_of
from pgu_app.study.runner import run_study, top_up
from pgu_app.sweep.runner import run_sweep
from tests.studies import SETS, TINY, pgu, quick_study, read
from tests.test_training_images import own_images

FILES = {
    "model.base": "assets:demo/base",
    "model.erased": "assets:demo/erased/golf-ball-esd-u.safetensors",
    "judge.classifier": "assets:demo/judges/objects",
    "judge.clip": "assets:demo/judges/clip",
    "concept.vocabulary": "assets:vocabulary/demo.yaml",
}


@pytest.fixture
def study(tmp_path, monkeypatch):
    """All its inputs are the user's own files, named from the folder that they are in."""
    monkeypatch.chdir(tmp_path)
    for key, source in FILES.items():
        (shutil.copytree if locate(source).is_dir() else shutil.copy)(locate(source), key)
    own_images(tmp_path / "mine")
    return quick_study(
        TINY | {key: key for key in FILES} | {"attack.images": "mine", "defences": ["none"]}
    )


def edit(file, old, new):
    data = Path(file).read_bytes()
    assert old in data
    Path(file).write_bytes(data.replace(old, new))


def touch_a_weight(file):
    data = bytearray(Path(file).read_bytes())
    data[-4] ^= 1
    Path(file).write_bytes(data)


def swap_the_model():
    shutil.copy(locate("assets:demo/erased/golf-ball-esd-x.safetensors"), "model.erased")


CHANGES = {
    "erased model has": swap_the_model,
    "base model has": lambda: touch_a_weight(next(Path("model.base/vae").glob("*.safetensors"))),
    "classifier has": lambda: touch_a_weight(next(Path("judge.classifier").glob("*.safetensors"))),
    "CLIP model has": lambda: touch_a_weight(next(Path("judge.clip").glob("*.safetensors"))),
    "vocabulary has": lambda: edit("concept.vocabulary", b"[house, tree]", b"[tree, house]"),
    "attack's images have": lambda: shutil.copy("mine/1 pearl/a.png", "mine/2 apple/c.png"),
}


def test_a_finished_run_and_its_top_up_notice_each_input_changed_under_its_name(study, tmp_path):
    result = run_study(study, Path("run"))
    shutil.copytree(tmp_path, saved := tmp_path.with_name(f"{tmp_path.name}-saved"))
    for name, change in CHANGES.items():
        change()
        with pytest.raises(Refusal, match=f"The {name} changed"):
            run_study(study, Path("run"))
        with pytest.raises(Refusal, match=f"The {name} changed"):
            top_up(Path("run"), 6, Path("more"), Monitor())
        shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    Path("model.base/README.md").write_text("Neither this nor a new name changes an input.")
    Path("model.erased").rename("moved")
    assert run_study(study.with_values({"model.erased": "moved"}), Path("run")) == result


def test_a_top_up_works_from_another_folder(study, tmp_path, monkeypatch):
    run_study(study, Path("run"))
    monkeypatch.chdir(tmp_path / "run")
    assert top_up(Path(), 6, tmp_path / "more", Monitor()).base.images == 6


def test_images_that_change_between_two_arms_are_not_compared(study):
    study, monitor = study.with_arms(Arm(defence="none"), Arm(defence="pgu")), Monitor()
    with pytest.raises(Stopped):
        run_study(
            study,
            Path("run"),
            monitor,
            lambda r: r.arms and r.arms[0].finished and monitor.stop.set(),
        )
    prepared = prepare_study(study, Monitor())
    CHANGES["attack's images have"]()
    with pytest.raises(Refusal, match="images have changed"):
        run_study(study, Path("run"))
    with pytest.raises(Refusal, match=r"c\.png has changed"):
        prepare_attack(prepared, Monitor())


def test_a_vocabulary_that_is_edited_after_loading_changes_no_record(study):
    prepared, arm = prepare_study(study, Monitor()), Arm(defence="redirect")
    CHANGES["vocabulary has"]()
    assert json.loads(provenance_of(prepared, arm)["settings"])["arm"]["substitute"] == "house"
    with pytest.raises(Refusal, match="vocabulary has changed"):
        hardened_weights(prepared, arm, Monitor())


@pytest.mark.parametrize("lacks", [["inputs"], ["inputs", "hashes"]])
@pytest.mark.parametrize("status", ["done", "stopped"])
def test_a_run_of_an_earlier_release_is_held_to_the_hashes_that_it_has(study, lacks, status):
    study = study.with_values({"model.eraser": None})
    run_study(study, out := Path("run"))
    older = {key: value for key, value in read(out).items() if key not in lacks}
    (out / "result.json").write_text(json.dumps(older | {"status": status}))
    touch_a_weight("model.erased")
    with pytest.raises(Refusal, match="erased model has changed"):
        run_study(study, out)


def test_a_sweep_never_mixes_two_models(study):
    study = study.with_values({"sweep": {"seed": [0, 1], "confirm": 0}})

    def swap_after_a_cell(result):
        if result.cells[0].status == "done":
            swap_the_model()

    result = run_sweep(study, Path("sweep"), publish=swap_after_a_cell)
    assert [cell.status for cell in result.cells] == ["done", "failed"]
    assert "erased model changed" in result.cells[1].error
    with pytest.raises(Refusal, match="erased model has changed"):
        run_sweep(study, Path("sweep"))


def test_a_damaged_entry_of_the_right_size_is_computed_again(own_cache):
    cached_tensors(key := ("latents", 1), lambda: {"w": torch.ones(100)})
    touch_a_weight(cache.recall(key))
    assert cached_tensors(key, lambda: {"w": torch.zeros(100)})["w"].equal(torch.zeros(100))


def test_a_cut_result_is_called_damaged_and_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {
        "HOME": tmp_path / "home",
        "USERPROFILE": tmp_path / "home",
        "PGU_CACHE": "~/c",
    }.items():
        monkeypatch.setenv(name, str(value))
    pgu(*(command := ["attack", "demo-golf-ball", *SETS, "--out=~/r"]))
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["c", "r"]
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    (file := tmp_path / "home/r/result.json").write_bytes(file.read_bytes()[:500])
    assert "is damaged or cut short" in pgu(*command, code=1)
    file.unlink()
    assert "is missing" in pgu(*command, code=1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs Linux's full device.")
@pytest.mark.parametrize("opened", [False, True])
def test_a_full_disk_is_named_whatever_pytorch_makes_of_it(opened):
    with pytest.raises((RuntimeError, OSError)) as caught, open("/dev/full", "wb", 0) as file:  # noqa: PTH123
        torch.save(torch.ones(10**6), file if opened else "/dev/full")
    assert "The disk is full" in describe(caught.value)
