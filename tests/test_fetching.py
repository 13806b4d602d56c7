"""Hub downloads, against a stand-in for the hub on 127.0.0.1."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

from pgu_app.errors import Refusal, Stopped
from pgu_app.events import Monitor
from pgu_app.models.checkpoints import open_checkpoint
from pgu_app.models.hub import fetch
from pgu_app.models.weights import select
from pgu_app.sources import locate
from pgu_app.study.runner import run_study
from tests import producers as make
from tests.studies import DEMO, pgu, quick_study, same

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path).removeprefix("/api/models")
        repo, _, file = path.lstrip("/").partition("/resolve/")
        folder = self.server.root / repo
        if "gated" in repo:
            return self.answer(401, b"", {"X-Error-Code": "GatedRepo"})
        if not folder.is_dir() or self.server.down:
            return self.answer(404, b"", {})
        if not file:
            files = [{"rfilename": str(f.relative_to(folder))} for f in folder.rglob("*.*")]
            return self.answer(200, json.dumps({"id": repo, "siblings": files}).encode(), {})
        self.server.sent.add(name := file.partition("/")[2])
        body = (folder / name).read_bytes()
        return self.answer(
            200, body, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}
        )

    do_HEAD = do_GET

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.sent, server.down = tmp_path / "hub", set(), False
        shutil.copytree(locate(DEMO), server.root / "lab" / "base")
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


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
