"""From a study's settings to its models and judges on the device. Nothing long is run here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch

from pgu_app.attack.training_set import TrainingSet
from pgu_app.checkpoints.erased_concepts import ErasedConcepts
from pgu_app.checkpoints.inspection import Inspection
from pgu_app.checkpoints.opening import Base, Opened
from pgu_app.checkpoints.tensor_files import read_file
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.defence_registry import NO_DEFENCE
from pgu_app.config.prompts import prompts, require_one_concept
from pgu_app.config.study_settings import Arm, ErasedConcept, Model, Study
from pgu_app.config.vocabulary import proposed_substitute, substitute_for
from pgu_app.estimate import Estimate, Room
from pgu_app.events import Monitor
from pgu_app.judge.panel import Panel
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.loading import load_study_models
from pgu_app.models.prompt_lengths import cut_prompts, require_concepts_read
from pgu_app.models.runtime import Runtime
from pgu_app.plan.prices import Prices, room_for
from pgu_app.runs.resuming import Identity
from pgu_app.study import identity
from pgu_app.study.costs import Costs


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadedStudy:
    study: Study
    """With what the model's file says: its eraser, and what else it has lost."""
    model: Diffusion
    base: Base
    opened: Opened | None
    """The erased model's file, if the study names one."""
    erased_concepts: ErasedConcepts
    left_out: tuple[str, ...]
    """The prompts and concepts that were dropped, for naming another that the model has lost."""
    proposed_substitute: str | None
    """By the vocabulary as it was on loading."""
    panel: Panel
    training: TrainingSet
    inputs: Identity
    costs: Costs
    out: Path | None
    """Where its results will be written."""

    @property
    def runtime(self) -> Runtime:
        return self.model.runtime

    @property
    def inspection(self) -> Inspection | None:
        return self.opened.inspection if self.opened else None

    @property
    def input_defence(self) -> str | None:
        found = self.inspection.defence if self.inspection else None
        return None if found == NO_DEFENCE.name else found

    @property
    def defending_study(self) -> Study:
        """Its own settings never say that a file's list is whole, since the file may be swapped."""
        return self.study.with_values({"model.all_listed": self.erased_concepts.complete})

    @property
    def room(self) -> Room:
        return room_for(self.runtime, self.out)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know of the erased model's file, and of what is used and not."""
        study, found, notes = self.study, self.inspection, [*self.training.summary.notes]
        if found:
            notes += found.notes
            listed = any(each.is_named(study.concept.name) for each in found.erased.concepts)
            if found.concept and not listed:
                notes.append(f"The file does not say that it erased “{study.concept.name}”.")
            if not self.erased_concepts.complete:
                notes.append(found.concepts_question)
        if others := " and ".join(f"“{each.name}”" for each in study.model.also_erased):
            notes.append(f"The model has also lost {others}, which is kept away and tested too.")
        if self.left_out:
            notes.append(f"Left out of the study, for naming it: {'; '.join(self.left_out)}.")
        scored = prompts((study.concept.name,), study.judge.templates, len(study.judge.templates))
        return (*notes, *cut_prompts(self.model, [*scored, *self.training.captions]))

    def substitute(self, arm: Arm) -> str | None:
        if not arm.method.uses_substitute:
            return None
        return arm.substitute or self.proposed_substitute or substitute_for(self.study, arm)

    def announce(self, job: str, estimate: Estimate, monitor: Monitor) -> None:
        """Say what a job will take, or refuse it if it cannot fit."""
        monitor.tell(estimate.checked(job, self.room))

    def arms_estimate(self, arms: Sequence[Arm], defended: Arm | None = None) -> Estimate:
        """Of defending and attacking the arms. One of them may be `defended` already."""
        study, costs, sizes = self.study, self.costs, self.training.summary.sizes
        images = each = Estimate()
        if arms and not self.training.data:
            images = costs.training_set(study, sizes, self.training.drawn)
        for arm in arms:
            each += costs.attacking(study, arm, sizes)
            if arm != defended:
                each += costs.defending(self.defending_study, arm)
        return images + costs.prices.in_parallel(each, len(arms))

    def using(self, twin: Diffusion) -> Self:
        """For a job that runs beside others, on its own twin of the model."""
        return replace(self, model=twin)

    def leave_device(self) -> None:
        self.model.unload()
        self.panel.move(torch.device("cpu"))

    def return_to_device(self) -> None:
        self.model.load()
        self.panel.move(self.runtime.aside)

    def read_delta(self, path: Path) -> Weights:
        """Weights that a run of this study saved."""
        return {**self.base.weights, **read_file(path).tensors}


def informed(asked: Study, model: Model, others: tuple[ErasedConcept, ...]) -> Study:
    """With what loading learnt: the model's eraser, and the other concepts that it has lost."""
    study = asked.model_copy(update={"model": model})
    if others:
        return study.having_lost(others)
    return study.with_values({"model.also_erased": []})


def load_study(
    asked: Study,
    monitor: Monitor,
    inspected: Callable[[Inspection], None] = lambda inspection: None,
    out: Path | None = None,
    weights: bool = True,
) -> LoadedStudy:
    """`inspected` hears of the erased model's file as soon as it is read.

    Estimates are for a run in `out`, which keeps its `weights` or does not.
    """
    require_one_concept(asked.concept.name)
    training = TrainingSet(asked)
    inputs = identity.identify(asked, monitor, training)
    models = load_study_models(asked, monitor, inspected)
    others = models.erased_concepts.besides(asked.concept.name)
    study, model = informed(asked, models.settings, others), models.model
    if study.model.also_erased and not training.own:
        training = TrainingSet(study)
    inputs = identity.of_earlier_concepts(study, monitor) | inputs
    require_concepts_read(model, study)
    layers_of(model.unet, study.model.method.layers)  # Refuses a model with none of them.
    monitor.say("Loading the judges")
    panel = Panel(study, model.runtime, monitor)
    monitor.say("Timing this device")
    return LoadedStudy(
        study=study,
        model=model,
        base=models.base,
        opened=models.erased,
        erased_concepts=models.erased_concepts,
        left_out=tuple(text for text in asked.texts if text not in study.texts),
        proposed_substitute=proposed_substitute(study),
        panel=panel,
        training=training,
        inputs=identity.with_base(inputs, study, monitor),
        costs=Costs(Prices.timed(model, 2 * study.sampler.batch), weights),
        out=out,
    )
