"""A run's folder: settings.yaml, result.json, report.html, samples/ and weights/."""

from pathlib import Path

from pgu_app.errors import refusing
from pgu_app.files import replacing, require_unused
from pgu_app.judge.score import Score
from pgu_app.settings import Study
from pgu_app.study.presets import dump_preset, load_preset
from pgu_app.study.report import render_report
from pgu_app.study.result import Result


def weights_file(run: Path, name: str) -> Path:
    return run / "weights" / f"{name}.safetensors"


def read_run(run: Path) -> tuple[Study, Result]:
    with refusing(f"{run} is not a run folder: its result.json could not be read."):
        result = Result.model_validate_json((run / "result.json").read_bytes())
    return load_preset(str(run / "settings.yaml")), result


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
