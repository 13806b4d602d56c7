"""Any stored run, drawn the same way on every tab that shows one."""

import json
from collections.abc import Sequence
from typing import Any

import gradio as gr

from pgu_app.errors import Refusal
from pgu_app.report.charts import Figure, overlay_chart
from pgu_app.report.layouts import LAYOUTS, figures
from pgu_app.runs.history import Entry, History, Viewer
from pgu_app.runs.run_types import STUDY, StoredRun
from pgu_app.ui.downloads import offered
from pgu_app.ui.view import html, panel, plot

CHARTS = 3
"""A sweep's two, and an overlay."""


def still_to_do(stored: StoredRun) -> str:
    left = LAYOUTS[stored.type.name].pending(stored.settings, stored.result)
    return html("history:pending", stored.result.status, left)


class RunView:
    def __init__(self, history: History, elem_id: str, hint: str) -> None:
        self._history, self._hint = history, hint
        with gr.Column(elem_id=elem_id):
            self.outputs: list[Any] = [panel()]
            self.outputs += [gr.Plot(show_label=False, visible=False) for _ in range(CHARTS)]
            self.outputs.append(panel())

    def _filled(self, above: str, charts: Sequence[Figure] = (), below: str = "") -> list[Any]:
        return [above, *map(plot, [*charts, *[None] * CHARTS][:CHARTS]), below]

    def _charts(self, entry: Entry, stored: StoredRun, overlaid: Sequence[Entry]) -> list[Figure]:
        own = figures(stored.result, entry.name)
        if not any(each.type is STUDY for each in overlaid):
            return own
        studies = [each for each in (entry, *overlaid) if each.type is STUDY]
        overlay = overlay_chart({e.name: self._history.open(e.name).result for e in studies})
        return [overlay] if entry.type is STUDY else [overlay, *own]

    def draw(self, entry: Entry | None, overlaid: Sequence[Entry] = ()) -> list[Any]:
        if not entry:
            return self._filled(html("hint", self._hint) if self._hint else "")
        links = html("history:downloads", entry.name, offered(self._history, entry.name))
        try:
            stored = self._history.open(entry.name)
            charts = self._charts(entry, stored, overlaid)
        except Refusal as refusal:
            return self._filled(html("hint", str(refusal)) + links)
        result, template = stored.result, LAYOUTS[stored.type.name].template
        summary = html("history:stored", entry) + html(f"{template}:summary", result)
        details = html(f"{template}:details", result)
        return self._filled(summary + still_to_do(stored) + links, charts, details)

    def draw_in_public(self, entry: Entry, viewer: Viewer) -> list[Any]:
        """Without links, errors or deleted images."""
        result = self._history.open(entry.name, viewer).result
        template = LAYOUTS[result.kind].template
        summary = html("present:badge", result, entry) + html(f"{template}:public", result)
        return self._filled(summary, figures(result), html(f"{template}:public_details", result))


def pictures_at(history: History, point: str) -> str:
    """The images behind a point of any chart."""
    name, part, stage = json.loads(point)
    stored = history.open(name)
    return html("history:popup", *LAYOUTS[stored.type.name].pictures(stored, part, stage))
