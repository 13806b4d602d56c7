"""Who can do what, against servers of our own on 127.0.0.1."""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

import httpx
import itsdangerous
import psutil
import pytest
from playwright.sync_api import expect

from pgu_app.errors import Refusal
from pgu_app.runs.history import Viewer
from pgu_app.server import visitors
from pgu_app.sources import data_folder
from pgu_app.study.check import Check
from pgu_app.study.presets import opening_preset
from pgu_app.ui.page import serve
from tests.browsing import click, photograph
from tests.studies import QUICK_LINES
from tests.test_run import STORED


@contextmanager
def served(state):
    with (
        closing(serve(state, server_name="127.0.0.1", quiet=True)) as page,
        httpx.Client(base_url=page.local_url, trust_env=False) as client,
    ):
        yield page, client


def stored(state):
    for name in ("shown", "private"):
        shutil.copytree(STORED / "run-1", state.history.root / name)
    state.history.publish("shown", True)


def fire(client, function, session=None):
    """Call a listener as the page's own script does, and return all that comes back."""
    values = [None if w.stateful else getattr(w, "value", None) for w in function.inputs]
    body = {"data": values, "fn_index": function._id, "session_hash": session or f"s{time.time()}"}
    if not function.queue:
        return client.post("gradio_api/run/predict", json=body).text
    client.post("gradio_api/queue/join", json=body).raise_for_status()
    return client.get("gradio_api/queue/data", params={"session_hash": body["session_hash"]}).text


def test_locally_no_other_page_or_name_reaches_the_app(state):
    with served(state) as (_, client):
        own = str(client.base_url).rstrip("/")
        assert client.get("/", headers={"origin": own}).status_code == 200
        assert "frame-ancestors 'self'" in client.get("/").headers["content-security-policy"]
        for headers in (
            {"origin": "https://other.example"},
            {"origin": "http://127.0.0.1:1"},
            {"origin": "null"},
            {"host": "other.example"},
            {"x-forwarded-for": "192.0.2.1"},
            {"sec-fetch-site": "cross-site"},
        ):
            assert client.post("gradio_api/queue/join", json={}, headers=headers).status_code == 403
        assert client.post("gradio_api/queue/join", json={"data": ["x" * 10**6]}).status_code == 413


def test_a_watching_page_is_sent_only_what_has_changed(state):
    def sent():
        data = json.loads(fire(client, refresh, "watcher"))["data"]
        pairs = zip(refresh.outputs, data, strict=True)
        return {w.elem_id or w: v for w, v in pairs if v not in (None, {"__type__": "update"})}

    with served(state) as (page, client):
        refresh, arrive = sorted(page.fns.values(), key=lambda each: len(each.outputs))[-2:]
        fire(client, arrive, "watcher")
        assert len(sent()) == len(["the strip", "Stop"])
        state.show(checks=(Check("A check", True, "Its detail.", 0),))
        assert "Its detail." in sent()["checks"]
        assert "checks" not in sent()


def test_no_listener_gives_a_visitor_the_owners_things(state, monkeypatch):
    monkeypatch.setenv("PGU_SHARED", "1")
    monkeypatch.setattr(state.visitors, "join", lambda viewer: None)
    stored(state)
    state.jobs.start("A secret job", lambda monitor: monitor.stop.wait())
    with served(state) as (page, client):
        answers = [fire(client, function) for function in page.fns.values() if function.fn]
        assert sum("Sign in first" in answer for answer in answers) > 30
        everything = "".join([*answers, client.get("/").text])
        assert "shown" in everything
        assert not any(
            word in everything for word in (" · private", "A secret job", str(state.history.root))
        )
        assert state.jobs.status.running
        assert [entry.published for entry in state.history.entries(fresh=True)].count(True) == 1
        assert client.get("pgu/runs/shown/animation.gif").status_code == 200
        for path in ("private/animation.gif", "shown/settings.yaml", "shown/run.zip"):
            assert client.get(f"pgu/runs/{path}").status_code == 404
        assert client.post("gradio_api/upload", files={"files": b"x"}).status_code == 403

        assert client.post("pgu/sign-in", data={"key": "a guess"}).status_code == 403
        with (data_folder() / "keys.txt").open("a", encoding="utf-8") as keys:
            keys.write("a colleague their-own-long-key\r\n")
        client.post("pgu/sign-in", data={"key": "their-own-long-key"})
        assert client.get("pgu/runs/private/settings.yaml").status_code == 200
        (data_folder() / "keys.txt").write_text("owner another\n")
        assert client.get("pgu/runs/private/settings.yaml").status_code == 404


def test_on_a_space_only_the_owner_and_named_users_are_trusted(state, monkeypatch):
    space = {
        "SPACE_ID": "Maker/pgu",
        "SYSTEM": "spaces",
        "SPACE_AUTHOR_NAME": "Maker",
        "PGU_USERS": "a, b",
    }
    for name, value in (space | {"OAUTH_CLIENT_ID": "id", "ACCELERATOR": "cpu-basic"}).items():
        monkeypatch.setenv(name, value)
    for name in ("OAUTH_CLIENT_ID", "OAUTH_CLIENT_SECRET", "OAUTH_SCOPES"):
        monkeypatch.setattr(f"gradio.oauth.{name}", "id")
    monkeypatch.setattr("gradio.oauth.OPENID_PROVIDER_URL", "http://127.0.0.1")
    stored(state)

    def status(user, secret="id", seconds=60):
        info = {"userinfo": {"preferred_username": user}, "expires_at": time.time() + seconds}
        signer = itsdangerous.TimestampSigner(hashlib.sha256(f"{secret}-v4".encode()).hexdigest())
        cookie = signer.sign(base64.b64encode(json.dumps({"oauth_info": info}).encode())).decode()
        return client.get(
            "pgu/runs/private/settings.yaml", headers={"cookie": f"session={cookie}"}
        ).status_code

    with served(state) as (_, client):
        assert [status(user) for user in ("maker", "b", "c", "")] == [200, 200, 404, 404]
        assert status("maker", secret="other") == status("maker", seconds=-1) == 404
    assert opening_preset() == "demo-golf-ball"
    monkeypatch.setenv("ACCELERATOR", "t4-small")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert opening_preset() == "sd14-golf-ball-quick"


@pytest.mark.slow
def test_a_visitor_watches_what_is_published_and_runs_their_own_demo(browser, state, monkeypatch):
    monkeypatch.setenv("PGU_SHARED", "1")
    monkeypatch.setattr(visitors, "SETTINGS", [*QUICK_LINES, "defences=[none]"])
    stored(state)
    with served(state) as (server, _), browser.new_context() as context:
        page = context.new_page()
        page.goto(server.local_url)
        expect(page.locator(".pgu-show")).to_have_attribute("data-run", "shown")
        expect(page.get_by_role("tab")).to_have_count(0)
        page.get_by_label("Run", exact=True).click()
        page.get_by_role("option", name="shown").click()
        click(page, "Run the demo for me")
        expect(page.locator("#visiting")).to_contain_text("Your demo is running")
        others = [Viewer(str(n), False) for n in range(visitors.QUEUE)]
        for other in others[1:]:
            state.visitors.join(other)
        with pytest.raises(Refusal, match="queue is full"):
            state.visitors.join(others[0])
        for other in others:
            state.visitors.leave(other)
        expect(page.locator(".pgu-show")).to_contain_text("other things: apple")
        expect(page.locator("#visiting")).not_to_contain_text("Your demo")
        photograph(page, "visitor")
        assert [entry.name for entry in state.history.entries(others[0], fresh=True)] == ["shown"]
        click(page, "Delete my runs")
        expect(page.locator(".pgu-show")).to_have_attribute("data-run", "shown")

        page.get_by_text("Sign in", exact=True).click()
        page.get_by_label("Your key").fill((data_folder() / "keys.txt").read_text().split()[1])
        click(page, "Sign in with this key")
        expect(page.get_by_role("button", name="Run the whole demo")).to_be_visible()
    assert len(state.history.entries(fresh=True)) == 2


def test_a_visitor_cannot_delete_their_run_once_it_is_published(state):
    stored(state)
    visitor = Viewer("someone", False)
    for name in ("shown", "private"):
        (state.history.root / name / ".visitor").write_text(visitor.name)
    with pytest.raises(Refusal, match="has published"):
        state.visitors.forget(visitor)
    with pytest.raises(Refusal, match="has published"):
        state.history.delete("shown", visitor)
    assert [entry.name for entry in state.history.entries(fresh=True)] == ["shown"]


def test_a_visitors_demo_ends_with_a_server_that_is_killed(tmp_path):
    script = (
        "import sys, time; from pathlib import Path;"
        "from pgu_app.runs.history import History, Viewer;"
        "from pgu_app.server.visitors import Visitors;"
        "Visitors(History(Path(sys.argv[1]))).join(Viewer('someone', False)); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path]) as server:
        while not (demos := psutil.Process(server.pid).children()):
            assert server.poll() is None
            time.sleep(0.1)
        server.kill()

    def ended(demo):
        with suppress(psutil.NoSuchProcess):
            return demo.status() == psutil.STATUS_ZOMBIE
        return True

    while not ended(demos[0]):
        time.sleep(0.1)
    assert not list(tmp_path.glob("*/report.html")), "It went on to its end."
