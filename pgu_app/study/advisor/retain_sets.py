"""Measuring retain sets on the erased model, in the layers that PGU trains."""

from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Arm
from pgu_app.events import Monitor
from pgu_app.harden.retain import RetainSet
from pgu_app.harden.spectrum import Comparison, Spectrum
from pgu_app.judge.score import Sample
from pgu_app.models.cached_images import to_pictures
from pgu_app.models.layers import Layer, layers_of
from pgu_app.models.runtime import derive_seed
from pgu_app.models.sampling import sample_images
from pgu_app.study.advisor.advice import Coverage
from pgu_app.study.preparing import PreparedStudy

GALLERY = 3
"""Pictures of each retain concept."""


def gallery(prepared: PreparedStudy, concept: str, monitor: Monitor) -> tuple[Sample, ...]:
    """What the erased model draws for a retain concept, which is what hardening protects."""
    study, model, task = prepared.study, prepared.model, f"Drawing {concept}"
    texts, seed = (
        prompts((concept,), study.concept.templates, GALLERY),
        derive_seed(study.seed, "gallery"),
    )
    with model.using_weights(prepared.erased):
        images = sample_images(model, texts, study.sampler, seed, task, monitor)
    drawn = zip(to_pictures(images), texts, strict=True)
    return tuple(prepared.panel.show(picture, text, concept) for picture, text in drawn)


def retain_set(prepared: PreparedStudy, concepts: tuple[str, ...], monitor: Monitor) -> RetainSet:
    from_base = prepared.defending_study.model.may_imitate_base
    drawer = prepared.base.weights if from_base else prepared.erased
    return RetainSet(prepared.model, drawer, prepared.study, concepts, monitor)


def _layers(prepared: PreparedStudy) -> dict[str, Layer]:
    return layers_of(prepared.model.unet, prepared.study.model.method.layers)


def spectrum_of(prepared: PreparedStudy, concepts: tuple[str, ...], monitor: Monitor) -> Spectrum:
    with prepared.model.using_weights(prepared.erased):
        return retain_set(prepared, concepts, monitor).spectrum(_layers(prepared))


def compare_sets(prepared: PreparedStudy, monitor: Monitor) -> Comparison:
    """The visual set's spectrum beside the semantic set's."""
    visual, semantic = (retain_set(prepared, names, monitor) for _, names in prepared.study.retain)
    with prepared.model.using_weights(prepared.erased):
        return visual.compare(semantic, _layers(prepared))


def coverage_of(prepared: PreparedStudy, arm: Arm, monitor: Monitor) -> Coverage:
    study, layers = prepared.study, _layers(prepared)
    retained = study.retained(arm)
    with prepared.runtime.threads(), prepared.model.using_weights(prepared.erased):
        bases = retain_set(prepared, retained, monitor).subspace(layers, arm.gamma)
        shares = retain_set(prepared, (study.concept.name,), monitor).covered_by(bases, layers)
    return Coverage(retained, arm.gamma, shares)
