"""A stored run's files, as plain links."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response

from pgu_app.deletion import TITLES
from pgu_app.errors import Refusal, describe
from pgu_app.study.animation import write_animation
from pgu_app.study.history import History

ROUTE = "/pgu/runs/{name}/{file}"
STORED = {
    "report.html": "Report",
    "scores.csv": "Scores (CSV)",
    "images.csv": "Images (CSV)",
    "model-card.md": "Model card",
    "settings.yaml": "Preset",
}
EVERYTHING, ANIMATION = "run.zip", "animation.gif"


def offered(history: History, name: str) -> dict[str, str]:
    folder = history.root / name
    models = {
        f"{m}.zip": f"Model: {title}"
        for m, title in TITLES.items()
        if (folder / "models" / m).exists()
    }
    return (
        {f: title for f, title in STORED.items() if (folder / f).exists()}
        | models
        | {EVERYTHING: "Everything (zip)"}
    )


def download(history: History, request: Request) -> Response:
    """A visitor can fetch only the animation of a run that they can watch."""
    name, file, viewer = *request.path_params.values(), request.state.viewer
    scratch = Path(mkdtemp(prefix="pgu-"))
    clean = BackgroundTask(shutil.rmtree, scratch)
    try:
        entry = history.find(name, viewer)
        if file == ANIMATION and entry.kind == "study":
            write_animation(history.open(name, viewer).result, path := scratch / file)
        elif not viewer.trusted or file not in offered(history, name):
            raise Refusal("There is no such file.")
        elif file.endswith(".zip"):
            part = "" if file == EVERYTHING else f"models/{Path(file).stem}"
            history.pack(name, part, path := scratch / file)
        else:
            path = history.root / name / file
    except (Refusal, OSError) as error:
        message = describe(error) if viewer.trusted else "There is no such file."
        return PlainTextResponse(message, 404, background=clean)
    return FileResponse(path, filename=f"{name}-{file}", background=clean)
