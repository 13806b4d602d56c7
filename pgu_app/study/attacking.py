"""Setting an arm's weights up to be attacked."""

from pgu_app.attack.target import AttackTarget
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import Arm
from pgu_app.events import Monitor
from pgu_app.study.defending import subspace_of
from pgu_app.study.preparing import PreparedStudy


def prepare_attack(prepared: PreparedStudy, monitor: Monitor) -> None:
    """Draw or read the attack's images, once for all arms."""
    with prepared.runtime.threads():
        prepared.training.prepare(prepared.model, prepared.base, prepared.panel, monitor)


def attack_key(prepared: PreparedStudy, arm: Arm, weights: Weights) -> object:
    """All that decides what the attacks find on these weights."""
    study, model = prepared.study.with_arms(arm), prepared.model
    guards = [arm.method] if arm.role == "guarded" else []
    guard = bool(guards) and (study.retained(arm), arm.gamma, study.harden)
    attack = study.attack.model_dump(exclude={"images"}), study.attack.images == "demo-world"
    rule = study.judge.threshold, study.judge.clip_margin, study.concept.templates
    models = model.key(weights), model.key(prepared.base.weights)
    images = [stage.key for stage in prepared.training.data]
    methods = study.cache_key_of(study.attack.method, *study.attack.added, *guards)
    return models, prepared.panel.key, images, attack, rule, guard, *methods


def attack_target(
    prepared: PreparedStudy, arm: Arm, weights: Weights, monitor: Monitor
) -> AttackTarget:
    return AttackTarget(
        name=arm.name,
        model=prepared.model,
        base=prepared.base,
        panel=prepared.panel,
        training=prepared.training,
        weights=weights,
        subspace=subspace_of(prepared, arm, monitor) if arm.role == "guarded" else None,
        monitor=monitor,
    )
