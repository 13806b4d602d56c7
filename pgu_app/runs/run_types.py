"""The kinds of run, and opening whichever one a folder holds.

The packages above this one supply each kind's code. It is named here and imported on first use,
so that runs can be listed and read without torch.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.registry import resolve
from pgu_app.config.settings import RunSettings
from pgu_app.config.study_settings import Study
from pgu_app.errors import Refusal, refusing
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.result import FORMAT


@dataclass(frozen=True, kw_only=True)
class RunType:
    name: str
    settings: type[RunSettings]
    result: str
    """Its `RunResult`."""
    run: str
    """Takes the settings, a folder and a monitor, and returns the result."""
    workload: str
    """Its `Workload`, which says what it reads and what it will cost."""
    may_differ: tuple[str, ...] = ()
    """The settings that can change between one go at a folder and the next."""
    private: bool = False
    """Whether its pictures are those that someone has asked to have deleted."""
    swept_as: str = ""
    """The kind of run that sweeps it."""
    cells: str = ""
    """Of a sweep: the module that runs its cells and estimates them."""


STUDY = RunType(
    name="study",
    settings=Study,
    result="pgu_app.study.result:StudyResult",
    run="pgu_app.study.runner:run_study",
    workload="pgu_app.study.workload:StudyWorkload",
    may_differ=("release", "sweep"),
    swept_as="sweep",
)
DELETION = RunType(
    name="deletion",
    settings=Deletion,
    result="pgu_app.sequence.result:DeletionResult",
    run="pgu_app.sequence.runner:run_deletion",
    workload="pgu_app.sequence.workload:DeletionWorkload",
    may_differ=("targets", "retained", "surrogates", "sweep"),
    private=True,
    swept_as="deletion sweep",
)


def _sweep_of(single: RunType, result: str, cells: str) -> RunType:
    run = "pgu_app.sweep.runner:run_sweep"
    return replace(single, name=single.swept_as, result=result, run=run, may_differ=(), cells=cells)


STUDY_SWEEP = _sweep_of(STUDY, "pgu_app.sweep.study_grid:StudySweep", "pgu_app.sweep.study_cells")
DELETION_SWEEP = _sweep_of(
    DELETION, "pgu_app.sweep.deletion_grid:DeletionSweep", "pgu_app.sweep.deletion_cells"
)
RUN_TYPES = {each.name: each for each in (STUDY, DELETION, STUDY_SWEEP, DELETION_SWEEP)}
_TOLD_BY = {"arms": STUDY, "baseline": DELETION_SWEEP, "cells": STUDY_SWEEP, "methods": DELETION}
"""A result of release 0.3.0 or earlier has no `kind`. It is the first whose key it has."""


def run_type_of(settings: RunSettings) -> RunType:
    return RUN_TYPES[settings.run_type]


def sweep_type_of(settings: RunSettings) -> RunType:
    return RUN_TYPES[run_type_of(settings).swept_as]


def stored_type(result: Mapping[str, Any]) -> RunType | None:
    if "kind" in result:
        return RUN_TYPES.get(str(result["kind"]))
    return next((each for key, each in _TOLD_BY.items() if key in result), None)


@dataclass(frozen=True, eq=False)
class StoredRun:
    type: RunType
    folder: RunFolder
    settings: Any
    result: Any


def open_run(path: Path, expected: RunType | None = None) -> StoredRun:
    folder = RunFolder(path)
    with refusing(f"{path} is not a run folder: its result.json could not be read."):
        data = json.loads(folder.result.read_bytes())
        if data["format"] > FORMAT:
            raise Refusal(f"{path} has format {data['format']}. Upgrade PGU Studio to open it.")
    if not (found := stored_type(data)):
        raise Refusal(f"{path} holds a kind of run that is not known. Upgrade PGU Studio.")
    if expected and found is not expected:
        raise Refusal(f"{path} holds a {found.name}, and not a {expected.name}.")
    result = folder.read_result(resolve(found.result)).with_files(folder)
    return StoredRun(found, folder, folder.read_settings(found.settings), result)
