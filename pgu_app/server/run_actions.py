"""The page's jobs that need no loaded model: sweeps, deletions, and work on stored runs."""

from pathlib import Path
from typing import Any

from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.registry import resolve
from pgu_app.config.settings import RunSettings
from pgu_app.config.yaml_files import dump_preset
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.score import Sample
from pgu_app.runs.history import EARLIER_REQUESTS
from pgu_app.runs.run_types import DELETION, STUDY, RunType, sweep_type_of
from pgu_app.server.state import ServerState
from pgu_app.sweep.cells import plan_sweep

LONGEST_PROMPT = 300


def _start(
    state: ServerState,
    title: str,
    run_type: RunType,
    settings: RunSettings,
    out: Path,
    **options: Any,
) -> None:
    state.start(title, lambda monitor: resolve(run_type.run)(settings, out, monitor, **options))


def _show_started(state: ServerState, settings: RunSettings, out: Path) -> None:
    state.show(started={**state.snapshot.started, settings.run_type: out.name})


def sweep(state: ServerState, settings: RunSettings, scheduler: str) -> None:
    plan_sweep(settings)
    out, address = state.history.new_folder(f"sweep {settings.subject}"), scheduler.strip() or None
    _start(state, "The sweep", sweep_type_of(settings), settings, out, scheduler=address)
    _show_started(state, settings, out)


def delete_images(state: ServerState, settings: Deletion, earlier: str | None) -> None:
    """Start a sequence, or go on with the `earlier` one."""
    out = (
        state.history.folder(earlier).path
        if earlier
        else state.history.new_folder(settings.subject)
    )

    def work(monitor: Monitor) -> None:
        _show_started(state, settings, out)
        if earlier:
            with (out / EARLIER_REQUESTS).open("ab") as file:
                file.write((out / "settings.yaml").read_bytes() + dump_preset(settings).encode())
        resolve(DELETION.run)(settings, out, monitor)

    state.start("Delete the images", work)


def run_again(state: ServerState, name: str) -> None:
    """Everything is computed afresh, in a new folder."""
    stored = state.history.open(name)
    settings, options = stored.settings.afresh(), stored.result.options_to_repeat
    out = state.history.new_folder(state.history.find(name).subject)
    _start(state, "Run again", stored.type, settings, out, **options)


def resume(state: ServerState, name: str) -> None:
    stored = state.history.open(name)
    if stored.result.complete:
        raise Refusal("This run has finished, so there is nothing to resume.")
    state.history.require_room()
    _start(state, "Resume", stored.type, stored.settings.runnable(), stored.folder.path)


def delete_run(state: ServerState, name: str) -> None:
    if state.jobs.status.running:
        raise Refusal("A job is running. Wait for it, or stop it.")
    state.history.delete(name, in_use=state.uploads_in_use)
    if (current := state.current) and current.run and current.run.folder.path.name == name:
        current.run = None
        state.show(result=None, folder=None)


def ask(state: ServerState, name: str, prompt: str) -> None:
    stored, prompt = state.history.open(name), " ".join(prompt.split())
    if stored.type is not STUDY:
        raise Refusal("Only a study's models can be asked. Choose one.")
    if not 0 < len(prompt) <= LONGEST_PROMPT:
        raise Refusal(f"Type a prompt of at most {LONGEST_PROMPT} characters.")

    def work(monitor: Monitor) -> None:
        from pgu_app.models.loading import load_study_models
        from pgu_app.study.typed_prompt import answers

        study, found = stored.settings.runnable(), list[Sample]()
        state.show(answers=None)
        loaded = load_study_models(study, monitor)
        for sample in answers(loaded, stored.folder, study, stored.result, prompt, monitor):
            found.append(sample)
            state.show(answers=(name, tuple(found)))

    state.start("Ask the models", work)
