"""The page's jobs on the draft's model. Each loads it first, unless it is loaded."""

from collections.abc import Callable
from contextlib import suppress

from pgu_app.config.study_settings import UNDEFENDED, Arm, Format, RetainName, Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.runs.resuming import differing
from pgu_app.runs.run_types import StoredRun
from pgu_app.server.snapshot import Snapshot
from pgu_app.server.state import ADDABLE, MOVED_ON, ServerState
lazy from pgu_app.server import model_work
lazy from pgu_app.study.advisor import ranking, retain_sets


def _start(state: ServerState, title: str, work: Callable[[Monitor], None]) -> None:
    study = state.study()

    def on_the_draft(monitor: Monitor) -> None:
        model_work.make_ready(state, study, monitor)
        work(monitor)

    state.start(title, on_the_draft, loaded=True)


def _arm(state: ServerState) -> Arm:
    draft = state.snapshot.draft
    return draft.settings().with_arms(draft.arm).defences[0]


def estimate(state: ServerState, now: Snapshot, job: str) -> str:
    """A sentence on the job "measure", "harden" or "attack", as the draft would run it."""
    if not (study := now.draft.valid):
        return ""
    if not now.loaded or now.outdated:
        return "This loads the model first."
    with suppress(Refusal):
        return model_work.estimate(state, study, now.draft.arm, job)
    return ""


def measure(state: ServerState) -> None:
    arm = _arm(state)
    _start(state, "Measure the retain sets", lambda m: model_work.measure(state, arm, m))


def advise(state: ServerState) -> None:
    own = state.study().retained(_arm(state))

    def work(monitor: Monitor) -> None:
        state.show(advice=ranking.advise(state.require_model().prepared, own, monitor))

    _start(state, "Rank the candidates", work)


def cover(state: ServerState) -> None:
    arm = _arm(state)

    def work(monitor: Monitor) -> None:
        state.show(coverage=retain_sets.coverage_of(state.require_model().prepared, arm, monitor))

    _start(state, "Measure the coverage", work)


def order_curriculum(state: ServerState, by: RetainName) -> None:
    if not (advice := state.snapshot.advice):
        raise Refusal("Rank the candidates first.")
    stages = advice.ordered(state.study().attack.curriculum, by)
    values = {"attack.curriculum": [stage.model_dump(mode="json") for stage in stages]}
    state.edit(lambda draft: draft.with_values(values))


def harden(state: ServerState) -> None:
    if (arm := _arm(state)).role != "hardened":
        raise Refusal("Pick a defence to harden with.")

    def work(monitor: Monitor) -> None:
        prepared = state.require_model().prepared
        cost = prepared.costs.defending(prepared.defending_study, arm)
        prepared.announce("Hardening", cost, monitor)
        model_work.harden(state, arm, monitor)

    _start(state, f"Harden with {arm.name}", work)


def undo(state: ServerState) -> None:
    state.require_model()
    state.start("Undo the hardening", lambda m: model_work.harden(state, UNDEFENDED, m), True)


def export(state: ServerState, form: Format) -> None:
    """The loaded model, hardened or not, wherever the draft has gone since."""
    state.require_model()
    state.start("Export", lambda monitor: model_work.export_model(state, form, monitor), True)


def check_images(state: ServerState) -> None:
    _start(state, "Check the attack's images", lambda m: model_work.check_images(state, m))


def attack(state: ServerState) -> None:
    """Add the form's arm to the chart, after the undefended one that it is measured against."""
    arm = _arm(state)
    arms = [UNDEFENDED] if arm.role == "undefended" else [UNDEFENDED, arm]
    _start(state, "Attack", lambda monitor: model_work.attack(state, arms, monitor))
    state.edit(lambda draft: draft.having_attacked(arms[-1]))


def moved_on(study: Study, chart: StoredRun) -> list[str]:
    """The sections in which the study is no longer that of the chart."""
    try:
        study = study.as_loaded(chart.settings)
    except Refusal:
        return ["model"]
    return differing(chart.settings, study, ADDABLE)


def _current_chart(state: ServerState) -> StoredRun:
    if not (chart := state.chart):
        raise Refusal("Nothing has been attacked yet.")
    if moved_on(state.study(), chart):
        raise Refusal(MOVED_ON)
    state.jobs.require_idle()
    return chart


def release(state: ServerState, name: str) -> None:
    """Decide the release for this arm of the chart."""
    chart = _current_chart(state)
    arms = {chart.result.name_of(arm): arm for arm in chart.settings.defences}
    if not (arm := arms.get(name)):
        raise Refusal("Choose an arm that is on the chart.")
    state.edit(lambda draft: draft.having_attacked(arm).with_values({"release.arm": arm.name}))
    _start(state, "Decide the release", lambda m: model_work.decide_again(state, chart, m))


def top_up(state: ServerState, images: int) -> None:
    """Attack the chart's arms again in a new run, and score more images."""
    chart = _current_chart(state)
    judge = state.study().topped_up(images).judge
    counts = {"judge.images": judge.images, "judge.utility_images": judge.utility_images}
    state.edit(lambda draft: draft.with_values(counts))
    _start(state, "Top up", lambda monitor: model_work.top_up(state, chart, monitor))
