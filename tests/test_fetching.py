"""Hub downloads, against a stand-in for the hub on 127.0.0.1."""

import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from diffusers import UNet2DModel

from pgu_app.checkpoints.hub import fetch
from pgu_app.checkpoints.opening import open_checkpoint
from pgu_app.checkpoints.weights import select
from pgu_app.errors import Refusal, Stopped
from pgu_app.events import Monitor
from pgu_app.sequence.requests import load_model
from pgu_app.sources import locate
from pgu_app.study.presets import load_deletion
from pgu_app.study.runner import run_study
from tests import producers as make
from tests.studies import pgu, quick_study, same


def test_a_pipeline_comes_without_its_copies_code_and_safety_checker(hub, tmp_path):
    folder = hub.root / "lab" / "base"
    (folder / "safety_checker").mkdir()
    extras = {
        "model.ckpt",
        "pipeline.py",
        "unet/diffusion_pytorch_model.bin",
        "unet/diffusion_pytorch_model.fp16.safetensors",
        "unet/diffusion_pytorch_model.non_ema.safetensors",
        "safety_checker/config.json",
        "safety_checker/model.safetensors",
    }
    for name in extras:
        (folder / name).write_text("{}")
    reports = []
    assert (fetch("lab/base", Monitor(reports.append)) / "model_index.json").exists()
    assert hub.sent.isdisjoint(extras)
    size = (folder / "unet/diffusion_pytorch_model.safetensors").stat().st_size
    assert ("Downloading lab/base", size, size) in [(r.task, r.done, r.total) for r in reports]

    pgu(
        "export",
        make.uce(tmp_path)[0],
        "--base",
        "lab/base",
        "--format",
        "diffusers",
        "--out",
        tmp_path / "out",
    )
    assert (tmp_path / "out" / "safety_checker" / "model.safetensors").exists()
    hub.down = True
    assert (fetch("lab/base", Monitor()) / "vae" / "config.json").exists()


def test_a_checkpoint_is_named_by_its_repository_its_path_or_its_link(hub):
    (folder := hub.root / "lab" / "erased" / "my models").mkdir(parents=True)
    _, changes = make.uce(folder)
    link = "https://huggingface.co/lab/erased/blob/main/my%20models/uce.safetensors?download=true"
    for name in ("lab/erased", "lab/erased/my models/uce.safetensors", link):
        found = open_checkpoint(name, "lab/base", None, Monitor())
        assert same(select(found.weights, "unet"), make.state("unet") | changes)
    make.esd_v2(folder, base_model_id="lab/other-base")
    with pytest.raises(Refusal, match=r"several models: esd\.safetensors, uce\.safetensors"):
        fetch("lab/erased", Monitor())
    with pytest.raises(Refusal, match="holds changes to lab/other-base"):
        open_checkpoint("lab/erased/my models/esd.safetensors", "lab/base", None, Monitor())


def test_a_missing_or_gated_model_is_named(hub, tmp_path):
    assert "the hub did not serve it" in pgu("inspect", "lab/nothing", code=1)
    with pytest.raises(Refusal, match=r"accept its terms .* HF_TOKEN"):
        run_study(quick_study({"attack.images": "lab/gated"}), tmp_path / "run")


def test_stop_ends_a_download(hub):
    monitor = Monitor(lambda now: now.done and monitor.stop.set())
    with pytest.raises(Stopped):
        fetch("lab/base", monitor)
    assert "vae/diffusion_pytorch_model.safetensors" not in hub.sent


@pytest.mark.parametrize("weights", ["safetensors", "bin"])
def test_a_flat_repository_with_a_folder_of_pictures_gives_its_weights(hub, weights):
    """The layout of google/ddpm-cifar10-32 and google/ddpm-celebahq-256."""
    folder, faces = hub.root / "lab" / "flat", locate("assets:demo/faces/model")
    (folder / "images").mkdir(parents=True)
    shutil.copy(locate("assets:demo/faces/targets/01.png"), folder / "images")
    for file in (*faces.glob("*.json"), *faces.glob("*/*.json")):
        shutil.copy(file, folder)
    unet = UNet2DModel.from_pretrained(faces / "unet")
    unet.save_pretrained(folder, safe_serialization=weights == "safetensors")
    model, _ = load_model(load_deletion("cifar10-delete", [("model", "lab/flat")]), Monitor())
    assert same(model.weights, unet.state_dict())
    assert not any(name.startswith("images") for name in hub.sent)


def test_stop_ends_a_xet_download_and_the_next_one_is_whole(hub):
    (folder := hub.root / "lab" / "large").mkdir()
    (folder / "model.safetensors").write_bytes(data := random.Random(0).randbytes(2**25))
    hub.xet, hub.pause = True, 0.05
    monitor = Monitor()
    with ThreadPoolExecutor(1) as pool:
        download = pool.submit(fetch, "lab/large/model.safetensors", monitor)
        while not (hub.streamed or download.done()):
            time.sleep(0.01)
        monitor.stop.set()
        assert isinstance(download.exception(), Stopped)
    hub.hung_up.wait()
    assert 0 < hub.streamed < len(data)
    hub.pause = 0
    assert fetch("lab/large/model.safetensors", Monitor()).read_bytes() == data
    assert hub.streamed > len(data)


def test_a_download_that_the_disk_cannot_hold_is_refused_before_it_starts(hub, monkeypatch):
    monkeypatch.setattr("pgu_app.cache.free_disk", lambda path: 10**6)
    with pytest.raises(Refusal, match="The disk is full"):
        fetch("lab/base", Monitor())
    assert not hub.sent
