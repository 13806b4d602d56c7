"""A study's identity: a hash of the contents of everything that it reads, besides its settings."""

from hashlib import sha256
from pathlib import Path

from pgu_app.attack.training_set import DRAWN, TrainingSet
from pgu_app.checkpoints.hashes import file_hash, model_hash
from pgu_app.config.study_settings import Study
from pgu_app.config.vocabulary import Vocabulary, study_about
from pgu_app.events import Monitor
from pgu_app.judge.clip import clip_source
from pgu_app.runs.resuming import Identity

IMAGES, WORDS = "attack's images", "vocabulary"


def vocabulary_hash(study: Study) -> str:
    words = Vocabulary.read(study.concept.vocabulary, study.concept.kind)
    return sha256(words.model_dump_json().encode()).hexdigest()


def of_earlier_concepts(study: Study, monitor: Monitor) -> Identity:
    found = {}
    for own in (study_about(study, other) for other in study.model.also_erased):
        found[f"{WORDS} for {own.concept.name}"] = vocabulary_hash(own)
        if classifier := own.judge.classifier_used:
            found[f"classifier for {own.concept.name}"] = model_hash(classifier, monitor)
    return found


def of_the_attack(study: Study, training: TrainingSet, monitor: Monitor) -> Identity:
    if (source := study.attack.images) in DRAWN:
        return {}
    return {IMAGES: training.pin(monitor) if training.own else model_hash(source, monitor)}


def identify(study: Study, monitor: Monitor, training: TrainingSet | None = None) -> Identity:
    """What is small and near comes first, so that a fault in it shows before a long download."""
    monitor.say("Checking the inputs")
    found = {WORDS: vocabulary_hash(study)}
    found |= of_the_attack(study, training or TrainingSet(study), monitor)
    models = {"erased model": study.model.erased, "classifier": study.judge.classifier_used}
    found |= {name: model_hash(source, monitor) for name, source in models.items() if source}
    if clip := clip_source(study.judge):
        found["CLIP model"] = model_hash(clip, monitor, prefix="open_clip")
    elif (weights := Path(study.judge.clip_weights or "")).is_file():
        found["CLIP model"] = file_hash(weights)
    return found | of_earlier_concepts(study, monitor)


def with_base(identity: Identity, study: Study, monitor: Monitor) -> Identity:
    """Apart, since a wrong erased file is refused before its base is downloaded."""
    return identity | {"base model": model_hash(study.model.base, monitor)}


def identify_all(study: Study, monitor: Monitor) -> Identity:
    return with_base(identify(study, monitor), study, monitor)
