"""The retain advisor's charts."""

from collections.abc import Collection

import plotly.graph_objects as go

from pgu_app.report.charts import BLUE, figure, text
from pgu_app.study.advisor.advice import Advice, Coverage

PICTURED = 16
"""The candidates nearest in each way that get a thumbnail."""


def candidate_chart(advice: Advice, chosen: Collection[str]) -> go.Figure:
    every = advice.candidates
    x, y = [each.semantic for each in every], [each.visual for each in every]
    spans = [max(values) - min(values) or 1 for values in (x, y)]
    near = {*advice.nearest("visual")[:PICTURED], *advice.nearest("semantic")[:PICTURED]}
    dots = go.Scatter(
        x=x, y=y, mode="markers+text", hovertext=[text(each.name) for each in every],
        text=[text(each.name) if each.name in {*near, *chosen} else "" for each in every],
        textposition="bottom center", textfont={"size": 11},
        marker={
            "size": [40 if each.name in near else 7 for each in every], "symbol": "square",
            "color": [BLUE if each.name in chosen else "#d1d5db" for each in every], "opacity": 1,
        },
        hovertemplate="%{hovertext}<br>looks %{y:.2f}, means %{x:.2f}<extra></extra>",
    )  # fmt: skip
    axes = [
        {
            "title": {"text": f"{verb} like “{text(advice.concept)}” (cosine)"},
            "range": [min(values) - 0.14 * span, max(values) + 0.11 * span],
        }
        for verb, values, span in zip(("Reads", "Looks"), (x, y), spans, strict=True)
    ]
    place = {"xref": "x", "yref": "y", "xanchor": "center", "yanchor": "middle"}
    size = {"sizex": spans[0] / 6, "sizey": spans[1] / 11}
    images = [
        {"source": each.sample.thumbnail, "x": each.semantic, "y": each.visual, **place, **size}
        for each in every
        if each.name in near
    ]
    chart = figure([dots], 560, xaxis=axes[0], yaxis=axes[1], images=images)
    return chart.update_yaxes(tickformat=".2f").update_layout(showlegend=False)


def coverage_chart(coverage: Coverage) -> go.Figure:
    line = go.Scatter(
        y=list(coverage.shares.values()), text=list(coverage.shares), mode="lines", line_color=BLUE,
        name="The erased concept's energy inside the CGS",
        hovertemplate="%{text}: %{y:.1%}<extra></extra>",
    )  # fmt: skip
    return figure(
        [line],
        300,
        xaxis={"title": {"text": "Layer, in the order the U-Net runs them"}},
        yaxis={"range": [0, 1.02]},
    )
