"""How each kind of run is shown: its templates, charts, tables and pictures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pgu_app.config.study_settings import Study
from pgu_app.errors import Refusal
from pgu_app.judge.score import Sample, Score
from pgu_app.report.charts import Figure, attack_chart
from pgu_app.report.deletion_charts import similarity_map
from pgu_app.report.rendering import render
from pgu_app.report.statement import Statement
from pgu_app.report.sweep_charts import cell_map, trade_off
from pgu_app.report.tables import Row, image_rows, score_rows, to_csv
from pgu_app.runs.result import RunResult
from pgu_app.runs.run_types import DELETION, DELETION_SWEEP, STUDY, STUDY_SWEEP, StoredRun, open_run
from pgu_app.sequence.result import DeletionResult
from pgu_app.study.result import StudyResult

Pictures = tuple[str, Score | Sequence[Sample]]
"""Under a title."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    template: str
    """NAME.html has the macros `summary` and `details`, and report-NAME.html is the report.

    Other than a study's, it also has `public` and `public_details`, for the Present tab.
    """
    charts: Sequence[Callable[[Any, str], Figure]]
    """Each takes the result, and the name of the stored run that a click on a point sends."""
    rows: Callable[[Any], Iterable[Row]] = lambda result: result.rows()
    pictures: Callable[[StoredRun, Any, Any], Pictures]
    """Those behind a point of a chart."""
    pending: Callable[[Any, Any], list[str]] = lambda settings, result: []
    """The names of what it has yet to finish."""
    statement: Callable[[Any, Any], Statement | None] = lambda settings, result: None
    files: Callable[[Any, Any], dict[str, str]] = lambda settings, result: {}
    """The text of each other file that stands beside the report."""


def _checkpoint_pictures(stored: StoredRun, index: int, stage: str, title: str = "") -> Pictures:
    arm = stored.result.arms[index]
    return f"{title or arm.name} · {stage}", next(s for s in arm.checkpoints if s.stage == stage)


def _target_pictures(stored: StoredRun, index: int, at: int, title: str = "") -> Pictures:
    found, target = stored.result.methods[index], stored.result.targets[at]
    shown = {
        "original": target.picture,
        "just deleted": found.just_deleted[at],
        "now": found.now[at],
    }
    samples = [sample.model_copy(update={"call": call}) for call, sample in shown.items()]
    return f"{title or found.title} · {target.name}", samples


def _pending_arms(study: Study, result: StudyResult) -> list[str]:
    return [result.name_of(arm) for arm in study.defences if not result.has_finished(arm)]


def _pending_targets(settings: object, result: DeletionResult) -> list[str]:
    """Those that some method has not deleted."""
    done = min(method.stages for method in result.methods)
    return list(dict.fromkeys(target.name for target in result.targets if target.stage >= done))


def _study_files(study: Study, result: StudyResult) -> dict[str, str]:
    return {
        "images.csv": to_csv(image_rows(result, study)),
        "model-card.md": render("model-card.md", made={}, statement=Statement.of(study, result)),
    }


def _sweep_layout(inside: Callable[[StoredRun, int, Any, str], Pictures]) -> Layout:
    def pictures(stored: StoredRun, name: str, part: object) -> Pictures:
        cell = next(cell for cell in stored.result.cells if cell.name == name)
        if cell.status != "done":
            raise Refusal("This cell has no images yet.")
        return inside(open_run(stored.folder.path / "cells" / cell.name), 0, part, cell.setting)

    return Layout(template="sweep", charts=[cell_map, trade_off], pictures=pictures)


LAYOUTS = {
    STUDY.name: Layout(
        template="study",
        charts=[attack_chart],
        rows=score_rows,
        pictures=_checkpoint_pictures,
        pending=_pending_arms,
        statement=Statement.of,
        files=_study_files,
    ),
    DELETION.name: Layout(
        template="deletion",
        charts=[similarity_map],
        pictures=_target_pictures,
        pending=_pending_targets,
    ),
    STUDY_SWEEP.name: _sweep_layout(_checkpoint_pictures),
    DELETION_SWEEP.name: _sweep_layout(_target_pictures),
}


def figures(result: RunResult, run: str = "") -> list[Figure]:
    return [chart(result, run) for chart in LAYOUTS[result.kind].charts]
