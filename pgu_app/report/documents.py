"""A run as HTML, CSV and a model card. Templates escape everything, so users' text stays text."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pgu_app.checkpoints.erased_concepts import ErasedConcepts
from pgu_app.config.file_settings import with_paths
from pgu_app.config.study_settings import Settings, Study
from pgu_app.errors import Refusal
from pgu_app.report import frames as story
from pgu_app.report.charts import attack_chart
from pgu_app.report.deletion_charts import similarity_map
from pgu_app.report.statement import Statement
from pgu_app.report.sweep_charts import FAMILIES, cell_map, trade_off
from pgu_app.report.tables import image_rows, score_rows, to_csv
from pgu_app.runs.folder import RunFolder, read_run
from pgu_app.sequence.result import DeletionResult
from pgu_app.sources import public_name
from pgu_app.study import decision
from pgu_app.study.presets import dump_yaml
from pgu_app.study.result import StudyResult, flag_warning
from pgu_app.sweep.cells import Grid


def _markdown(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~!])", r"\\\1", " ".join(str(text).split()))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("pgu_app.report"),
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


def report_text(result: Any, settings: Any) -> str:
    """It opens offline. It is passed on, so it names the user's files and not where they lie."""
    charts = [
        each.to_html(full_html=False, include_plotlyjs=not i, config={"displayModeBar": False})
        for i, each in enumerate(figures(result))
    ]
    values = {"result": result, "study": settings, "charts": charts}
    if isinstance(result, StudyResult):
        values["statement"] = Statement.of(settings, result)
    shown = dump_yaml(with_paths(settings, public_name))
    return render(f"report-{result.kind}.html", settings=shown, **values)


def write_report(folder: RunFolder, result: Any, settings: Settings) -> None:
    if isinstance(result, StudyResult):
        assert isinstance(settings, Study)
        folder.write(folder.path / "images.csv", to_csv(image_rows(result, settings)))
        card = render("model-card.md", made={}, statement=Statement.of(settings, result))
        folder.write(folder.path / "model-card.md", card)
    rows = score_rows(result) if isinstance(result, StudyResult) else result.rows()
    folder.write(folder.path / "scores.csv", to_csv(rows))
    folder.write(folder.report, report_text(result, settings))


def model_card(
    provenance: dict[str, str], weights_hash: str, run: tuple[Study, StudyResult] | None
) -> str:
    """A section for a README: what was done to these weights, and what a run found of them."""
    made = {
        "Base model": provenance.get("base"),
        "Erased concepts": str(ErasedConcepts.read(provenance, "the model")),
        "Eraser": provenance.get("eraser"),
        "Hardening": provenance.get("defence"),
        "Hash of the weights": weights_hash,
    }
    free = (arm for arm in run[1].arms if arm.defence != "guarded") if run else ()
    tested = next((arm for arm in free if arm.weights_sha256 == weights_hash), None)
    statement = Statement(*run, tested) if run and tested else None
    return render("model-card.md", made={k: v for k, v in made.items() if v}, statement=statement)


def run_around(model: str) -> tuple[Study, StudyResult] | None:
    """The run whose weights folder holds this file."""
    if (folder := Path(model).expanduser().absolute().parent).name == "weights":
        with suppress(Refusal):
            return read_run(folder.parent)
    return None
