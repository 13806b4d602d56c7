"""The page: a status strip over four tabs, all drawn from the studio's snapshot."""

import asyncio
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gradio as gr

from pgu_app.startup import load_engine
from pgu_app.study.report import render
from pgu_app.study.snapshot import Snapshot
from pgu_app.study.studio import Studio
from pgu_app.ui import attack_tab, harden_tab, model_tab, retain_tab
from pgu_app.ui.view import QUIET, html, on, panel

TABS = {"model": model_tab, "retain": retain_tab, "harden": harden_tab, "attack": attack_tab}
# Gradio bundles these weights of the font, so the page asks no other host for it.
THEME = gr.themes.Base(
    primary_hue="blue",
    font=[gr.themes.LocalFont("IBM Plex Sans", weights=(400, 700)), "sans-serif"],
).set(body_text_color_subdued="*neutral_500")


@dataclass(frozen=True, eq=False)
class Seen:
    """What one open page was last sent."""

    snapshot: Snapshot
    running: bool


def build_page(studio: Studio) -> gr.Blocks:
    with gr.Blocks(title="PGU Studio", analytics_enabled=False, delete_cache=(3600, 86400)) as page:
        gr.Markdown("## PGU Studio · does an erased concept stay erased after fine-tuning?")
        with gr.Row(elem_id="strip"):
            strip = panel()
            stop = gr.Button("Stop", variant="stop", scale=0, min_width=90)
        built = []
        with gr.Tabs() as tabs:
            for number, (name, module) in enumerate(TABS.items(), 1):
                with gr.Tab(f"{number}. {name.capitalize()}", id=name, render_children=True):
                    built.append(module.build(studio, tabs))
        views = [view for tab in built for view in tab.views]
        buttons = [button for tab in built for button in tab.buttons]
        seen, stale = gr.State(), gr.Number(0, visible="hidden")

        async def poll(last: Seen | None) -> Any:
            """Answer when there is news, or after about two seconds with the job's progress.

            Each answer costs the browser a tenth of a second, which a job on the same CPU loses.
            """
            for _ in range(17):
                status, now = studio.jobs.status, studio.snapshot
                # A page with no state is still arriving; a second drawing would wipe its form.
                if last and (last.snapshot is not now or last.running != status.running):
                    return html("strip", now, status), time.time()
                await asyncio.sleep(0.1)
            return html("strip", now, status), gr.skip()

        def refresh(values: dict[Any, Any]) -> dict[Any, Any]:
            # The status is read first: a job that has ended has published everything it will.
            status, now, last = studio.jobs.status, studio.snapshot, values[seen]
            running = status.running
            updates: dict[Any, Any] = {
                seen: Seen(now, running),
                stop: gr.update(interactive=running),
            }
            updates[strip] = html("strip", now, status)
            for button in buttons:
                updates[button.widget] = gr.update(
                    interactive=not running and bool(button.needs(now))
                )
            for view in views:
                for widget, value in view.updates(
                    now, last.snapshot if last else None, values
                ).items():
                    merge = isinstance(value, dict) and widget in updates
                    updates[widget] = updates[widget] | value if merge else value
            return updates

        def arrive(values: dict[Any, Any]) -> dict[Any, Any]:
            """After a reload, go back to the attack if there is one."""
            updates = refresh(values | {seen: None})
            return updates | ({tabs: gr.Tabs(selected="attack")} if studio.snapshot.result else {})

        widgets = [*(w for view in views for w in view.outputs), *(b.widget for b in buttons)]
        outputs = list(dict.fromkeys([seen, stop, strip, *widgets]))
        inputs = {seen, *(widget for view in views for widget in view.reads)}
        on(page.load, arrive, inputs, [*outputs, tabs])
        gr.Timer(1).tick(poll, seen, [strip, stale], trigger_mode="once", **QUIET)
        on(
            stale.change,
            lambda v: refresh(v) if v[seen] else gr.skip(),
            inputs,
            outputs,
            queue=False,
        )
        on(stop.click, studio.jobs.stop)
    return page


def serve(studio: Studio, **address: Any) -> gr.Blocks:
    """Start the server and return. GRADIO_SERVER_NAME and GRADIO_SERVER_PORT set its address."""
    page = build_page(studio)
    # Left alone, Gradio's queue wakes every millisecond, which stalls a job on the same CPU.
    page._queue.sleep_when_free = page._queue.progress_update_sleep_when_free = 0.1
    page.launch(
        theme=THEME,
        css=render("page.css"),
        footer_links=[],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        prevent_thread_lock=True,
        **address,
    )
    return page


def launch() -> None:
    """Serve the page until the process is interrupted."""
    with closing(Studio()) as studio:
        page = serve(studio)
        # The engine takes seconds to import, which can pass while the user reads the first screen.
        threading.Thread(target=load_engine, daemon=True).start()
        page.block_thread()
