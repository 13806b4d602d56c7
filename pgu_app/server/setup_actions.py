"""The page's jobs that come before hardening: inspecting, planning, checking and loading."""

from dataclasses import replace

from pgu_app.config.study_settings import Model, Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.server.draft import StudyDraft
from pgu_app.server.state import ServerState, require_found
lazy from pgu_app.checkpoints.opening import open_checkpoint
lazy from pgu_app.plan import planner
lazy from pgu_app.server import model_work
lazy from pgu_app.study.advisor import proposal
lazy from pgu_app.study.check import run_checks

_OF_THE_CONCEPT = {
    "concept.name", "concept.kind", "concept.templates", "judge.templates", "judge.utility",
    "retain.visual", "retain.semantic", "attack.curriculum", "defences",
}  # fmt: skip


def inspect(state: ServerState) -> None:
    """The rest of the draft need not be valid yet."""
    model = Model.parse(state.snapshot.draft.value("model"), section="model")
    require_found(model)
    if not (erased := model.erased):
        raise Refusal("There is no erased model to inspect. Upload one, or give its path.")

    def work(monitor: Monitor) -> None:
        state.show(inspection=None)
        opened = open_checkpoint(erased, model.base, model.eraser, monitor)
        state.show(inspection=opened.inspection)

    state.start("Inspect the file", work)


def plan(state: ServerState, hardware: str | None) -> None:
    study = state.study()

    def work(monitor: Monitor) -> None:
        state.show(plan=None, planned=study)
        monitor.say("Tracing the model's passes")
        state.show(plan=planner.plan(study, hardware))

    state.start("Plan", work)


def _before_the_concept(draft: StudyDraft) -> StudyDraft:
    """The lists on the form belong to the last concept, and may name the new one."""
    values = {key: value for key, value in draft.values.items() if key not in _OF_THE_CONCEPT}
    return replace(draft, values=values, arm_values={})


def propose(state: ServerState) -> None:
    draft = state.snapshot.draft
    name, kind = draft.value("concept.name"), draft.value("concept.kind")
    study, preset = _before_the_concept(draft).settings(), Study.parse(draft.origin)
    require_found(study.model)

    def work(monitor: Monitor) -> None:
        values = proposal.propose(study, name, kind, monitor)
        values |= proposal.without_its_model(study, preset, name)
        state.edit(lambda now: now.with_values(values))

    state.start("Propose prompts and sets", work)


def check(state: ServerState) -> None:
    study = state.study()

    def work(monitor: Monitor) -> None:
        state.show(checks=(), checked=study)
        for each in run_checks(study, monitor):
            state.show(checks=(*state.snapshot.checks, each))

    state.start("Check this machine", work)


def load(state: ServerState) -> None:
    """Also if no setting has changed, since a file may have."""
    study = state.study()

    def work(monitor: Monitor) -> None:
        model_work.load(state, study, (), monitor)
        model_work.draw_galleries(state, (), monitor)

    state.start("Load the model", work)


def run_whole(state: ServerState) -> None:
    """The curves come first. The form's arm then stays on the model, ready to export."""
    study, arm = state.study(), state.snapshot.draft.arm

    def work(monitor: Monitor) -> None:
        model_work.load(state, study, study.defences, monitor)
        run = model_work.new_run(state)
        run.attack(study.defences, monitor)
        if arm.role == "hardened":
            model_work.harden(state, arm, monitor, run.stored_weights(arm))
        model_work.measure(state, arm, monitor)

    state.start("The whole study", work)
