"""HTML for the report and the page. Templates escape everything, so users' text stays text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pgu_app.settings import Study
from pgu_app.study.charts import COLOURS, attack_chart
from pgu_app.study.presets import dump_preset
from pgu_app.study.result import Result, flag_warning
from pgu_app.study.store import RunFolder


@cache
def templates() -> Environment:
    loader = PackageLoader("pgu_app", "templates")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["percent"] = "{:.0%}".format
    environment.globals |= {"colours": COLOURS, "flag_warning": flag_warning}
    return environment


def render(template: str, **values: Any) -> str:
    return templates().get_template(template).render(values)


def write_report(folder: RunFolder, result: Result, study: Study) -> None:
    folder.write(folder.report, render_report(result, study))


def render_report(result: Result, study: Study) -> str:
    """One file that opens offline: it carries plotly.js and its pictures."""
    chart = attack_chart(result).to_html(full_html=False, config={"displayModeBar": False})
    return render("report.html", result=result, chart=chart, settings=dump_preset(study))
