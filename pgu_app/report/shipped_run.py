"""The stored run of the demo that the first screen shows. `tools.shipped_run` makes it."""

from functools import cache

from pgu_app.runs.folder import RunFolder
from pgu_app.sources import ROOT
from pgu_app.study.result import StudyResult

FOLDER = RunFolder(ROOT / "assets/shipped-run")


@cache
def shipped_run() -> StudyResult:
    return FOLDER.read_result(StudyResult)
