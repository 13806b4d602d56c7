"""Each test holds one thing that ui/gradio_internals.py assumes against Gradio itself."""

import asyncio
import inspect
import time
from types import SimpleNamespace

import gradio as gr
import plotly.graph_objects as go
import pytest
from gradio.helpers import special_args
from gradio.routes import App
from gradio.state_holder import SessionState

from pgu_app.sources import ROOT
from pgu_app.ui import gradio_internals as internals

FIGURE = go.Figure(go.Scatter(y=[1, 2]))


def sent(kind, plot):
    with kind() as page:
        shown = gr.HTML(), gr.Plot(), gr.Button(), gr.Slider(), gr.Textbox(), gr.Number()
        page.load(lambda: None, None, list(shown))
    values = "<p>", gr.update(value=plot), gr.update(interactive=False), 3, gr.update(value="a")
    changes = dict(zip(shown, values, strict=False))
    return asyncio.run(page.postprocess_data(page.fns[0], changes, SessionState(page)))


def test_the_page_sends_what_gradio_would():
    ours = sent(internals.Page, internals.plot_value(FIGURE.to_json()))
    assert ours == sent(gr.Blocks, FIGURE)


def received(kind):
    with kind() as page:
        read = [gr.State("held"), gr.Radio(["a"]), gr.CheckboxGroup(["a"]), gr.Number()]
        page.load(lambda *values: None, read, preprocess=False)
    return asyncio.run(page.preprocess_data(page.fns[0], [None, "b", ["c"], 7], SessionState(page)))


def test_a_raw_listener_gets_what_gradio_would_give_it():
    assert received(internals.Page) == received(gr.Blocks) == ["held", "b", ["c"], 7]


@pytest.mark.parametrize("name", ["preprocess_data", "postprocess_data"])
def test_gradio_calls_the_methods_that_the_page_replaces(name):
    ours, theirs = (inspect.signature(getattr(k, name)) for k in (internals.Page, gr.Blocks))
    assert list(ours.parameters) == list(theirs.parameters)
    assert f"self.{name}(" in inspect.getsource(gr.Blocks.process_api)


def test_an_idle_queue_waits_as_long_as_it_is_told(monkeypatch):
    page, waits = gr.Blocks().queue(), []
    internals.calm_queue(page)
    queue = page._queue

    async def sleep(seconds):
        waits.append(seconds)
        queue.stopped = True

    monkeypatch.setattr("gradio.queueing.asyncio.sleep", sleep)
    for loop in (queue.start_processing, queue.start_progress_updates):
        queue.stopped = False
        asyncio.run(loop())
    assert waits == [0.1, 0.1]


def test_a_file_in_the_served_folder_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "served"))
    with gr.Blocks() as page:
        button = gr.DownloadButton()
    (file := internals.served_folder(page) / "model.zip").parent.mkdir()
    file.write_bytes(b"weights")
    assert button.move_resource_to_block_cache(file) == str(file)


@pytest.mark.parametrize("seconds_left", [60, -60])
def test_the_hubs_user_is_the_one_that_gradio_gives_a_handler(seconds_left):
    def handler(profile: gr.OAuthProfile | None): ...

    user = {"name": "A", "preferred_username": "owner", "profile": "", "picture": ""}
    session = {"oauth_info": {"userinfo": user, "expires_at": time.time() + seconds_left}}
    ours = internals.hub_user(session)
    request = SimpleNamespace(session=session, scope={"session": session})
    (profile,), *_ = special_args(handler, [], gr.Request(request))
    assert ours == (profile and profile.username) == ("owner" if seconds_left > 0 else None)


def test_gradio_has_no_new_route_that_a_visitor_could_reach():
    paths = {path.rstrip("/") for path in App.create_app(gr.Blocks()).openapi()["paths"]}
    inside = {p.removeprefix(internals.API) for p in paths if p.startswith(internals.API)}
    assert internals.UPLOAD in paths
    assert "run/{api_name}" in inside
    assert {route for route in inside if route.startswith(internals.FOR_VISITORS)} == {
        "app_id", "heartbeat/{session_hash}", "info", "queue/data", "queue/join", "queue/status",
        "startup-events",
    }  # fmt: skip
    assert {path.split("/")[1] for path in paths if path} == {
        "assets", "config", "favicon.ico", "gradio_api", "login", "logout", "manifest.json",
        "monitoring", "pwa_icon", "robots.txt", "static", "svelte", "theme.css",
    }  # fmt: skip


def test_a_space_gets_a_gradio_that_these_tests_have_run_on():
    line = ".".join(gr.__version__.split(".")[:2])
    assert f"sdk_version: {line}." in (ROOT / "README.md").read_text(encoding="utf-8")
