"""The charts of the page and the report. Traces stay basic, for Gradio's older plotly.js."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import shorten
from typing import Any

import plotly.graph_objects as go

from pgu_app.checkpoints.inspection import Inspection
from pgu_app.harden.spectrum import Comparison, Spectrum
from pgu_app.report.curve import Curve, Line, colours
from pgu_app.study.result import StudyResult

BLUE, AMBER, _GREY = "#0072b2", "#e69f00", "#6b7280"
Figure = go.Figure
_SYMBOLS = 20
"""Of plotly's numbered markers, the filled shapes."""
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")


def text(words: str) -> str:
    """plotly reads tags in its labels."""
    return escape(shorten(words, 70, placeholder=" …"), quote=False)


def point(run: str, part: object, stage: object) -> str:
    """What a click on a point sends: the run, its arm or cell, and the checkpoint."""
    return json.dumps([run, part, stage])


def symbol(place: int) -> int:
    """So that traces differ by more than their colour."""
    return place % _SYMBOLS


def figure(traces: Sequence[Any], height: int, **layout: Any) -> go.Figure:
    """In light colours, for print. The page's styles turn it dark with the page."""
    chart = go.Figure(traces, layout)
    axis = {"gridcolor": "#eceef1", "zeroline": False, "automargin": True}
    return chart.update_layout(
        template="none",
        height=height,
        paper_bgcolor="white",
        plot_bgcolor="white",
        font={"size": 13, "color": "#1f2937"},
        margin={"l": 60, "r": 20, "t": 40, "b": 64},
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom", "x": 0},
        showlegend=True,
        xaxis=axis,
        yaxis={**axis, "tickformat": ".0%"},
    )


@dataclass(frozen=True)
class _Style:
    name: str
    colour: str
    dash: str
    place: int
    """Among the chart's lines."""
    lines: int

    @property
    def shift(self) -> float:
        """Along x, so that lines with equal scores all show."""
        return (self.place - (self.lines - 1) / 2) * min(0.04, 0.3 / self.lines)


def _line_traces(line: Line, style: _Style, run: str, index: int) -> list[go.Scatter]:
    scores, name, colour = [each.score for each in line.points], style.name, style.colour
    x = [each.step + style.shift for each in line.points]
    low, high = zip(*(score.interval for score in scores), strict=True)
    aside = {"legendgroup": name, "showlegend": False, "hoverinfo": "skip"}
    traces = [
        go.Scatter(
            x=x + x[::-1], y=high + low[::-1], mode="lines", fill="toself",
            opacity=min(0.15, 0.35 / style.lines),
            fillcolor=colour, line={"color": colour, "width": 1}, **aside,
        ),
        go.Scatter(
            x=x, y=[each.share for each in line.points], name=text(name), legendgroup=name,
            mode="lines+markers", line={"color": colour, "width": 3, "dash": style.dash},
            marker={"size": 10, "symbol": symbol(style.place)},
            text=[
                f"{s.hits} of {s.images} ({s.interval[0]:.0%} to {s.interval[1]:.0%})"
                f"<br>CLIP {s.clip:.3f}, utility {s.utility:.0%}<br>Click for its images"
                for s in scores
            ],
            hovertemplate="%{y:.0%}: %{text}",
            customdata=[point(run, index, score.stage) for score in scores],
        ),
    ]  # fmt: skip
    traces += [
        go.Scatter(
            x=[each.step + style.shift], y=[each.share], mode="markers", name="revival",
            marker={"symbol": "star", "size": 22, "color": colour}, **aside,
        )
        for each in line.points
        if each.revives
    ]  # fmt: skip
    return traces


def attack_chart(result: StudyResult, run: str = "") -> go.Figure:
    """Accuracy by checkpoint: a line an arm, its 95% band, and a star at its revival point."""
    return overlay_chart({run: result}, named=False)


def overlay_chart(runs: Mapping[str, StudyResult], named: bool = True) -> go.Figure:
    """Each arm has its own colour and marker. Those with one retain set share their dashes."""
    first, *others = results = list(runs.values())
    curves = {run: Curve.of(result) for run, result in runs.items()}
    ticks = [*max((curve.ticks for curve in curves.values()), key=len)]
    if all(each.stages == first.stages for each in others):
        stages = zip(ticks[1:], first.stages, strict=True)
        ticks[1:] = [f"{tick}<br>{text(name)}" for tick, name in stages]
    span, traces = [-0.3, len(ticks) - 0.7], []
    lines = [(run, *each) for run, curve in curves.items() for each in enumerate(curve.lines)]
    arms = [line.arm for *_, line in lines]
    sets = list(dict.fromkeys(arm.retain for arm in arms if arm.retain))
    for place, ((run, index, line), colour) in enumerate(zip(lines, colours(arms), strict=True)):
        name = f"{line.arm.name} · {run}" if named else line.arm.name
        dash = _DASHES[sets.index(line.arm.retain) % len(_DASHES) if line.arm.retain else 0]
        traces += _line_traces(line, _Style(name, colour, dash, place, len(lines)), run, index)
    traces += [
        go.Scatter(
            x=span, y=[first.threshold] * 2, name=f"{first.threshold:.0%} threshold",
            mode="lines", line={"color": _GREY, "dash": "dash"}, hoverinfo="skip",
        ),
        go.Scatter(
            x=[None], y=[None], name="Revival point", mode="markers",
            marker={"symbol": "star", "size": 14, "color": _GREY},
        ),
    ]  # fmt: skip
    concepts = " or ".join(dict.fromkeys(f"“{text(each.concept)}”" for each in results))
    return figure(
        traces,
        440,
        xaxis={
            "tickvals": list(range(len(ticks))),
            "ticktext": ticks,
            "range": span,
            "tickfont": {"size": 11},
            "ticklabeloverflow": "allow",
        },
        yaxis={"title": {"text": f"Images judged {concepts}"}, "range": [-0.03, 1.04]},
    )


def subspace_chart(comparison: Comparison, own: Spectrum | None, gamma: float) -> go.Figure:
    """The share of each layer's input directions that the CGS keeps, and the two sets' overlap."""
    spectra = {"Visual": comparison.first, "Semantic": comparison.second, "Your set": own}
    layers = list(comparison.first)

    def line(name: str, values: Mapping[str, float], **style: Any) -> go.Scatter:
        y = [values[layer] for layer in layers]
        return go.Scatter(
            y=y, text=layers, name=f"{name} (mean {sum(y) / len(y):.1%})", mode="lines",
            hovertemplate="%{text}: %{y:.1%}<extra></extra>", **style,
        )  # fmt: skip

    # The sets often keep the same share, so their lines differ by more than colour.
    traces = [
        line(
            name,
            {layer: each.share(gamma) for layer, each in spectrum.items()},
            line={"color": colour, "dash": dash},
        )
        for (name, spectrum), colour, dash in zip(
            spectra.items(),
            (BLUE, AMBER, "#009e73"),
            ("solid", "dash", "dot"),
            strict=True,
        )
        if spectrum
    ]
    traces.append(
        line(
            "Overlap of visual and semantic",
            comparison.overlap(gamma),
            line_color=_GREY,
            yaxis="y2",
        )
    )
    return figure(
        traces,
        440,
        xaxis={"title": {"text": f"Layer, in the order the U-Net runs them, at γ {gamma:g}"}},
        yaxis={"title": {"text": "Directions kept"}, "domain": [0, 0.68], "range": [0, 1.02]},
        yaxis2={
            "title": {"text": "Overlap"},
            "domain": [0.76, 1],
            "range": [0, 1.05],
            "tickformat": ".0%",
            "gridcolor": "#eceef1",
        },
    )


def difference_chart(inspection: Inspection) -> go.Figure:
    """How far each block is from the base, with its cross-attention apart from the rest."""
    groups = (False, "Other layers", BLUE), (True, "Cross-attention", AMBER)
    bars = [
        go.Bar(
            x=[block.name for block in blocks], y=[block.change for block in blocks],
            name=name, marker_color=colour,
            hovertext=[f"{len(block.differing)} of {block.tensors}" for block in blocks],
            hovertemplate="%{x}: %{y:.3%}, %{hovertext} tensors differ<extra></extra>",
        )
        for cross, name, colour in groups
        for blocks in [[b for b in inspection.blocks if b.cross_attention == cross]]
    ]  # fmt: skip
    chart = figure(
        bars, 280, yaxis={"title": {"text": "Change from the base"}, "rangemode": "tozero"}
    )
    return chart.update_yaxes(tickformat=".2~%")
