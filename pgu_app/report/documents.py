"""A run as HTML, CSV and a model card."""

from contextlib import suppress
from pathlib import Path

from pgu_app.checkpoints.erased_concepts import ErasedConcepts
from pgu_app.config.file_settings import with_paths
from pgu_app.config.settings import RunSettings
from pgu_app.config.study_settings import Study
from pgu_app.config.yaml_files import dump_yaml
from pgu_app.errors import Refusal
from pgu_app.report.layouts import LAYOUTS, figures
from pgu_app.report.rendering import render
from pgu_app.report.statement import Statement
from pgu_app.report.tables import to_csv
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.result import RunResult
from pgu_app.runs.run_types import STUDY, open_run
from pgu_app.sources import public_name
from pgu_app.study.result import StudyResult


def report_text(result: RunResult, settings: RunSettings) -> str:
    """It opens offline. It is passed on, so it names the user's files and not where they lie."""
    layout = LAYOUTS[result.kind]
    charts = [
        each.to_html(full_html=False, include_plotlyjs=not i, config={"displayModeBar": False})
        for i, each in enumerate(figures(result))
    ]
    return render(
        f"report-{layout.template}.html",
        result=result,
        study=settings,
        settings=dump_yaml(with_paths(settings, public_name)),
        charts=charts,
        statement=layout.statement(settings, result),
    )


def write_report(folder: RunFolder, result: RunResult, settings: RunSettings) -> None:
    layout = LAYOUTS[result.kind]
    files = layout.files(settings, result) | {"scores.csv": to_csv(layout.rows(result))}
    for name, text in files.items():
        folder.write(folder.path / name, text)
    folder.write(folder.report, report_text(result, settings))


def model_card(
    provenance: dict[str, str], weights_hash: str, run: tuple[Study, StudyResult] | None
) -> str:
    """A section for a README: what was done to these weights, and what a run found of them."""
    made = {
        "Base model": provenance.get("base"),
        "Erased concepts": str(ErasedConcepts.read(provenance, "the model")),
        "Eraser": provenance.get("eraser"),
        "Hardening": provenance.get("defence"),
        "Hash of the weights": weights_hash,
    }
    free = (arm for arm in run[1].arms if arm.role != "guarded") if run else ()
    tested = next((arm for arm in free if arm.weights_sha256 == weights_hash), None)
    statement = Statement(*run, tested) if run and tested else None
    return render("model-card.md", made={k: v for k, v in made.items() if v}, statement=statement)


def run_around(model: str) -> tuple[Study, StudyResult] | None:
    """The run whose weights folder holds this file."""
    if (folder := Path(model).expanduser().absolute().parent).name == "weights":
        with suppress(Refusal):
            stored = open_run(folder.parent, STUDY)
            return stored.settings, stored.result
    return None
