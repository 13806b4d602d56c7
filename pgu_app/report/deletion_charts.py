"""A deletion's heat maps: each target's similarity after each request, a map for each method."""

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from pgu_app.report.charts import AMBER, BLUE, point, text
from pgu_app.sequence.result import DeletionResult, MethodResult

COLUMNS, TICKS = 3, 10
FATES = {
    "gone": ("circle", BLUE),
    "transient": ("diamond", AMBER),
    "back": ("x", "#d7191c"),
    "not forgotten": ("square", "#7a5195"),
    "never memorised": ("circle-open", "#6b7280"),
}
"""The marker of each, which ends its target's row."""


def _cells(result: DeletionResult, found: MethodResult, run: str, at: int) -> go.Heatmap:
    stages = list(range(1, result.stages + 1))
    table = [
        [*[None] * target.stage, *series, *[None] * result.stages][: result.stages]
        for target, series in zip(result.targets, found.similarity, strict=False)
    ]
    return go.Heatmap(
        z=table, x=stages, y=list(range(1, len(table) + 1)), coloraxis="coloraxis",
        text=[[text(f"{each.name} {each.prompt}")] * len(stages) for each in result.targets],
        customdata=[[point(run, at, i)] * len(stages) for i in range(len(table))],
        hovertemplate="%{text} after request %{x}: %{z:.2f}<extra></extra>", hoverongaps=False,
    )  # fmt: skip


def _fates(result: DeletionResult, found: MethodResult, x: float, legend: bool) -> list[go.Scatter]:
    fates = [result.fate(found, index) for index in range(len(found.similarity))]
    size = min(max(260 / max(len(result.targets), 1), 4), 12)
    # A trace with no points has no place in the legend, so each has one that is not drawn.
    rows = {
        name: [None, *(row for row, fate in enumerate(fates, 1) if fate == name)] for name in FATES
    }
    return [
        go.Scatter(
            x=[x] * len(rows[name]), y=rows[name], mode="markers", name=name,
            marker={"symbol": symbol, "color": colour, "size": size}, hoverinfo="name",
            legendgroup=name, showlegend=legend,
        )
        for name, (symbol, colour) in FATES.items()
    ]  # fmt: skip


def _whole_numbers(count: int) -> list[int]:
    step = next(each for each in (1, 2, 5, 10, 20, 50, 100, count) if count <= each * TICKS)
    return sorted({1, *range(step, count + 1, step)})


def similarity_map(result: DeletionResult, run: str) -> go.Figure:
    """Blue is under the threshold, and vermilion at or over it."""
    methods, targets = result.methods, len(result.targets)
    columns, rows = min(len(methods), COLUMNS), -(-len(methods) // COLUMNS)
    titles = [each.title for each in methods]
    chart = make_subplots(
        rows, columns, shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.02
    )
    margin = max(result.stages, 1) * 0.08
    for at, found in enumerate(methods):
        fates = _fates(result, found, result.stages + 0.5 + margin / 2, legend=at == 0)
        for trace in (_cells(result, found, run, at), *fates):
            chart.add_trace(trace, at // COLUMNS + 1, at % COLUMNS + 1)
    edge = min(max(result.threshold, 0.01), 0.99)
    scale = [[0, BLUE], [edge, "#cfe4f3"], [edge, "#e8743b"], [1, "#a32e00"]]
    chart.update_xaxes(
        title_text="After request",
        range=[0.5, result.stages + 0.5 + margin],
        tickvals=_whole_numbers(result.stages),
        showgrid=False,
    )
    chart.update_yaxes(
        range=[targets + 0.5, 0.5], tickvals=_whole_numbers(targets), showgrid=False, zeroline=False
    )
    return (
        chart.update_yaxes(title_text="Target", col=1)
        .update_layout(
            template="none",
            height=380 * rows + 40,
            paper_bgcolor="white",
            plot_bgcolor="white",
            font={"size": 13, "color": "#1f2937"},
            margin={"l": 60, "r": 20, "t": 70, "b": 50},
            legend={"orientation": "h", "yref": "container", "y": 1, "yanchor": "top", "x": 0},
            coloraxis={"colorscale": scale, "cmin": 0, "cmax": 1, "colorbar": {"thickness": 12}},
        )
        .update_annotations(font_size=13)
    )
