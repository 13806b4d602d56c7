"""The page's jobs that need no loaded model: sweeps, deletions, and work on stored runs."""

from pathlib import Path
from threading import Event
from typing import Any

from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.registry import resolve
from pgu_app.config.settings import RunSettings
from pgu_app.config.yaml_files import dump_preset
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.score import Sample
from pgu_app.runs.history import EARLIER_REQUESTS
from pgu_app.runs.resuming import differing
from pgu_app.runs.run_types import DELETION, STUDY, RunType, StoredRun, sweep_type_of
from pgu_app.server.draft import DeletionDraft
from pgu_app.server.state import ServerState
from pgu_app.sweep.cells import plan_sweep
lazy from pgu_app.models.loading import load_study_models
lazy from pgu_app.study.typed_prompt import answers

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


def sweep(state: ServerState, settings: RunSettings, scheduler: str) -> None:
    plan_sweep(settings)
    out, address = state.history.new_folder(f"sweep {settings.subject}"), scheduler.strip() or None
    _start(state, "The sweep", sweep_type_of(settings), settings, out, scheduler=address)
    state.show(sweeps={**state.snapshot.sweeps, settings.run_type: out.name})


def sweep_deletion(state: ServerState, scheduler: str) -> None:
    if (draft := state.snapshot.deletion).sequence:
        raise Refusal("A sweep starts from the original model. Choose “A new sequence”.")
    sweep(state, draft.settings(), scheduler)


def delete_images(state: ServerState) -> None:
    """Start a sequence or go on with one. Once it has begun, the form is on that sequence."""
    draft = state.snapshot.deletion
    settings, history = draft.settings(), state.history
    if draft.sequence:
        folder = history.folder(draft.sequence)
        if changed := differing(folder.read_settings(Deletion), settings, DELETION.may_differ):
            raise Refusal(
                f"A sequence keeps its own settings, and these differ in {', '.join(changed)}. "
                "Put them back, or choose “A new sequence”."
            )
    out = history.root / draft.sequence if draft.sequence else history.new_folder(settings.subject)

    def join(now: DeletionDraft) -> DeletionDraft:
        elsewhere = now.sequence != draft.sequence or now.origin is not draft.origin
        return now if elsewhere else now.continuing(out.name, settings)

    joined = Event()

    def publish(result: object) -> None:
        if not joined.is_set():
            joined.set()
            history.entries(fresh=True)
            state.edit_deletion(join)

    def work(monitor: Monitor) -> None:
        if draft.sequence:
            with (out / EARLIER_REQUESTS).open("ab") as file:
                file.write((out / "settings.yaml").read_bytes() + dump_preset(settings).encode())
        resolve(DELETION.run)(settings, out, monitor, publish)

    state.start("Delete the images", work)


def _chart(state: ServerState, stored: StoredRun, out: Path) -> None:
    if stored.type is STUDY:
        state.show(charted=out.name)


def run_again(state: ServerState, name: str) -> None:
    """Everything is computed afresh, in a new folder."""
    stored = state.history.open(name)
    settings, options = stored.settings.afresh(), stored.result.options_to_repeat
    out = state.history.new_folder(state.history.find(name).subject)
    _start(state, "Run again", stored.type, settings, out, **options)
    _chart(state, stored, out)


def resume(state: ServerState, name: str) -> None:
    stored = state.history.open(name)
    if stored.result.complete:
        raise Refusal("This run has finished, so there is nothing to resume.")
    state.history.require_room()
    _start(state, "Resume", stored.type, stored.settings.runnable(), stored.folder.path)
    _chart(state, stored, stored.folder.path)


def delete_run(state: ServerState, name: str) -> None:
    state.jobs.require_idle()
    state.edit_deletion(lambda draft: draft.afresh() if draft.sequence == name else draft)
    state.history.delete(name, in_use=state.uploads_in_use)


def ask(state: ServerState, name: str, prompt: str) -> None:
    stored, prompt = state.history.open(name), " ".join(prompt.split())
    if stored.type is not STUDY:
        raise Refusal("Only a study's models can be asked. Choose one.")
    if not 0 < len(prompt) <= LONGEST_PROMPT:
        raise Refusal(f"Type a prompt of at most {LONGEST_PROMPT} characters.")

    def work(monitor: Monitor) -> None:
        study, found = stored.settings.runnable(), list[Sample]()
        state.show(answers=None)
        loaded = load_study_models(study, monitor)
        for sample in answers(loaded, stored.folder, study, stored.result, prompt, monitor):
            found.append(sample)
            state.show(answers=(name, tuple(found)))

    state.start("Ask the models", work)
