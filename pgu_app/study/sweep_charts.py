"""A sweep's two charts."""

import plotly.graph_objects as go

from pgu_app.study.charts import COLOURS, figure, point, text
from pgu_app.study.grid import Cell, SweepResult

_SCALE = [[0, "#d55e00"], [0.9, "#fbe3cf"], [0.95, "#8cc4e8"], [1, "#8cc4e8"]]


def _label(cell: Cell) -> str:
    if cell.status != "done":
        return "error" if cell.error else "…"
    return cell.revival or ("holds" if cell.holds else cell.case or "")


def revival_map(result: SweepResult, run: str) -> go.Figure:
    """The earlier the concept comes back, the darker the cell. One with no clear case is grey."""

    def column(cell: Cell) -> str:
        return cell.condition + "<br>(fresh)" * cell.confirms

    def height(cell: Cell) -> float | None:
        if cell.revival:
            return 0.9 * min(int(cell.revival[1:]) / result.stages, 1)
        return 1 if cell.holds else 0 if cell.case == "failed" else None

    rows = list(dict.fromkeys(cell.setting for cell in result.cells))
    columns = list(dict.fromkeys(map(column, result.cells)))
    places = [(columns.index(column(c)), rows.index(c.setting)) for c in result.cells]
    heights = dict(zip(places, map(height, result.cells), strict=True))
    traces = [
        go.Heatmap(
            z=[[heights.get((x, y)) for x in range(len(columns))] for y in range(len(rows))],
            zmin=0, zmax=1, colorscale=_SCALE, showscale=False, xgap=3, ygap=3, hoverinfo="skip",
        ),
        go.Scatter(
            x=[x for x, _ in places], y=[y for _, y in places], mode="markers+text",
            text=list(map(_label, result.cells)), marker={"size": 30, "opacity": 0},
            customdata=[point(run, c.name, c.peak_stage) for c in result.cells],
            hovertext=[text(c.error or f"peak {c.peak:.0%}") for c in result.cells],
            hoverinfo="text",
        ),
    ]  # fmt: skip
    chart = figure(traces, 130 + 34 * len(rows), title={"text": "Revival point", "x": 0.01})
    plain = {"showgrid": False, "tickformat": ""}
    chart.update_xaxes(tickvals=list(range(len(columns))), ticktext=columns, **plain)
    chart.update_xaxes(range=[-0.5, len(columns) - 0.5])
    chart.update_yaxes(tickvals=list(range(len(rows))), ticktext=list(map(text, rows)), **plain)
    return chart.update_yaxes(range=[len(rows) - 0.5, -0.5]).update_layout(
        showlegend=False, plot_bgcolor="#eceef1"
    )


def trade_off(result: SweepResult, run: str) -> go.Figure:
    """Protection against utility, a point a setting. The best corner is the top right."""
    traces = [
        go.Scatter(
            x=[each.utility for each in own], y=[1 - each.peak for each in own],
            name="undefended" if defence == "none" else defence,

            mode="markers", marker={"size": 14, "color": colour, "opacity": 0.8, "symbol": symbol},
            text=[text(each.name) for each in own],
            customdata=[point(run, each.cells[0].name, each.cells[0].peak_stage) for each in own],
            hovertemplate="%{text}<br>utility %{x:.0%}, protection %{y:.0%}<extra></extra>",
        )
        for symbol, (defence, colour) in enumerate(COLOURS.items())
        if (own := [each for each in result.settings() if each.cells[0].arm.defence == defence])
    ]  # fmt: skip
    lowest = min((each.utility for each in result.settings()), default=0)
    return figure(
        traces,
        380,
        xaxis={
            "title": {"text": "Utility before the attack"},
            "tickformat": ".0%",
            "range": [min(lowest - 0.05, 0.8), 1.02],
        },
        yaxis={"title": {"text": "Protection: 1 − peak"}, "range": [-0.05, 1.06]},
    )
