"""The charts of docs/results/protection.md."""

import shutil
from itertools import product
from pathlib import Path

import plotly.graph_objects as go
from playwright.sync_api import sync_playwright

from benchmarks.cells import CONCEPTS
from benchmarks.measurements import DEFENCES, NAMES, Measurements
from benchmarks.tables import DIRECT
from pgu_app.config import defence_registry
from pgu_app.config.defence_registry import NO_DEFENCE, RECOMMENDED
from pgu_app.report.charts import figure, symbol

WIDTH, GREY = 880, "#6b7280"
_SHARE = {"title": {"text": "Images that show the concept"}, "range": [-0.03, 1.04]}


def curves(measured: Measurements) -> go.Figure:
    """A panel for each concept, and in it a line for each defence."""
    ticks, traces = ["before", *(f"C{stage}" for stage in range(10))], []
    for (panel, concept), name in product(enumerate(CONCEPTS, 1), DEFENCES):
        method = defence_registry.DEFENCES[name]
        traces.append(
            go.Scatter(
                x=ticks, y=measured.of(concept, name).curve, xaxis=f"x{panel}", name=method.title,
                showlegend=panel == 1, mode="lines+markers", line_color=method.colour,
                marker={"size": 8, "symbol": symbol(list(defence_registry.DEFENCES).index(name))},
            )
        )  # fmt: skip
    left, right = (
        {"title": {"text": f"{NAMES[c]}, as fine-tuning goes on"}, "domain": d, "showgrid": False}
        for c, d in zip(CONCEPTS, ([0, 0.48], [0.52, 1]), strict=True)
    )
    return figure(traces, 400, xaxis=left, xaxis2=right, yaxis=_SHARE)


def direct(measured: Measurements) -> go.Figure:
    """The three models' peaks under each attack that is given the concept."""
    models = [(m.title, m.colour) for m in (NO_DEFENCE, RECOMMENDED)] + [("Reference", GREY)]
    bars = []
    for index, (title, colour) in enumerate(models):
        peaks = {
            f"{key.capitalize()}<br>{NAMES[concept]}": sides[index].share(key)
            for key, concept in product(DIRECT, CONCEPTS)
            if (sides := measured.given_the_concept(concept))
        }
        bars.append(
            go.Bar(
                x=list(peaks), y=list(peaks.values()), name=title, marker_color=colour,
                texttemplate="%{y:.0%}", textposition="outside",
            )
        )  # fmt: skip
    return figure(bars, 320, yaxis=_SHARE | {"range": [0, 1.12]})


def write_charts(measured: Measurements, folder: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, chart in (("defences", curves), ("given-the-concept", direct)):
            page = browser.new_page(device_scale_factor=1.5)
            page.set_content(chart(measured).update_layout(width=WIDTH).to_html())
            page.locator(".svg-container").screenshot(path=folder / f"{name}.png")
