"""Any stored run, drawn the same way on the History, Compare and Delete tabs."""

import json
from collections.abc import Sequence
from typing import Any

import gradio as gr

from pgu_app.errors import Refusal
from pgu_app.report.charts import overlay_chart
from pgu_app.report.layouts import LAYOUTS, figures
from pgu_app.runs.history import Entry, History
from pgu_app.runs.run_types import STUDY
from pgu_app.ui.downloads import offered
from pgu_app.ui.view import html, panel, plot


class RunView:
    def __init__(self, history: History, elem_id: str, hint: str) -> None:
        self._history, self._hint = history, hint
        with gr.Column(elem_id=elem_id):
            self.outputs: list[Any] = [panel()]
            self.outputs += [gr.Plot(show_label=False, visible=False) for _ in range(2)]
            self.outputs.append(panel())

    def draw(self, entry: Entry | None, overlaid: Sequence[Entry] = ()) -> list[Any]:
        hidden = [plot(None), plot(None)]
        if not entry:
            return [html("hint", self._hint) if self._hint else "", *hidden, ""]
        links = html("history:downloads", entry.name, offered(self._history, entry.name))
        try:
            result = self._history.open(entry.name).result
            charts = figures(result, entry.name)
            if studies := [each for each in overlaid if each.type is entry.type is STUDY]:
                runs = {e.name: self._history.open(e.name).result for e in (entry, *studies)}
                charts = [overlay_chart(runs)]
        except Refusal as refusal:
            return [html("hint", str(refusal)) + links, *hidden, ""]
        template = LAYOUTS[result.kind].template
        summary = html("history:stored", entry) + html(f"{template}:summary", result) + links
        return [summary, *[*map(plot, charts), *hidden][:2], html(f"{template}:details", result)]


def pictures_at(history: History, point: str) -> str:
    """The images behind a point of any chart."""
    name, part, stage = json.loads(point)
    stored = history.open(name)
    return html("history:popup", *LAYOUTS[stored.type.name].pictures(stored, part, stage))
