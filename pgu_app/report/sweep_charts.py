"""A sweep's two charts."""

from typing import Any

import plotly.graph_objects as go

from pgu_app.report.charts import figure, point, symbol, text
from pgu_app.report.curve import told_apart
from pgu_app.sweep.cells import Cell, Grid, Setting

NAMED = 12
"""Up to so many settings each have their own colour and marker. More share their method's."""
_SCALE = [[0, "#d55e00"], [0.9, "#fbe3cf"], [0.95, "#8cc4e8"], [1, "#8cc4e8"]]


def _label(cell: Cell) -> str:
    return cell.finding if cell.status == "done" else "error" if cell.error else "…"


def cell_map(result: Grid[Any], run: str) -> go.Figure:
    """The worse a cell fared, the darker it is. One with no clear case is grey."""

    def column(cell: Cell) -> str:
        return f"{cell.condition}<br>(fresh)" if cell.confirms else cell.condition

    rows = list(dict.fromkeys(cell.setting for cell in result.cells))
    columns = list(dict.fromkeys(map(column, result.cells)))
    across, down = ({name: at for at, name in enumerate(names)} for names in (columns, rows))
    places = [(across[column(c)], down[c.setting]) for c in result.cells]
    heights = dict(zip(places, map(result.shade, result.cells), strict=True))
    traces = [
        go.Heatmap(
            z=[[heights.get((x, y)) for x in range(len(columns))] for y in range(len(rows))],
            zmin=0, zmax=1, colorscale=_SCALE, showscale=False, xgap=3, ygap=3, hoverinfo="skip",
        ),
        go.Scatter(
            x=[x for x, _ in places], y=[y for _, y in places], mode="markers+text",
            text=list(map(_label, result.cells)), marker={"size": 30, "opacity": 0},
            textfont={"color": "black"},
            customdata=[point(run, c.name, c.worst) for c in result.cells],
            hovertext=[
                result.scores(c) if c.status == "done" else text(c.error or c.status)
                for c in result.cells
            ],
            hoverinfo="text",
        ),
    ]  # fmt: skip
    chart = figure(traces, 130 + 34 * len(rows), title={"text": result.words["map"], "x": 0.01})
    plain = {"showgrid": False, "tickformat": ""}
    chart.update_xaxes(tickvals=list(range(len(columns))), ticktext=columns, **plain)
    chart.update_xaxes(range=[-0.5, len(columns) - 0.5])
    chart.update_yaxes(tickvals=list(range(len(rows))), ticktext=list(map(text, rows)), **plain)
    return chart.update_yaxes(range=[len(rows) - 0.5, -0.5]).update_layout(
        showlegend=False, plot_bgcolor="#eceef1"
    )


def trade_off(result: Grid[Any], run: str) -> go.Figure:
    """Protection against utility, a point a setting. The best corner is the top right."""
    settings, groups = result.settings(), dict[str, list[Setting[Any]]]()
    for each in settings:
        name = each.name if len(settings) <= NAMED else each.cells[0].entry.title
        groups.setdefault(name, []).append(each)
    colours = told_apart(own[0].cells[0].entry for own in groups.values())
    traces = [
        go.Scatter(
            x=[each.utility for each in own], y=[1 - each.peak for each in own],
            name=text(name), mode="markers",
            marker={"size": 14, "color": colours[place], "opacity": 0.8, "symbol": symbol(place)},
            text=[f"{text(each.name)}<br>{result.scores(each)}" for each in own],
            hoverinfo="text",
            customdata=[point(run, each.cells[0].name, each.cells[0].worst) for each in own],
        )
        for place, (name, own) in enumerate(groups.items())
    ]  # fmt: skip
    lowest = min((each.utility for each in settings), default=0)
    return figure(
        traces,
        380,
        xaxis={
            "title": {"text": result.words["x"]},
            "tickformat": ".0%",
            "range": [min(lowest - 0.05, 0.8), 1.02],
        },
        yaxis={"title": {"text": result.words["y"]}, "range": [-0.05, 1.06]},
    )
