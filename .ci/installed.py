"""Checks that an installed `pgu` serves the page and runs the demo, from the working folder."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pgu_app

assert "site-packages" in pgu_app.__file__, pgu_app.__file__
with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
os.environ |= {"PGU_DATA": "data", "PGU_CACHE": "cache", "GRADIO_SERVER_PORT": str(port)}
short = ["defences=[none]", "attack.curriculum=[pearl]", "attack.epochs=1", "judge.images=8"]
with subprocess.Popen(["pgu"]) as server:
    try:
        changes = [word for setting in short for word in ("--set", setting)]
        subprocess.run(["pgu", "run", "demo-golf-ball", *changes, "--out", "run"], check=True)
        page, deadline = b"", time.monotonic() + 60
        while not page and time.monotonic() < deadline:
            with suppress(OSError):
                page = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}").read()
            time.sleep(0.2)
    finally:
        server.terminate()
assert b"Run the whole demo" in page
assert json.loads(Path("run/result.json").read_bytes())["base"]["hits"] >= 7
