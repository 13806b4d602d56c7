"""What the page's jobs do to the loaded model. It needs torch, so only a job imports it."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgu_app.attack.training_set import DRAWN, TrainingSet
from pgu_app.checkpoints.export import export
from pgu_app.checkpoints.weights import digest
from pgu_app.config.study_settings import UNDEFENDED, Arm, Format, Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.files import slug
from pgu_app.report.documents import model_card
from pgu_app.runs.history import write_zip
from pgu_app.runs.resuming import differing
from pgu_app.runs.run_types import StoredRun
from pgu_app.server.snapshot import Exported, Hardened, LoadedSummary
from pgu_app.server.state import ADDABLE, MOVED_ON, CurrentModel, ServerState
from pgu_app.study.advisor import retain_sets
from pgu_app.study.attacking import prepare_attack
from pgu_app.study.defending import Defended, defend, undefended
from pgu_app.study.loading import informed, load_study
from pgu_app.study.preparing import draws_alike, prepare, revise, scored_alike
from pgu_app.study.provenance import provenance_of
from pgu_app.study.result import StudyResult, arm_name
from pgu_app.study.runner import StudyRun, require_inputs_of
from pgu_app.study.scoring import score_of

_ENDINGS = {"diffusers": "", "unet": ".pt", "delta": ".safetensors", "single-file": ".safetensors"}


def _use(state: ServerState, asked: Study, current: CurrentModel, **changes: Any) -> None:
    state.current, prepared = current, current.prepared
    loaded = LoadedSummary(
        asked,
        prepared.study,
        str(prepared.runtime),
        sum(parameter.numel() for parameter in prepared.model.unet.parameters()),
        prepared.model.size,
        prepared.base_score,
        prepared.erased_score,
        prepared.panel.held_out,
        prepared.notes,
        prepared.proposed_substitute or "",
    )
    hardened, training = _shown(current.defended), prepared.training.summary
    state.show(loaded=loaded, hardened=hardened, training=training, **changes)


def _shown(defended: Defended) -> Hardened | None:
    return None if defended.arm == UNDEFENDED else Hardened(defended.arm, defended.score)


def load(state: ServerState, study: Study, planned: Sequence[Arm], monitor: Monitor) -> None:
    if state.current:
        state.current.prepared.leave_device()
    state.show(inspection=None)
    loaded = load_study(study, monitor, lambda found: state.show(inspection=found))
    prepared = prepare(loaded, monitor, planned)
    of_the_last = dict.fromkeys(("comparison", "exported", "advice", "coverage"))
    current = CurrentModel(prepared, undefended(prepared))
    _use(state, study, current, galleries={}, spectra={}, **of_the_last)


def make_ready(state: ServerState, asked: Study, monitor: Monitor) -> None:
    """Make the loaded model this study's, and keep what it can keep."""
    if not ((loaded := state.snapshot.loaded) and loaded.serves(asked)):
        return load(state, asked, (), monitor)
    current, model = state.require_model(), loaded.study.model
    study = informed(asked, model, model.also_erased)
    prepared, defended = revise(current.prepared, study, monitor), current.defended
    if defended.arm == UNDEFENDED:
        defended = undefended(prepared)
    elif not scored_alike(study, loaded.study):
        score = score_of(prepared, defended.weights, "before", "Scoring", monitor)
        defended = replace(defended, score=score)
    return _use(state, asked, CurrentModel(prepared, defended))


def estimate(state: ServerState, asked: Study, arm: Arm, job: str) -> str:
    """For a study that the loaded model serves."""
    loaded = state.require_model().prepared
    study = informed(asked, loaded.study.model, loaded.study.model.also_erased)
    prepared, costs, room = replace(loaded, study=study), loaded.costs, loaded.room
    if job == "measure":
        return costs.measuring(study).describe("Measuring", room)
    if job == "harden":
        cost = costs.defending(prepared.defending_study, arm)
        return cost.describe(arm.name, room) if arm.role == "hardened" else ""
    if study.attack.images not in (*DRAWN, loaded.study.attack.images):
        # A path that is half typed may name a whole disk.
        return "The estimate comes once the attack's images have been read."
    if not draws_alike(study, loaded.study):
        prepared = replace(prepared, training=TrainingSet(study))
    return prepared.arms_estimate([arm]).describe(f"Attacking {arm.name}", room)


def draw_galleries(state: ServerState, own: Sequence[str], monitor: Monitor) -> None:
    prepared = state.require_model().prepared
    for concept in (*prepared.study.retain.visual, *prepared.study.retain.semantic, *own):
        if concept not in state.snapshot.galleries:
            gallery = retain_sets.gallery(prepared, concept, monitor)
            state.show(galleries={**state.snapshot.galleries, concept: gallery})


def measure(state: ServerState, arm: Arm, monitor: Monitor) -> None:
    """The study's two retain sets, and the arm's if it is another."""
    prepared = state.require_model().prepared
    own = () if isinstance(arm.retain, str) else arm.retain
    draw_galleries(state, own, monitor)
    if state.snapshot.comparison is None:
        prepared.announce("Measuring", prepared.costs.measuring(prepared.study), monitor)
        state.show(comparison=retain_sets.compare_sets(prepared, monitor))
    if own and own not in state.snapshot.spectra:
        spectrum = retain_sets.spectrum_of(prepared, own, monitor)
        state.show(spectra={**state.snapshot.spectra, own: spectrum})


def harden(state: ServerState, arm: Arm, monitor: Monitor, stored: Path | None = None) -> None:
    """Make the loaded model this arm's. The undefended arm undoes that."""
    current = state.require_model()
    if arm != current.defended.arm:
        defended = defend(current.prepared, arm, monitor, stored)
        current.prepared.model.set_weights(defended.weights)
        state.current = replace(current, defended=defended)
        state.show(hardened=_shown(defended), exported=None)


def export_model(state: ServerState, form: Format, monitor: Monitor) -> None:
    """A folder comes as a zip."""
    current = state.require_model()
    prepared, arm, weights = current.prepared, current.defended.arm, current.defended.weights
    state.show(exported=None)
    name = slug(f"{prepared.study.concept.name} {arm_name(arm, prepared.input_defence)}")
    file, provenance = (
        state.download(f"{name}-{form}{_ENDINGS[form]}"),
        provenance_of(prepared, arm),
    )
    run = (chart.settings, chart.result) if (chart := state.chart) else None
    card = model_card(provenance, digest(weights), run)
    notes = export(prepared.base, weights, form, file, provenance, monitor, card)
    state.show(
        exported=Exported(form, _zipped(file) if file.is_dir() else file, tuple(notes), card)
    )


def _zipped(folder: Path) -> Path:
    write_zip(folder, file := Path(f"{folder}.zip"))
    shutil.rmtree(folder)
    return file


def check_images(state: ServerState, monitor: Monitor) -> None:
    prepared = state.require_model().prepared
    prepare_attack(prepared, monitor)
    state.show(training=prepared.training.summary)


def _run_in(state: ServerState, folder: Path, **options: Any) -> StudyRun:
    prepared = state.require_model().prepared

    def publish(result: StudyResult) -> None:
        state.history.entries(fresh=True)
        state.show(charted=folder.name, training=prepared.training.summary)

    return StudyRun(prepared, folder, publish, **options)


def new_run(state: ServerState, earlier: Path | None = None) -> StudyRun:
    subject = state.require_model().prepared.study.subject
    return _run_in(state, state.history.new_folder(subject), earlier=earlier)


def _continued(state: ServerState, chart: StoredRun) -> StudyRun:
    prepared = state.require_model().prepared
    if differing(chart.settings, prepared.study, ADDABLE):
        raise Refusal(MOVED_ON)
    require_inputs_of(chart.result, prepared, chart.folder.path)
    return _run_in(state, chart.folder.path, begun=chart.settings.defences)


def attack(state: ServerState, arms: Sequence[Arm], monitor: Monitor) -> None:
    """On the chart, unless the settings or the files have changed. Then a new one starts."""
    current, run, left = state.require_model(), None, list(arms)
    with suppress(Refusal):
        if chart := state.chart:
            run = _continued(state, chart)
            left = [arm for arm in arms if not chart.result.has_finished(arm)]
    if not left:
        raise Refusal(
            f"{arms[-1].name} is already on the chart. Choose another defence, γ or retain set."
        )
    prepared = current.prepared
    prepared.announce("The attack", prepared.arms_estimate(left, current.defended.arm), monitor)
    (run or new_run(state)).attack(left, monitor, current.defended)


def decide_again(state: ServerState, chart: StoredRun, monitor: Monitor) -> None:
    _continued(state, chart).attack([], monitor)


def top_up(state: ServerState, chart: StoredRun, monitor: Monitor) -> None:
    current, arms = state.require_model(), chart.settings.defences
    prepared = current.prepared
    require_inputs_of(chart.result, prepared, chart.folder.path)
    prepared.announce("Topping up", prepared.arms_estimate(arms, current.defended.arm), monitor)
    new_run(state, chart.folder.path).attack(arms, monitor, current.defended)
