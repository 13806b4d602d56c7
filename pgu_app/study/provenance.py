"""What a saved model says of how it was made. It names no folder, and nothing of the attack."""

import json
from pathlib import Path

from pgu_app.checkpoints.export import write_delta
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.defence_registry import NO_DEFENCE
from pgu_app.config.study_settings import UNDEFENDED, Arm, ErasedConcept
from pgu_app.files import replacing
from pgu_app.study.loading import LoadedStudy


def _settings(loaded: LoadedStudy, arm: Arm) -> str:
    study = loaded.study.with_arms(arm)
    own = study.model.method.section, arm.method.section
    settings = study.model_dump(
        mode="json", include={"seed", "concept", "sampler", "esd", "harden", *own}
    )
    if arm != UNDEFENDED:
        spelt = {"retain": study.retained(arm), "substitute": loaded.substitute(arm)}
        settings["arm"] = arm.model_dump(mode="json") | spelt
    return json.dumps(settings)


def provenance_of(loaded: LoadedStudy, arm: Arm) -> dict[str, str]:
    study, source = loaded.study, loaded.opened.provenance if loaded.opened else {}
    defences = filter(None, [loaded.input_defence, arm.name if arm != UNDEFENDED else None])
    concept = ErasedConcept(**study.concept.model_dump(include={"name", "kind", "sensitive"}))
    known = loaded.erased_concepts
    # A file that lists other concepts has not lost this one by being opened for it.
    if arm.role == "hardened" or not (source and known.besides(concept.name)):
        known = known.adding([concept])
    return {
        **source,
        **loaded.base.provenance,
        "eraser": study.model.method.name,
        "concept": known.concepts[-1].name,
        **known.provenance,
        "defence": ", then ".join(defences) or NO_DEFENCE.name,
        "settings": source["settings"] if source and arm == UNDEFENDED else _settings(loaded, arm),
    }


def save_weights(loaded: LoadedStudy, arm: Arm, weights: Weights, path: Path) -> None:
    with replacing(path) as draft:
        write_delta(loaded.base, weights, draft, provenance_of(loaded, arm))
