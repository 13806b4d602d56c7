"""The retain advisor's charts."""

from collections.abc import Collection, Sequence
from math import hypot

import plotly.graph_objects as go

from pgu_app.report.charts import BLUE, figure, text
from pgu_app.study.advisor.advice import Advice, Candidate, Coverage

NAMED = 6
"""The candidates nearest in each way whose names are written."""


def _free_side(own: Candidate, every: Sequence[Candidate]) -> str:
    """The side that faces away from the nearest other point."""
    others = (each for each in every if each is not own)
    offsets = ((own.semantic - each.semantic, own.visual - each.visual) for each in others)
    x, y = min(offsets, key=lambda offset: hypot(*offset), default=(0, 1))
    return f"{'top' if y > 0 else 'bottom'} {'right' if x > 0 else 'left'}"


def candidate_chart(advice: Advice, chosen: Collection[str]) -> go.Figure:
    every = advice.candidates
    named = {*advice.nearest("visual")[:NAMED], *advice.nearest("semantic")[:NAMED], *chosen}
    dots = go.Scatter(
        x=[each.semantic for each in every], y=[each.visual for each in every],
        mode="markers+text", hovertext=[text(each.name) for each in every],
        text=[text(each.name) if each.name in named else "" for each in every],
        textposition=[_free_side(each, every) for each in every], cliponaxis=False,
        marker={"size": 10, "color": [BLUE if e.name in chosen else "#9ca3af" for e in every]},
        hovertemplate="%{hovertext}<br>looks %{y:.2f}, means %{x:.2f}<extra></extra>",
    )  # fmt: skip
    x, y = (
        {"title": {"text": f"{verb} like “{text(advice.concept)}” (cosine)"}}
        for verb in ("Reads", "Looks")
    )
    chart = figure([dots], 480, xaxis=x, yaxis=y)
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
