"""The Hugging Face hub's downloads, plain and through Xet, served from a folder."""

import hashlib
import json
import shutil
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

COMMIT = "a" * 40
CHUNK = 2**16


def _tag(file):
    return hashlib.sha256(f"{file}{file.stat().st_mtime_ns}".encode()).hexdigest()


def _xorb(file):
    """Each chunk follows its format's version, its stored size, no compression and its size."""
    with file.open("rb") as opened:
        while chunk := opened.read(CHUNK):
            size = len(chunk).to_bytes(3, "little")
            yield b"\0" + size + b"\0" + size + chunk


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, server = unquote(urlsplit(self.path).path), self.server
        server.asked += 1
        if path.startswith(("/xet/", "/v1/", "/v2/")):
            return self._xet(path)
        repo, _, file = path.removeprefix("/api/models").lstrip("/").partition("/resolve/")
        folder = server.root / repo
        if "gated" in repo:
            return self._begin(401, 0, {"X-Error-Code": "GatedRepo"})
        if not folder.is_dir() or server.down:
            return self._begin(404, 0)
        if not file:
            files = [
                {"rfilename": str(f.relative_to(folder)), "size": f.stat().st_size}
                for f in folder.rglob("*.*")
            ]
            return self._json({"id": repo, "siblings": files})
        return self._file(folder, file.partition("/")[2])

    do_HEAD = do_GET

    def _file(self, folder, name):
        file, server = folder / name, self.server
        if not file.is_file():
            return self._begin(404, 0, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        server.sent.add(name)
        headers = {"X-Repo-Commit": COMMIT, "ETag": _tag(file)}
        if server.xet and file.suffix == ".safetensors":
            server.by_hash[_tag(file)] = file
            headers |= {"X-Xet-Hash": _tag(file), "X-Xet-Refresh-Route": f"{server.url}/xet/token"}
        self._begin(200, file.stat().st_size, headers)
        if self.command == "GET":
            with file.open("rb") as opened:
                shutil.copyfileobj(opened, self.wfile)
        return None

    def _xet(self, path):
        server, (route, _, name) = self.server, path.rpartition("/")
        if name == "token":
            return self._json(
                {"casUrl": server.url, "accessToken": "x", "exp": 2**32},
                {
                    "X-Xet-Cas-Url": server.url,
                    "X-Xet-Access-Token": "x",
                    "X-Xet-Token-Expiration": 2**32,
                },
            )
        if route not in ("/v1/reconstructions", "/xet/xorb"):
            return self._begin(404, 0)
        size = (file := server.by_hash[name]).stat().st_size
        chunks = {"start": 0, "end": -(-size // CHUNK)}
        stored = size + 8 * chunks["end"]
        if route == "/xet/xorb":
            self._begin(206, stored, {"Content-Range": f"bytes 0-{stored - 1}/{stored}"})
            with suppress(OSError):
                for chunk in _xorb(file):
                    self.wfile.write(chunk)
                    server.streamed += len(chunk)
                    time.sleep(server.pause)
            server.hung_up.set()
            return None
        if not self.headers.get("Range", "bytes=0-").startswith("bytes=0-"):
            return self._begin(416, 0)
        place = {
            "url": f"{server.url}/xet/xorb/{name}",
            "url_range": {"start": 0, "end": stored - 1},
        }
        return self._json(
            {
                "offset_into_first_range": 0,
                "terms": [{"hash": name, "unpacked_length": size, "range": chunks}],
                "fetch_info": {name: [{"range": chunks, **place}]},
            }
        )

    def _json(self, data, headers=None):
        self._begin(200, len(body := json.dumps(data).encode()), headers)
        if self.command == "GET":
            self.wfile.write(body)

    def _begin(self, status, size, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": size, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """`root` has a folder OWNER/NAME for each repository."""

    down = xet = False
    asked = 0
    pause = streamed = 0
    """Seconds between Xet's chunks, and their bytes so far."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.sent, self.by_hash, self.hung_up = set(), {}, threading.Event()


@contextmanager
def serving(root, cache):
    """Within the block, this process and those that it starts fetch from `root` into `cache`."""
    with Hub(root) as hub, pytest.MonkeyPatch.context() as patch:
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        patch.setattr(constants, "ENDPOINT", hub.url)
        patch.setattr(constants, "HF_HUB_CACHE", str(cache))
        patch.setattr(constants, "HF_HUB_DISABLE_XET", False)
        patch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        patch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
        patch.setenv("HF_ENDPOINT", hub.url)
        patch.setenv("HF_HUB_CACHE", str(cache))
        patch.setenv("HF_XET_CACHE", str(cache / "xet"))
        patch.setenv("HF_HUB_DISABLE_XET", "0")
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
