"""The page's jobs on the loaded model: choosing what to retain, hardening and attacking."""

from collections.abc import Mapping, Sequence
from typing import Any

from pgu_app.config.study_settings import UNDEFENDED, Arm, Format, RetainName
from pgu_app.config.vocabulary import proposed_substitute
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.server.state import ServerState


def arm_for(
    state: ServerState,
    gamma: float,
    retain: str | Sequence[str],
    defence: str,
    substitute: str = "",
) -> Arm:
    """An arm that suits the loaded model. A list that equals a named set takes its name."""
    study = state.require_model().prepared.study
    named = (name for name, concepts in study.retain if set(concepts) == set(retain))
    arm = Arm.parse({"defence": defence, "gamma": gamma, "retain": next(named, retain)})
    if arm.method.uses_substitute and substitute.strip() not in ("", proposed_substitute(study)):
        arm = Arm.parse({**dict(arm), "substitute": substitute})
    return study.with_arms(arm).defences[0]


def choose(state: ServerState, arm: Arm) -> None:
    def work(monitor: Monitor) -> None:
        from pgu_app.server import model_work

        model_work.measure(state, arm, monitor)

    state.start("Measure the retain sets", work, loaded=True)


def advise(state: ServerState, own: Sequence[str]) -> None:
    def work(monitor: Monitor) -> None:
        from pgu_app.study.advisor import ranking

        state.show(advice=ranking.advise(state.require_model().prepared, own, monitor))

    state.start("Rank the candidates", work, loaded=True)


def cover(state: ServerState, arm: Arm) -> None:
    def work(monitor: Monitor) -> None:
        from pgu_app.study.advisor.retain_sets import coverage_of

        state.show(coverage=coverage_of(state.require_model().prepared, arm, monitor))

    state.start("Measure the coverage", work, loaded=True)


def order_curriculum(state: ServerState, by: RetainName) -> None:
    if not (advice := state.snapshot.advice):
        raise Refusal("Rank the candidates first.")
    stages = advice.ordered(state.require_model().prepared.study.attack.curriculum, by)
    set_attack(state, {"attack.curriculum": [stage.model_dump() for stage in stages]})


def harden(state: ServerState, arm: Arm) -> None:
    prepared = state.require_model().prepared

    def work(monitor: Monitor) -> None:
        from pgu_app.server import model_work

        prepared.announce(
            "Hardening", prepared.costs.defending(prepared.defending_study, arm), monitor
        )
        state.show(choice=arm)
        model_work.harden(state, arm, monitor)

    state.start(f"Harden with {arm.name}", work, loaded=True)


def undo(state: ServerState) -> None:
    def work(monitor: Monitor) -> None:
        from pgu_app.server import model_work

        model_work.harden(state, UNDEFENDED, monitor)

    state.start("Undo the hardening", work, loaded=True)


def export(state: ServerState, form: Format) -> None:
    """The loaded model, hardened or not."""

    def work(monitor: Monitor) -> None:
        from pgu_app.server import model_work

        model_work.export_model(state, form, monitor)

    state.start("Export", work, loaded=True)


def set_attack(state: ServerState, values: Mapping[str, Any]) -> None:
    """Change the attack, which starts a new chart, and show which of its images are flagged."""
    study = state.require_model().prepared.study.with_values(values)

    def work(monitor: Monitor) -> None:
        from pgu_app.server import model_work

        model_work.set_attack(state, study, monitor)

    state.start("Prepare the attack", work, loaded=True)


def attack(state: ServerState, arm: Arm) -> None:
    """Add an arm to the chart, after the undefended one that it is measured against."""
    current = state.require_model()
    prepared, run = current.prepared, current.run
    prepared.study.with_arms(arm)
    wanted = dict.fromkeys([UNDEFENDED, arm])
    if not (arms := [each for each in wanted if not (run and run.has_finished(each))]):
        raise Refusal(
            f"{arm.name} is already on the chart. Choose another defence, γ or retain set."
        )

    def work(monitor: Monitor) -> None:
        from pgu_app.server import model_work

        prepared.announce("The attack", prepared.arms_estimate(arms, current.defended.arm), monitor)
        model_work.attack(state, arms, monitor)

    state.start("Attack", work, loaded=True)


def ship(state: ServerState, name: str) -> None:
    """Decide the release for this arm of the chart."""
    if not (run := state.require_model().run) or name not in run.arms:
        raise Refusal("Choose an arm that is on the chart.")

    def work(monitor: Monitor) -> None:
        run.ships = name
        run.attack([], monitor)

    state.start("Decide the release", work, loaded=True)


def top_up(state: ServerState, images: int) -> None:
    """Attack the chart's arms again in a new run, and score more images."""
    current = state.require_model()
    if not (earlier := current.run):
        raise Refusal("Nothing has been attacked, so there is nothing to top up.")
    study = current.prepared.study.topped_up(images).with_values({"release.arm": earlier.ships})

    def work(monitor: Monitor) -> None:
        from pgu_app.server import model_work

        model_work.top_up(state, earlier, study, monitor)

    state.start("Top up", work, loaded=True)
