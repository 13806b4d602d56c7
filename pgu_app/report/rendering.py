"""The templates. They escape everything, so users' text stays text."""

import re
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, select_autoescape

from pgu_app.attack.summary import flag_warning
from pgu_app.report import frames
from pgu_app.report.curve import Curve, colours
from pgu_app.study import decision
from pgu_app.wording import counted


def _markdown(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~!])", r"\\\1", " ".join(str(text).split()))


@cache
def templates(*packages: str) -> Environment:
    """Those of the report, and of any other package that builds on them."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, "pgu_app.report")]),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"percent": "{:.0%}".format, "markdown": _markdown}
    environment.globals |= {
        "Curve": Curve,
        "colours": colours,
        "counted": counted,
        "decision": decision,
        "flag_warning": flag_warning,
        "frames": frames,
    }
    return environment


def render(template: str, **values: Any) -> str:
    return templates().get_template(template).render(values)
