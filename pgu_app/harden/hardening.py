"""Running an arm's defence, or taking its result from the cache."""

from collections.abc import Callable

from pgu_app.cache import Key
from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.registry import resolve
from pgu_app.config.study_settings import Arm, Study
from pgu_app.config.vocabulary import substitute_for
from pgu_app.events import Monitor
from pgu_app.harden.earlier import earlier_prompts
from pgu_app.models.diffusion import Diffusion
from pgu_app.train.work import Work


def _call(
    model: Diffusion, base: Weights, erased: Weights, study: Study, arm: Arm, monitor: Monitor
) -> tuple[Callable[[], Weights], Key]:
    """The defence, which can read nothing of the attack or the judges, and its cache key."""
    method, study = arm.method, study.with_arms(arm)
    part = study.only("sampler", "esd", "harden", method.section)
    substitute = substitute_for(study, arm) if method.uses_substitute else None
    spelt = arm.model_copy(update={"retain": study.retained(arm), "substitute": substitute})

    def run() -> Weights:
        with model.using_weights(erased):
            return resolve(method.run)(model, base, part, spelt, monitor)

    read = resolve(method.also_reads)(study, arm) if method.also_reads else ()
    inputs = model.key(base), model.key(erased), part, spelt, (read, earlier_prompts(study))
    return run, ("hardened", *inputs, *study.cache_key_of(method))


def harden(
    model: Diffusion, base: Weights, erased: Weights, study: Study, arm: Arm, monitor: Monitor
) -> Weights:
    """The erased weights after the arm's defence."""
    run, key = _call(model, base, erased, study, arm, monitor)
    return {**erased, **cached_tensors(key, run, study.reuse)}


def guard_subspace(
    model: Diffusion, base: Weights, erased: Weights, study: Study, arm: Arm, monitor: Monitor
) -> Weights:
    """What a guarded arm keeps a fine-tuner's steps out of."""
    run, _ = _call(model, base, erased, study, arm, monitor)
    return run()


def defence_work(study: Study, arm: Arm) -> list[Work]:
    return arm.method.work_for(study.with_arms(arm), arm)
