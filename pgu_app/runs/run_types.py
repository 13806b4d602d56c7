"""The kinds of run folder, and reading whichever one a path holds."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.study_settings import Settings, Study
from pgu_app.errors import refusing
from pgu_app.runs.folder import RunFolder, read_run
from pgu_app.sequence.result import DeletionResult
from pgu_app.study.presets import read_preset
from pgu_app.study.result import StudyResult
from pgu_app.sweep.cells import Grid
from pgu_app.sweep.deletion_grid import DeletionSweep
from pgu_app.sweep.study_grid import StudySweep


@dataclass(frozen=True)
class Kind:
    key: str
    """The key of result.json that no later kind has."""
    settings: type[Settings]
    result: Any


KINDS = {
    "study": Kind("arms", Study, StudyResult),
    "deletion sweep": Kind("baseline", Deletion, DeletionSweep),
    "sweep": Kind("cells", Study, StudySweep),
    "deletion": Kind("methods", Deletion, DeletionResult),
}


@dataclass(frozen=True, eq=False)
class Stored:
    kind: str
    folder: RunFolder
    settings: Any
    result: Any


def plan_sweep(settings: Study | Deletion) -> Grid[Any]:
    """With every cell waiting. A cell whose settings are at fault is refused now."""
    planned: Grid[Any] = (
        StudySweep.planned(settings)
        if isinstance(settings, Study)
        else DeletionSweep.planned(settings)
    )
    for cell in planned.cells:
        cell.narrowed(settings)
    return planned


def open_run(path: Path) -> Stored:
    folder = RunFolder(path)
    with refusing(f"{path.name} is not a run folder: its result.json could not be read."):
        data = json.loads(folder.result.read_bytes())
        name = next(name for name, kind in KINDS.items() if kind.key in data)
    if name == "study":
        return Stored(name, folder, *read_run(path))
    settings = KINDS[name].settings.parse(read_preset(str(folder.settings)))
    return Stored(name, folder, settings, folder.read_result(KINDS[name].result))
