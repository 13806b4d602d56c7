"""The page's jobs that start from a preset: inspecting, planning, checking and loading."""

from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.server.snapshot import PresetForm
from pgu_app.server.state import ServerState
from pgu_app.study.presets import load_preset


def inspect(state: ServerState, form: PresetForm) -> None:
    model = form.located().model
    if not (erased := model.erased):
        raise Refusal("There is no erased model to inspect. Upload one, or give its path.")

    def work(monitor: Monitor) -> None:
        from pgu_app.checkpoints.opening import open_checkpoint

        state.show(inspection=None)
        opened = open_checkpoint(erased, model.base, model.eraser, monitor)
        state.show(inspection=opened.inspection)

    state.start("Inspect the file", work)


def plan(state: ServerState, form: PresetForm, hardware: str | None) -> None:
    study = form.located()

    def work(monitor: Monitor) -> None:
        from pgu_app.plan import planner

        state.show(plan=None)
        monitor.say("Tracing the model's passes")
        state.show(plan=planner.plan(study, hardware))

    state.start("Plan", work)


def propose(state: ServerState, form: PresetForm, name: str, kind: str) -> None:
    study, preset = form.located(), load_preset(form.preset)

    def work(monitor: Monitor) -> None:
        from pgu_app.study.advisor import proposal

        values = proposal.propose(study, name, kind, monitor)
        state.show(proposal=values | proposal.without_its_model(study, preset, name))

    state.start("Propose prompts and sets", work)


def check(state: ServerState, form: PresetForm) -> None:
    study = form.located()

    def work(monitor: Monitor) -> None:
        from pgu_app.study.check import run_checks

        state.show(checks=())
        for each in run_checks(study, monitor):
            state.show(checks=(*state.snapshot.checks, each))

    state.start("Check this machine", work)


def load(state: ServerState, form: PresetForm) -> None:
    study = form.located()

    def work(monitor: Monitor) -> None:
        from pgu_app.server import model_work

        model_work.load(state, form, study, (), monitor)
        model_work.draw_galleries(state, (), monitor)

    state.start("Load the model", work)


def run_whole(state: ServerState, form: PresetForm) -> None:
    """The curves come first. The first defence then stays on the model, ready to export."""
    study = form.located()

    def work(monitor: Monitor) -> None:
        from pgu_app.server import model_work

        model_work.load(state, form, study, study.defences, monitor)
        run = model_work.attack(state, study.defences, monitor)
        if (first := state.snapshot.choice) in study.defences:
            model_work.harden(state, first, monitor, run.stored_weights(first))
        model_work.measure(state, first, monitor)

    state.start("The whole study", work)
