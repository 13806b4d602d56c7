"""A run as HTML, CSV and a model card. Templates escape everything, so users' text stays text."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pgu_app.errors import Refusal
from pgu_app.settings import Settings, Study
from pgu_app.sources import public_name
from pgu_app.study import decision, story
from pgu_app.study.cells import Grid
from pgu_app.study.charts import attack_chart
from pgu_app.study.deletion_charts import similarity_map
from pgu_app.study.ledger import DeletionResult
from pgu_app.study.presets import dump_yaml
from pgu_app.study.result import Result, flag_warning
from pgu_app.study.store import RunFolder, read_run
from pgu_app.study.sweep_charts import FAMILIES, cell_map, trade_off
from pgu_app.study.tables import image_rows, score_rows, to_csv

_PATHS = {"base", "erased", "images", "vocabulary", "classifier", "clip", "clip_weights"}
_PATHS |= {"model", "targets", "retained", "surrogates", "encoder", "inception"}


def _markdown(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~!])", r"\\\1", " ".join(str(text).split()))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("pgu_app", "templates"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"percent": "{:.0%}".format, "markdown": _markdown}
    environment.globals |= {
        "colours": FAMILIES,
        "flag_warning": flag_warning,
        "decision": decision,
        "story": story,
    }
    return environment


def render(template: str, **values: Any) -> str:
    return templates().get_template(template).render(values)


def figures(result: Any, run: str = "") -> list[go.Figure]:
    """`run` names the stored run whose images a click on a point shows."""
    if isinstance(result, Grid):
        return [cell_map(result, run), trade_off(result, run)]
    if isinstance(result, DeletionResult):
        return [similarity_map(result, run)]
    return [attack_chart(result, run)]


def _without_folders(value: Any, key: str = "") -> Any:
    """A report is passed on, so it names the user's files and not where they lie."""
    if isinstance(value, dict):
        return {name: _without_folders(each, name) for name, each in value.items()}
    if isinstance(value, str) and key in _PATHS:
        return public_name(value)
    return value


def write_report(folder: RunFolder, result: Any, settings: Settings) -> None:
    """report.html opens offline: it carries plotly.js and its pictures."""
    if isinstance(result, Result):
        assert isinstance(settings, Study)
        folder.write(folder.path / "images.csv", to_csv(image_rows(result, settings)))
        folder.write(folder.path / "model-card.md", model_card({}, (settings, result)))
    rows = score_rows(result) if isinstance(result, Result) else result.rows()
    folder.write(folder.path / "scores.csv", to_csv(rows))
    charts = [
        each.to_html(full_html=False, include_plotlyjs=not i, config={"displayModeBar": False})
        for i, each in enumerate(figures(result))
    ]
    values = {"result": result, "study": settings, "charts": charts}
    shown = dump_yaml(_without_folders(settings.model_dump(mode="json")))
    folder.write(folder.report, render(f"report-{result.kind}.html", settings=shown, **values))


def model_card(provenance: dict[str, str], run: tuple[Study, Result] | None) -> str:
    """A section for a model's README: what was done to it, and what a run found."""
    study, result = run or (None, None)
    return render("model-card.md", provenance=provenance, study=study, result=result)


def run_around(model: str) -> tuple[Study, Result] | None:
    """The run whose weights folder holds this file."""
    if (folder := Path(model).absolute().parent).name == "weights":
        with suppress(Refusal):
            return read_run(folder.parent)
    return None
