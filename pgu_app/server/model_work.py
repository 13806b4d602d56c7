"""What the page's jobs do to the loaded model. It needs torch, so only a job imports it."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgu_app.checkpoints.export import export
from pgu_app.checkpoints.weights import digest
from pgu_app.config.defence_registry import RECOMMENDED
from pgu_app.config.study_settings import UNDEFENDED, Arm, Format, Study
from pgu_app.config.vocabulary import proposed_substitute
from pgu_app.events import Monitor
from pgu_app.files import slug
from pgu_app.report.documents import model_card
from pgu_app.runs.history import write_zip
from pgu_app.server.snapshot import Exported, Hardened, LoadedSummary, PresetForm
from pgu_app.server.state import CurrentModel, ServerState
from pgu_app.study.advisor import retain_sets
from pgu_app.study.attacking import prepare_attack
from pgu_app.study.defending import Defended, defend, undefended
from pgu_app.study.loading import load_study
from pgu_app.study.preparing import prepare, revise, scored_alike
from pgu_app.study.provenance import provenance_of
from pgu_app.study.result import StudyResult, arm_name
from pgu_app.study.runner import StudyRun, require_inputs_of
from pgu_app.study.scoring import score_of

_ENDINGS = {"diffusers": "", "unet": ".pt", "delta": ".safetensors", "single-file": ".safetensors"}


def _use(state: ServerState, current: CurrentModel, **changes: Any) -> None:
    """Put this model in the loaded one's place, with an empty chart."""
    state.current, prepared, defended = current, current.prepared, current.defended
    study, costs, room = prepared.study, prepared.costs, prepared.room
    loaded = LoadedSummary(
        study,
        str(prepared.runtime),
        sum(parameter.numel() for parameter in prepared.model.unet.parameters()),
        prepared.model.size,
        prepared.base_score,
        prepared.erased_score,
        prepared.panel.held_out,
        prepared.notes,
        proposed_substitute(study) or "",
    )
    choice = changes.get("choice", state.snapshot.choice)
    estimates = {
        "measure": costs.measuring(study).describe("Measuring", room),
        "harden": costs.defending(prepared.defending_study, choice).describe(choice.name, room),
        "attack": prepared.arms_estimate([UNDEFENDED]).describe("Attacking one arm", room),
    }
    state.show(
        loaded=loaded,
        estimates=estimates,
        hardened=_shown(defended),
        training=prepared.training.summary,
        result=None,
        folder=None,
        **changes,
    )


def _shown(defended: Defended) -> Hardened | None:
    return None if defended.arm == UNDEFENDED else Hardened(defended.arm, defended.score)


def load(
    state: ServerState, form: PresetForm, study: Study, planned: Sequence[Arm], monitor: Monitor
) -> None:
    state.show(inspection=None)
    loaded = load_study(study, monitor, lambda found: state.show(inspection=found))
    prepared = prepare(loaded, monitor, planned)
    hardening = (arm for arm in study.defences if arm.role == "hardened")
    of_the_last = ("proposal", "comparison", "own_spectrum", "exported", "advice", "coverage")
    _use(
        state,
        CurrentModel(prepared, undefended(prepared)),
        form=form,
        choice=next(hardening, Arm(defence=RECOMMENDED.name)),
        galleries={},
        **dict.fromkeys(of_the_last),
    )


def draw_galleries(state: ServerState, own: Sequence[str], monitor: Monitor) -> None:
    prepared = state.require_model().prepared
    for concept in (*prepared.study.retain.visual, *prepared.study.retain.semantic, *own):
        if concept not in state.snapshot.galleries:
            gallery = retain_sets.gallery(prepared, concept, monitor)
            state.show(galleries={**state.snapshot.galleries, concept: gallery})


def measure(state: ServerState, arm: Arm, monitor: Monitor) -> None:
    """The study's two retain sets, and the arm's if it is another."""
    current, own = state.require_model(), () if isinstance(arm.retain, str) else arm.retain
    prepared, spectra = current.prepared, current.spectra
    state.show(choice=arm, own_spectrum=spectra.get(own))
    draw_galleries(state, own, monitor)
    if state.snapshot.comparison is None:
        prepared.announce("Measuring", prepared.costs.measuring(prepared.study), monitor)
        state.show(comparison=retain_sets.compare_sets(prepared, monitor))
    if own and own not in spectra:
        spectra[own] = retain_sets.spectrum_of(prepared, own, monitor)
        state.show(own_spectrum=spectra[own])


def harden(state: ServerState, arm: Arm, monitor: Monitor, stored: Path | None = None) -> None:
    """Make the loaded model this arm's. The undefended arm undoes that."""
    current = state.require_model()
    if arm != current.defended.arm:
        defended = defend(current.prepared, arm, monitor, stored)
        current.prepared.model.set_weights(defended.weights)
        current.defended = defended
    state.show(hardened=_shown(current.defended), exported=None)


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
    run = (prepared.study, current.run.result) if current.run else None
    card = model_card(provenance, digest(weights), run)
    notes = export(prepared.base, weights, form, file, provenance, monitor, card)
    state.show(exported=Exported(_zipped(file) if file.is_dir() else file, tuple(notes), card))


def _zipped(folder: Path) -> Path:
    write_zip(folder, file := Path(f"{folder}.zip"))
    shutil.rmtree(folder)
    return file


def _revised(current: CurrentModel, study: Study, monitor: Monitor) -> CurrentModel:
    prepared, defended = revise(current.prepared, study, monitor), current.defended
    if defended.arm == UNDEFENDED:
        defended = undefended(prepared)
    elif not scored_alike(study, current.prepared.study):
        score = score_of(prepared, defended.weights, "before", "Scoring", monitor)
        defended = replace(defended, score=score)
    return CurrentModel(prepared, defended, current.spectra)


def set_attack(state: ServerState, study: Study, monitor: Monitor) -> None:
    """The chart stays if neither the settings nor the images have changed."""
    current = state.require_model()
    revised = _revised(current, study, monitor)
    if (study, revised.prepared.inputs) == (current.prepared.study, current.prepared.inputs):
        revised = current
    prepare_attack(revised.prepared, monitor)
    if revised is not current:
        _use(state, revised)
    state.show(training=revised.prepared.training.summary)


def attack(
    state: ServerState, arms: Sequence[Arm], monitor: Monitor, earlier: Path | None = None
) -> StudyRun:
    current = state.require_model()
    prepared = current.prepared

    def publish(result: StudyResult) -> None:
        state.show(result=result, training=prepared.training.summary)

    if current.run is None:
        folder = state.history.new_folder(prepared.study.subject)
        current.run = StudyRun(prepared, folder, publish, earlier)
        state.show(folder=folder)
    current.run.attack(arms, monitor, current.defended)
    return current.run


def top_up(state: ServerState, earlier: StudyRun, study: Study, monitor: Monitor) -> None:
    revised, arms = _revised(state.require_model(), study, monitor), list(earlier.arms.values())
    prepared = revised.prepared
    require_inputs_of(earlier.result, prepared, earlier.folder.path)
    prepared.announce("Topping up", prepared.arms_estimate(arms, revised.defended.arm), monitor)
    _use(state, revised)
    attack(state, arms, monitor, earlier.folder.path)
