"""A deletion's heat maps: each target's similarity after each request, a map for each method."""

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from pgu_app.report.charts import point, text
from pgu_app.sequence.result import DeletionResult

COLUMNS = 3


def similarity_map(result: DeletionResult, run: str) -> go.Figure:
    """Blue is under the threshold, and vermilion at or over it."""
    methods, stages = result.methods, list(range(1, result.stages + 1))
    columns, rows = min(len(methods), COLUMNS), -(-len(methods) // COLUMNS)
    titles = [each.title for each in methods]
    chart = make_subplots(
        rows, columns, shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.02
    )
    names = [text(f"{each.name} {each.prompt}") for each in result.targets]
    for at, found in enumerate(methods):
        table = [
            [*[None] * target.stage, *series, *[None] * result.stages][: result.stages]
            for target, series in zip(result.targets, found.similarity, strict=False)
        ]
        cells = go.Heatmap(
            z=table, x=stages, y=list(range(1, len(table) + 1)), coloraxis="coloraxis",
            text=[[name] * len(stages) for name in names], hoverongaps=False,
            customdata=[[point(run, at, i)] * len(stages) for i in range(len(table))],
            hovertemplate="%{text} after request %{x}: %{z:.2f}<extra></extra>",
        )  # fmt: skip
        chart.add_trace(cells, at // COLUMNS + 1, at % COLUMNS + 1)
    edge = min(max(result.threshold, 0.01), 0.99)
    scale = [[0, "#0072b2"], [edge, "#dcecf7"], [edge, "#eb9a5c"], [1, "#a34700"]]
    chart.update_xaxes(title_text="After request", range=[0.5, result.stages + 0.5], showgrid=False)
    chart.update_yaxes(range=[len(names) + 0.5, 0.5], showgrid=False, zeroline=False)
    return (
        chart.update_yaxes(title_text="Target", col=1)
        .update_layout(
            template="none",
            height=380 * rows,
            paper_bgcolor="white",
            plot_bgcolor="white",
            font={"size": 13, "color": "#1f2937"},
            margin={"l": 60, "r": 20, "t": 40, "b": 50},
            coloraxis={"colorscale": scale, "cmin": 0, "cmax": 1, "colorbar": {"thickness": 12}},
        )
        .update_annotations(font_size=13)
    )
