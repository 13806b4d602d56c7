"""A stored run's files, as plain links."""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response

from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.errors import Refusal, describe
from pgu_app.report.animation import write_animation
from pgu_app.report.documents import report_text
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.history import History, shows_images
from pgu_app.runs.run_types import DELETION, STUDY

ROUTE = "/pgu/runs/{name}/{file}"
STORED = {
    "report.html": "Report",
    "scores.csv": "Scores (CSV)",
    "images.csv": "Images (CSV)",
    "model-card.md": "Model card",
    "settings.yaml": "Preset",
}
EVERYTHING, WITH_IMAGES, ANIMATION = "run.zip", "run-with-deleted-images.zip", "animation.gif"


def offered(history: History, name: str) -> dict[str, str]:
    folder, entry = RunFolder(history.root / name), None
    with suppress(Refusal):
        entry = history.find(name)
    files = {file: title for file, title in STORED.items() if (folder.path / file).exists()}
    if entry and entry.status == "running":
        # They are written as it ends, and a zip needs the folder to itself.
        return {file: title for file, title in files.items() if file == "settings.yaml"}
    if not (entry and entry.type and entry.type.private):
        return files | {EVERYTHING: "Everything (zip)"}
    late = "" if entry.status == "done" else ", from before the unfinished request"
    for method in DELETION_METHODS.values():
        if folder.model(method.name).exists():
            files[f"{method.name}.zip"] = f"Model: {method.title}{late}"
    return files | {
        EVERYTHING: "Everything but the images (zip)",
        WITH_IMAGES: "With the deleted images (zip)",
    }


def download(history: History, request: Request) -> Response:
    """A visitor can fetch only the animation of a run that they can watch."""
    name, file, viewer = *request.path_params.values(), request.state.viewer
    scratch = Path(mkdtemp(prefix="pgu-"))
    clean = BackgroundTask(shutil.rmtree, scratch)
    try:
        entry = history.find(name, viewer)
        if file == ANIMATION and entry.type is STUDY:
            result, arm = history.open(name, viewer).result, request.query_params.get("arm")
            write_animation(result, path := scratch / file, arm)
        elif viewer.trusted and entry.status == "running" and file not in offered(history, name):
            raise Refusal("This run is under way. Its files can be had once it ends or is stopped.")
        elif not viewer.trusted or file not in offered(history, name):
            raise Refusal("There is no such file.")
        elif file.endswith(".zip"):
            part = "" if file in (EVERYTHING, WITH_IMAGES) else f"models/{Path(file).stem}"
            history.pack(name, part, path := scratch / file, file == WITH_IMAGES)
        elif shows_images(path := history.root / name / file) and entry.type is DELETION:
            stored = history.open(name)
            text = report_text(stored.result, stored.settings)
            (path := scratch / file).write_text(text, encoding="utf-8")
    except (Refusal, OSError) as error:
        message = describe(error) if viewer.trusted else "There is no such file."
        return PlainTextResponse(message, 404, background=clean)
    return FileResponse(path, filename=f"{name}-{file}", background=clean)
