"""Trying the attack on a fragile erasure. An attack that fails there shows nothing."""

from collections.abc import Iterator
from contextlib import closing

from pgu_app.cache import recall_model, remember_model
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import UNDEFENDED
from pgu_app.erase.methods import erase
from pgu_app.events import Monitor
from pgu_app.study.decision import revives
from pgu_app.study.result import Fragile
from pgu_app.study.workbench import Workbench


def _attacked(bench: Workbench, name: str, weights: Weights, monitor: Monitor) -> Fragile:
    """The attack ends once the concept is back."""
    key = "attack", "fragile", name, bench.attack_key(UNDEFENDED, weights)
    if known := bench.study.reuse and recall_model(key, Fragile):
        return known.model_copy(update={"replayed": True})
    tallies, trials = [], bench.trials(UNDEFENDED, weights, monitor)
    with closing(trials.tallies(bench.training.data, f"Proving the attack on {name}")) as curve:
        for tally in curve:
            tallies.append(tally.without_pictures)
            if revives(tallies):
                break
    remember_model(key, found := Fragile(name=name, checkpoints=tuple(tallies)))
    return found


def attack_fragile(bench: Workbench, with_input: bool, monitor: Monitor) -> Iterator[Fragile]:
    """The input model if no arm has stood for it, and then an ESD erasure made for the purpose."""
    bench.prepare_attack(monitor)
    with bench.runtime.threads():
        if with_input:
            yield (found := _attacked(bench, "the model as it was loaded", bench.erased, monitor))
            if revives(found.checkpoints):
                return
        study = bench.study.with_values({"model.eraser": "esd-u"})
        weights = erase(bench.model, bench.base.weights, study, monitor)
        yield _attacked(bench, "a fresh erasure by the ESD method", weights, monitor)
