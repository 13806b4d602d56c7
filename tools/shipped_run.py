"""`python -m tools.shipped_run RUN` makes a run of the demo the one that the first screen shows.

It keeps every score, and only the pictures that are shown.
"""

import shutil
from pathlib import Path

import typer

from pgu_app.judge.score import Score
from pgu_app.report.shipped_run import FOLDER
from pgu_app.runs.run_types import STUDY, open_run

SHOWN = 4


def _trimmed(score: Score, shown: bool) -> Score:
    return score.model_copy(
        update={"samples": score.samples[:SHOWN] if shown else (), "others": ()}
    )


def main(run: Path) -> None:
    result = open_run(run, STUDY).result
    for arm in result.arms:
        ends = arm.checkpoints[0], arm.checkpoints[-1]
        scores = tuple(_trimmed(score, score in ends) for score in arm.checkpoints)
        result = result.with_arm(arm.model_copy(update={"checkpoints": scores}))
    shutil.rmtree(FOLDER.path, ignore_errors=True)
    FOLDER.write_result(result.model_copy(update={"base": _trimmed(result.base, True)}))


if __name__ == "__main__":
    typer.run(main)
