"""A run's folder: settings.yaml, result.json, report.html, samples/ and weights/."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pgu_app.errors import Refusal, refusing
from pgu_app.judge.score import Score
from pgu_app.settings import Study
from pgu_app.study.presets import dump_preset
from pgu_app.study.report import render_report
from pgu_app.study.result import Result


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the path this yields, so that `path` is never seen half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+(?:\.\d+)?", text.lower()))[:60]


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refusal(
            f"{folder} is already in use, and is never overwritten. Name a new or empty folder."
        )


class RunFolder:
    def __init__(self, path: Path) -> None:
        require_unused(path)
        with refusing(f"{path} could not be made into a run folder. Name another."):
            # This fails if a second run reached the folder first.
            (path / "samples").mkdir(parents=True)
        self.path, self.report = path, path / "report.html"

    def _write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as draft:
            draft.write_text(text, encoding="utf-8")

    def write_result(self, result: Result) -> None:
        self._write("result.json", result.model_dump_json(indent=1))

    def write_settings(self, study: Study) -> None:
        self._write("settings.yaml", dump_preset(study))

    def write_report(self, result: Result, study: Study) -> None:
        self._write(self.report.name, render_report(result, study))

    def write_samples(self, group: str, score: Score) -> None:
        for index, sample in enumerate(score.samples):
            with replacing(self.path / "samples" / group / f"{score.stage}-{index}.png") as draft:
                sample.image.save(draft)
