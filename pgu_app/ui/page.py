"""The page: a status strip over four tabs, all drawn from the studio's snapshot."""

import threading
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import gradio as gr

from pgu_app.study.jobs import Status
from pgu_app.study.report import render
from pgu_app.study.studio import Snapshot, Studio
from pgu_app.ui import attack_tab, harden_tab, model_tab, retain_tab
from pgu_app.ui.view import html, on, panel

TABS = {"model": model_tab, "retain": retain_tab, "harden": harden_tab, "attack": attack_tab}


@dataclass(frozen=True, eq=False)
class Seen:
    """What one open page was last sent."""

    snapshot: Snapshot
    status: Status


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
        seen = gr.State()

        def refresh(last: Seen | None) -> Any:
            # The status is read first: a job that has ended has published everything it will.
            status = studio.jobs.status
            now = studio.snapshot
            if last and last.snapshot is now and last.status is status:
                return gr.skip()
            updates = {seen: Seen(now, status), strip: html("strip", now, status)}
            if not last or last.snapshot is not now or last.status.running != status.running:
                updates[stop] = gr.update(interactive=status.running)
                for button in buttons:
                    ready = not status.running and bool(button.needs(now))
                    updates[button.widget] = gr.update(interactive=ready)
            for view in views:
                for widget, value in view.updates(now, last.snapshot if last else None).items():
                    updates[widget] = updates[widget] | value if widget in updates else value
            return updates

        def arrive() -> Any:
            """After a reload, go back to the attack if there is one."""
            attacked = studio.snapshot.result is not None
            return refresh(None) | ({tabs: gr.Tabs(selected="attack")} if attacked else {})

        widgets = [*(w for view in views for w in view.outputs), *(b.widget for b in buttons)]
        outputs = list(dict.fromkeys([seen, strip, stop, *widgets]))
        on(page.load, arrive, None, [*outputs, tabs])
        on(gr.Timer(0.5).tick, refresh, seen, outputs)
        on(stop.click, studio.jobs.stop)
    return page


def serve(studio: Studio, **address: Any) -> gr.Blocks:
    """Start the server and return. GRADIO_SERVER_NAME and GRADIO_SERVER_PORT set its address."""
    page = build_page(studio)
    page.launch(
        theme=gr.themes.Base(primary_hue="blue", radius_size="md"),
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
        threading.Thread(target=import_module, args=["pgu_app.study.runner"], daemon=True).start()
        page.block_thread()
