"""The page: a status strip over the tabs, all drawn from what the server shows each viewer."""

import asyncio
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import gradio as gr
from starlette.middleware import Middleware
from starlette.routing import Route

from pgu_app.runs.history import Viewer
from pgu_app.server.jobs import JobStatus
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ServerState
from pgu_app.sources import data_folder
from pgu_app.startup import load_engine
from pgu_app.ui import (
    attack_tab,
    compare_tab,
    delete_tab,
    downloads,
    harden_tab,
    history_tab,
    model_tab,
    present_tab,
    retain_tab,
)
from pgu_app.ui.form import Form
from pgu_app.ui.gate import LARGEST_UPLOAD, Access, Gate, sign_out
from pgu_app.ui.gradio_internals import Page, calm_queue, served_folder
from pgu_app.ui.run_view import pictures_at
from pgu_app.ui.view import QUIET, Tab, View, html, inbox, on, page_template, panel, viewer_of
from pgu_app.ui.wiring import Wiring

STEPS = {"model": model_tab, "retain": retain_tab, "harden": harden_tab, "attack": attack_tab}
OTHERS = {
    "present": present_tab,
    "compare": compare_tab,
    "history": history_tab,
    "delete images": delete_tab,
}
"""These are drawn only while they are open."""
# Gradio bundles these weights of the font, so the page asks no other host for it.
THEME = gr.themes.Base(
    primary_hue="blue",
    font=[gr.themes.LocalFont("IBM Plex Sans", weights=(400, 700)), "sans-serif"],
).set(body_text_color_subdued="*neutral_500")


@dataclass(frozen=True, eq=False)
class Sent:
    """What one open page was last sent, and for each tab the snapshot that it was drawn from."""

    snapshot: Snapshot
    running: bool
    drawn: Mapping[str, Snapshot]
    enabled: Mapping[Any, bool]


def build_page(state: ServerState) -> gr.Blocks:
    with Page(title="PGU Studio", analytics_enabled=False, delete_cache=(3600, 86400)) as page:
        with gr.Row(elem_id="heading"):
            gr.Markdown("## PGU Studio · does an erased concept stay erased after fine-tuning?")
            account = panel("account")
        with gr.Row(elem_id="strip"):
            strip = panel("status")
            stop = gr.Button("Stop", variant="stop", scale=0, min_width=90)
        built: dict[str, Tab] = {}
        frames, wiring = {}, Wiring()
        stale = wiring.stale
        forms = study_form, deletion_form = (
            Form(state, "draft", wiring),
            Form(state, "deletion", wiring),
        )
        with gr.Tabs(elem_id="tabs") as tabs:
            for number, (name, module) in enumerate((STEPS | OTHERS).items(), 1):
                title = f"{number}. {name.capitalize()}" if name in STEPS else name.capitalize()
                with gr.Tab(title, id=name, render_children=True) as frames[name]:
                    form = deletion_form if module is delete_tab else study_form
                    built[name] = module.build(state, form, tabs)
        for form in forms:
            form.connect()
        views = [view for tab in built.values() for view in tab.views]
        seen, shown = gr.State(), gr.State("model")
        point, popup = inbox("point"), panel("popup")
        gr.HTML(html("download_errors"), padding=False, elem_id="download-errors")

        def progress(now: Snapshot, status: JobStatus) -> dict[Any, Any]:
            """Every answer has these, so that Stop depends on nothing else being drawn."""
            error = deletion_form.in_its_words(study_form.in_its_words(status.error))
            stoppable = gr.update(interactive=status.running or bool(now.visitors))
            return {strip: html("strip", now, status, error), stop: stoppable}

        async def poll(last: Sent | None, request: gr.Request) -> Any:
            """Answer when there is news, or after about two seconds with the job's progress.

            Each answer costs the browser a tenth of a second, which a job on the same CPU loses.
            """
            viewer = viewer_of(request)
            for _ in range(9):
                status, now = state.status_for(viewer), state.seen_by(viewer)
                # A page with no state is still arriving; a second drawing would wipe its form.
                if last and (not now.same(last.snapshot) or last.running != status.running):
                    return progress(now, status) | wiring.draw_again()
                await asyncio.sleep(0.2)
            return progress(now, status)

        def refresh(viewer: Viewer, values: dict[Any, Any]) -> dict[Any, Any]:
            fields: dict[Any, Any] = {}
            for form in forms if viewer.trusted else ():
                fields |= form.exchange(values)
            # The status is read first: a job that has ended has published everything it will.
            status, now, last = state.status_for(viewer), state.seen_by(viewer), values[seen]
            names = dict.fromkeys([*STEPS, values[shown]] if viewer.trusted else ["present"])
            drawn, idle = dict(last.drawn) if last else {}, not status.running
            was = dict(last.enabled) if last else {}
            enabled, updates = dict(was), progress(now, status) | fields
            for name in names:
                enabled |= {b.widget: idle and b.usable(now) for b in built[name].buttons}
                for view in built[name].views:
                    for widget, value in view.updates(now, drawn.get(name), values).items():
                        merge = isinstance(value, dict) and widget in updates
                        updates[widget] = updates[widget] | value if merge else value
                drawn[name] = now
            for widget, usable in enabled.items() - was.items():
                updates[widget] = updates.get(widget, {}) | gr.update(interactive=usable)
            return updates | {seen: Sent(now, status.running, drawn, enabled)}

        def arrive(viewer: Viewer, values: dict[Any, Any]) -> dict[Any, Any]:
            """After a reload, go back to the attack if there is one."""
            updates = refresh(viewer, values | {seen: None}) | {account: html("account", viewer)}
            if viewer.trusted:
                back = {tabs: gr.Tabs(selected="attack")} if state.snapshot.charted else {}
                return updates | back
            return updates | {tabs: gr.Tabs(selected="present")}

        def turn_to(name: str, viewer: Viewer) -> tuple[str, float]:
            return name, time.time()

        def redraw(view: View, viewer: Viewer, values: dict[Any, Any]) -> dict[Any, Any]:
            allowed = viewer.trusted or view in built["present"].views
            return view.updates(state.seen_by(viewer), None, values) if allowed else gr.skip()

        buttons = [button.widget for tab in built.values() for button in tab.buttons]
        widgets = [*(widget for view in views for widget in view.outputs), *buttons]
        widgets += [widget for form in forms for widget in form.widgets]
        outputs = list(dict.fromkeys([seen, stop, strip, *widgets]))
        inputs = {seen, shown, *(widget for view in views for widget in view.reads)}
        inputs |= {each for form in forms for each in form.inputs}
        wiring.on(page.load, arrive, inputs, [*outputs, tabs, account], public=True)
        gr.Timer(1).tick(poll, seen, [strip, stop, stale], trigger_mode="once", **QUIET)
        wiring.on(
            [stale.change, wiring.edited.change],
            lambda viewer, values: refresh(viewer, values) if values[seen] else gr.skip(),
            inputs,
            outputs,
            queue=False,
            public=True,
        )
        for name, frame in frames.items():
            on(frame.select, partial(turn_to, name), None, [shown, stale], queue=False, public=True)
        for view in filter(lambda view: view.follows, views):
            changes = [widget.change for widget in view.reads]
            again = partial(redraw, view)
            on(changes, again, {*view.reads}, view.outputs, queue=False, public=True, raw=True)
        on(
            point.change,
            lambda text: (
                pictures_at(state.history, text.partition(" ")[2]) + f"<!--{time.time()}-->"
            ),
            point,
            popup,
        )
        on(stop.click, state.stop)
    return page


def serve(state: ServerState, **address: Any) -> gr.Blocks:
    """Start the server and return. GRADIO_SERVER_NAME and GRADIO_SERVER_PORT set its address."""
    page, access = build_page(state), Access.of(address.get("server_name"), data_folder())
    state.served = served_folder(page)
    calm_queue(page.queue(max_size=256))
    routes = [
        Route(downloads.ROUTE, partial(downloads.download, state.history)),
        Route("/pgu/sign-in", access.sign_in, methods=["POST"]),
        Route("/pgu/sign-out", sign_out, methods=["POST"]),
    ]
    page.launch(
        theme=THEME,
        css=page_template("page.css").render(),
        head=f"<script>{page_template('page.js').render()}</script>",
        footer_links=[],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        mcp_server=False,
        max_file_size=LARGEST_UPLOAD,
        state_session_capacity=1000,
        prevent_thread_lock=True,
        app_kwargs={"middleware": [Middleware(Gate, access=access)], "routes": routes},
        **address,
    )
    return page


def launch() -> None:
    """Serve the page until the process is interrupted."""
    with closing(ServerState()) as state:
        page = serve(state)
        # The engine takes seconds to import, which can pass while the user reads the first screen.
        threading.Thread(target=load_engine, daemon=True).start()
        page.block_thread()
