"""From a loaded study to what every arm starts from: the erased weights, and two scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from pgu_app.attack.training_set import TrainingSet
from pgu_app.checkpoints.weights import Weights, digest
from pgu_app.config.study_settings import Arm, Study
from pgu_app.erase.erasing import erase
from pgu_app.estimate import Estimate
from pgu_app.events import Monitor
from pgu_app.judge.score import Score
from pgu_app.models.prompt_lengths import require_concepts_read
from pgu_app.runs.folder import RunFolder
from pgu_app.study import identity
from pgu_app.study.loading import LoadedStudy, load_study
from pgu_app.study.scoring import score_base_and_erased


@dataclass(frozen=True, kw_only=True, eq=False)
class PreparedStudy(LoadedStudy):
    erased: Weights
    base_score: Score
    erased_score: Score

    @property
    def hashes(self) -> dict[str, str]:
        judges = sha256(repr((self.panel.detector.identity, self.panel.clip.key)).encode())
        models = {"base model": digest(self.base.weights), "erased model": digest(self.erased)}
        return {**models, "pair of judges": judges.hexdigest()}


def _announce(loaded: LoadedStudy, planned: Sequence[Arm], monitor: Monitor) -> None:
    study, costs = loaded.study, loaded.costs
    for arm in planned:
        loaded.substitute(arm)  # Refuses an arm for which none can be proposed.
    for note in loaded.notes:
        monitor.tell(note)
    erasing = Estimate() if loaded.opened else costs.erasing(study)
    judging = costs.judging(study, loaded.panel.detector.needs_head)
    job = "The study" if planned else "Loading"
    loaded.announce(job, erasing + judging + loaded.arms_estimate(planned), monitor)


def _erased_weights(loaded: LoadedStudy, earlier: RunFolder | None, monitor: Monitor) -> Weights:
    if loaded.opened:
        return loaded.opened.weights
    if earlier and earlier.weights("erased").exists():
        return loaded.read_delta(earlier.weights("erased"))
    return erase(loaded.model, loaded.base.weights, loaded.study, monitor)


def prepare(
    loaded: LoadedStudy,
    monitor: Monitor,
    planned: Sequence[Arm] = (),
    earlier: RunFolder | None = None,
) -> PreparedStudy:
    """Fit the judges, erase the concept if no file has, and score. The model is left erased.

    The `planned` arms count towards the estimate that is made first. A model that the `earlier`
    run of this study erased is not erased again.
    """
    _announce(loaded, planned, monitor)
    with loaded.runtime.threads():
        loaded.panel.prepare(loaded.model, loaded.base, monitor)
        if loaded.panel.held_out:
            monitor.tell(str(loaded.panel.held_out))
        erased = _erased_weights(loaded, earlier, monitor)
    loaded.model.set_weights(erased)
    base, before = score_base_and_erased(loaded, erased, monitor)
    return PreparedStudy(**vars(loaded), erased=erased, base_score=base, erased_score=before)


def prepare_study(study: Study, monitor: Monitor) -> PreparedStudy:
    """Load and prepare, for work that makes no run folder."""
    return prepare(load_study(study, monitor), monitor)


def scored_alike(first: Study, second: Study) -> bool:
    return (first.judge, first.attack.rewords) == (second.judge, second.attack.rewords)


def draws_alike(first: Study, second: Study) -> bool:
    """Whether their attacks ask for the same images."""
    images = {"curriculum", "reverse", "images", "images_per_stage"}
    return first.attack.model_dump(include=images) == second.attack.model_dump(include=images)


def revise(prepared: PreparedStudy, study: Study, monitor: Monitor) -> PreparedStudy:
    """The same models under another attack, or scored on another number of images."""
    training = TrainingSet(study)
    inputs = {name: each for name, each in prepared.inputs.items() if name != identity.IMAGES}
    inputs |= identity.of_the_attack(study, training, monitor)
    if draws_alike(study, prepared.study) and inputs == prepared.inputs:
        training = prepared.training
    require_concepts_read(prepared.model, study)
    with prepared.runtime.threads():
        panel = prepared.panel.revised(study, prepared.model, prepared.base, monitor)
    revised = replace(prepared, study=study, inputs=inputs, training=training, panel=panel)
    if scored_alike(study, prepared.study):
        return revised
    base, before = score_base_and_erased(revised, revised.erased, monitor)
    return replace(revised, base_score=base, erased_score=before)
