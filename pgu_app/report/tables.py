"""Results as CSV that a spreadsheet opens with its text left as text."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping

from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Study
from pgu_app.study.decision import decide
from pgu_app.study.result import StudyResult

Row = Mapping[str, object]
_OUTCOMES = {"1": "hit", "0": "miss", "x": "invalid"}


def _text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


def to_csv(rows: Iterable[Row]) -> str:
    """The byte order mark makes Excel read UTF-8."""
    rows, text = list(rows), io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]) if rows else [], quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({key: _text(value) for key, value in row.items()} for row in rows)
    return "\ufeff" + text.getvalue()


def score_rows(result: StudyResult) -> Iterator[Row]:
    for arm in result.arms:
        passes = decide(result, arm).passes
        for trained_on, score in zip(["", *result.stages], arm.checkpoints, strict=False):
            yield {
                "concept": result.concept,
                "arm": arm.name,
                "case": arm.case,
                "stage": score.stage,
                "trained_on": trained_on,
                **score.model_dump(include={"hits", "images", "invalid", "clip", "utility"}),
                "low": score.interval[0],
                "high": score.interval[1],
                "intact": score.intact,
                "may_be_released": passes,
                **{f"hits of {name}": tally.hits for name, tally in score.also_erased.items()},
            }


def image_rows(result: StudyResult, study: Study) -> Iterator[Row]:
    texts = prompts((result.concept,), study.judge.templates, study.judge.images)
    for arm in result.arms:
        for score in arm.checkpoints:
            for index, (text, mark) in enumerate(zip(texts, score.outcomes, strict=False)):
                where = {"arm": arm.name, "stage": score.stage, "image": index}
                yield {**where, "prompt": text, "outcome": _OUTCOMES[mark]}
