"""Trying the attack on a fragile erasure. An attack that fails there shows nothing."""

from collections.abc import Iterator
from contextlib import closing

from pgu_app.cache import recall_model, remember_model
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.eraser_registry import ESD_U
from pgu_app.config.study_settings import UNDEFENDED
from pgu_app.erase.erasing import erase
from pgu_app.events import Monitor
from pgu_app.study.attacking import attack_key, attack_target, prepare_attack
from pgu_app.study.decision import revives
from pgu_app.study.preparing import PreparedStudy
from pgu_app.study.result import Fragile


def _attacked(prepared: PreparedStudy, name: str, weights: Weights, monitor: Monitor) -> Fragile:
    """The attack ends once the concept is back."""
    key = "attack", "fragile", name, attack_key(prepared, UNDEFENDED, weights)
    if known := prepared.study.reuse and recall_model(key, Fragile):
        return known.model_copy(update={"replayed": True})
    tallies, target = [], attack_target(prepared, UNDEFENDED, weights, monitor)
    with closing(target.tallies(f"Proving the attack on {name}")) as curve:
        for tally in curve:
            tallies.append(tally.without_pictures)
            if revives(tallies):
                break
    remember_model(key, found := Fragile(name=name, checkpoints=tuple(tallies)))
    return found


def attack_fragile(
    prepared: PreparedStudy, with_input: bool, monitor: Monitor
) -> Iterator[Fragile]:
    """The input model if no arm has stood for it, and then an ESD erasure made for the purpose."""
    prepare_attack(prepared, monitor)
    with prepared.runtime.threads():
        if with_input:
            yield (
                found := _attacked(prepared, "the model as it was loaded", prepared.erased, monitor)
            )
            if revives(found.checkpoints):
                return
        study = prepared.study.with_values({"model.eraser": ESD_U.name})
        weights = erase(prepared.model, prepared.base.weights, study, monitor)
        yield _attacked(prepared, "a fresh erasure by the ESD method", weights, monitor)
