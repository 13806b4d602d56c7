"""The page's jobs that need no loaded model: sweeps, deletions, and work on stored runs."""

from pathlib import Path
from typing import Any

from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.study_settings import Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.score import Sample
from pgu_app.runs.history import EARLIER_REQUESTS
from pgu_app.runs.run_types import plan_sweep
from pgu_app.server.state import Desk
from pgu_app.study.presets import dump_preset

LONGEST_PROMPT = 300


def _run(kind: str, settings: Any, out: Path, monitor: Monitor, **more: Any) -> None:
    from pgu_app.sequence.runner import run_deletion
    from pgu_app.study.runner import run_study
    from pgu_app.sweep.runner import run_sweep

    runners: dict[str, Any] = {"study": run_study, "deletion": run_deletion}
    runners.get(kind, run_sweep)(settings, out, monitor, **more)


def sweep(desk: Desk, settings: Study | Deletion, scheduler: str) -> None:
    plan_sweep(settings)
    concept = settings.concept.name if isinstance(settings, Study) else None
    out = desk.history.new_folder(f"sweep {concept or 'deletion'}")

    def work(monitor: Monitor) -> None:
        desk.show(**{"sweep" if concept else "deletion": out.name})
        _run("sweep", settings, out, monitor, scheduler=scheduler.strip() or None)

    desk.start("The sweep", work)


def delete_images(desk: Desk, settings: Deletion, earlier: str | None) -> None:
    """Start a sequence, or go on with the `earlier` one."""
    out = desk.history.folder(earlier).path if earlier else desk.history.new_folder("deletion")

    def work(monitor: Monitor) -> None:
        desk.show(deletion=out.name)
        if earlier:
            with (out / EARLIER_REQUESTS).open("ab") as file:
                file.write((out / "settings.yaml").read_bytes() + dump_preset(settings).encode())
        _run("deletion", settings, out, monitor)

    desk.start("Delete the images", work)


def run_again(desk: Desk, name: str) -> None:
    """Everything is computed afresh, in a new folder."""
    stored = desk.history.open(name)
    settings = stored.settings
    if isinstance(settings, Study):
        settings = settings.with_values({"reuse": False})
    out = desk.history.new_folder(desk.history.find(name).subject)
    # A deletion's settings name only its last request.
    more = {"first": stored.result.targets} if stored.kind == "deletion" else {}
    desk.start("Run again", lambda monitor: _run(stored.kind, settings, out, monitor, **more))


def resume(desk: Desk, name: str) -> None:
    stored = desk.history.open(name)
    failed = any(cell.error for cell in getattr(stored.result, "cells", ()))
    if stored.result.status == "done" and not failed:
        raise Refusal("This run has finished, so there is nothing to resume.")
    desk.history.require_room()
    out = stored.folder.path
    desk.start("Resume", lambda monitor: _run(stored.kind, stored.settings, out, monitor))


def ask(desk: Desk, name: str, prompt: str) -> None:
    stored, prompt = desk.history.open(name), " ".join(prompt.split())
    if stored.kind != "study":
        raise Refusal("Only a study's models can be asked. Choose one.")
    if not 0 < len(prompt) <= LONGEST_PROMPT:
        raise Refusal(f"Type a prompt of at most {LONGEST_PROMPT} characters.")

    def work(monitor: Monitor) -> None:
        from pgu_app.models.loading import load_study
        from pgu_app.study.typed_prompt import answers

        study, found = stored.settings, list[Sample]()
        desk.show(answers=None)
        loaded = load_study(study, monitor)
        for sample in answers(loaded, stored.folder, study, stored.result, prompt, monitor):
            found.append(sample)
            desk.show(answers=(name, tuple(found)))

    desk.start("Ask the models", work)
