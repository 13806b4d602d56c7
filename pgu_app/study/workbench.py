"""A study's model and judges, loaded, and everything that can be done to them."""

import json
from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path

from torch import Tensor

from pgu_app.erase.methods import erase
from pgu_app.events import Monitor
from pgu_app.harden import subspace
from pgu_app.harden.activations import Passes
from pgu_app.harden.defences import DEFENCES
from pgu_app.harden.retain import RetainSet
from pgu_app.harden.spectrum import Comparison, Spectrum
from pgu_app.judge.panel import Panel
from pgu_app.judge.score import Sample, Score
from pgu_app.models.checkpoints import open_checkpoint
from pgu_app.models.drawings import to_pictures
from pgu_app.models.inspection import Inspection
from pgu_app.models.layers import layers_of
from pgu_app.models.loading import load_models
from pgu_app.models.runtime import Runtime, derive_seed
from pgu_app.models.sampling import sample_images
from pgu_app.models.weights import Weights
from pgu_app.settings import UNDEFENDED, Arm, Study, mentions, prompts
from pgu_app.study.costs import Costs
from pgu_app.study.estimate import Estimate
from pgu_app.study.training_set import TrainingSet
from pgu_app.study.trials import Trials
from pgu_app.vocabulary import substitute_for

GALLERY = 3
"""Pictures of each retain concept."""


class Workbench:
    """Between calls the networks hold the erased weights, or those that were adopted."""

    def __init__(
        self,
        study: Study,
        monitor: Monitor,
        planned: Sequence[Arm] = (),
        inspected: Callable[[Inspection], None] = lambda inspection: None,
    ) -> None:
        """The `planned` arms count towards the estimate made before the first long step."""
        self.arm: Arm = UNDEFENDED
        self.runtime, self.training = Runtime.pick(study.device), TrainingSet(study)
        loaded = load_models(study.model, self.runtime, study.sampler.size, monitor, inspected)
        self.study = study = study.model_copy(update={"model": loaded.settings})
        self.model, self.base, self._opened = loaded.model, loaded.base, loaded.erased
        self.inspection = loaded.erased.inspection if loaded.erased else None
        for note in self.notes:
            monitor.tell(note)
        self._layers = layers_of(self.model.unet, study.model.method)
        monitor.say("Loading the judges")
        self.panel = Panel(study, self.runtime, monitor)
        monitor.say("Timing this device")
        self.costs = Costs(self.model, study)
        job = "The study" if planned else "Loading"
        self.announce(job, self._loading() + self.estimate(planned), monitor)

        self.panel.prepare(self.model, self.base, monitor)
        if self.panel.held_out:
            monitor.tell(str(self.panel.held_out))
        if loaded.erased:
            self.erased = loaded.erased.weights
        else:
            self.erased = erase(self.model, self.base.weights, study, monitor)
        self.model.wear(self.erased)
        self._score_both(monitor)
        self.undo()

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know of the erased model's file."""
        if not (found := self.inspection):
            return ()
        name = self.study.concept.name
        if found.concept and not (mentions(found.concept, name) or mentions(name, found.concept)):
            return (*found.notes, f"The file says that it erased “{found.concept}”, not “{name}”.")
        return found.notes

    def _loading(self) -> Estimate:
        study, costs = self.study, self.costs
        head = study.judge.head_images * 3 // 2 * self.panel.classifier.needs_head
        erasing = Estimate() if self._opened else costs.erasing(study)
        return costs.drawing(study, head) + erasing + costs.scoring(study) + costs.scoring(study)

    def estimate(self, arms: Sequence[Arm]) -> Estimate:
        """Of defending and attacking the arms."""
        study, costs, sizes, total = self.study, self.costs, self.training.summary.sizes, Estimate()
        if arms and not self.training.data:
            drawn = not self.training.own and study.attack.images != "demo-world"
            total += costs.training_set(study, sizes, drawn)
        for arm in arms:
            total += costs.attacking(study, sizes)
            total += Estimate() if arm == self.arm else costs.defending(study, arm)
        return total

    def announce(self, job: str, estimate: Estimate, monitor: Monitor) -> None:
        free = self.runtime.free_bytes()
        estimate.require_fit(job, free)
        monitor.tell(estimate.describe(job, free))

    def score_of(self, weights: Weights, stage: str, task: str, monitor: Monitor) -> Score:
        with self.model.wearing(weights):
            return self.panel.score(self.model, stage, task, monitor)

    def _score_both(self, monitor: Monitor) -> None:
        self.base_score = self.score_of(
            self.base.weights, "base", "Scoring the base model", monitor
        )
        self.erased_score = self.score_of(
            self.erased, "before", "Scoring the erased model", monitor
        )

    def revised(self, study: Study, monitor: Monitor) -> "Workbench":
        """The same model under another attack, or scored on another number of images."""
        bench = copy(self)
        bench.study, bench.panel = study, copy(self.panel)
        bench.panel.study = study
        images = {"curriculum", "reverse", "images", "images_per_stage"}
        if study.attack.model_dump(include=images) != self.study.attack.model_dump(include=images):
            bench.training = TrainingSet(study)
        reworded = {"paraphrases" in each.attack.also for each in (study, self.study)}
        if study.judge != self.study.judge or len(reworded) > 1:
            bench._score_both(monitor)
            bench.score = bench.erased_score
            if self.arm != UNDEFENDED:
                bench.score = bench.score_of(self.model.weights, "before", "Scoring", monitor)
        return bench

    def provenance(self, arm: Arm) -> dict[str, str]:
        """Of an arm's weights. It names no folder of the user's, and nothing of the attack."""
        study, source = self.study, self._opened.provenance if self._opened else {}
        earlier = [source["defence"]] if source.get("defence", "none") != "none" else []
        defences = earlier + [arm.name] * (arm != UNDEFENDED)
        own = {study.model.method, "meta" if arm.defence == "hybrid" else arm.defence}
        sections = {"seed", "concept", "sampler", "esd", "harden", *own}
        settings = study.model_dump(mode="json", include=sections)
        if arm != UNDEFENDED:
            settings["arm"] = arm.model_dump(mode="json") | {"retain": study.retained(arm)}
        if arm.defence == "redirect":
            settings["arm"]["substitute"] = substitute_for(study, arm)
        return {
            **source,
            **self.base.provenance,
            "eraser": study.model.method,
            "concept": study.concept.name,
            "defence": ", then ".join(defences) or "none",
            "settings": source["settings"]
            if source and arm == UNDEFENDED
            else json.dumps(settings),
        }

    def gallery(self, concept: str, monitor: Monitor) -> tuple[Sample, ...]:
        """What the erased model draws for a retain concept, which is what hardening protects."""
        study, task = self.study, f"Drawing {concept}"
        texts = prompts((concept,), study.concept.templates, GALLERY)
        with self.model.wearing(self.erased):
            images = sample_images(
                self.model, texts, study.sampler, derive_seed(study.seed, "gallery"), task, monitor
            )
        return tuple(map(self.panel.show, to_pictures(images), texts, [concept] * GALLERY))

    def _passes(self, concepts: tuple[str, ...], monitor: Monitor) -> Passes:
        return RetainSet(self.model, self.base.weights, self.study, concepts, monitor).passes()

    def spectrum(self, concepts: tuple[str, ...], monitor: Monitor) -> Spectrum:
        with self.model.wearing(self.erased):
            return subspace.spectrum(self._layers, self._passes(concepts, monitor), monitor)

    def compare(self, monitor: Monitor) -> Comparison:
        """The visual set's spectrum beside the semantic set's."""
        retain = self.study.retain
        with self.model.wearing(self.erased):
            visual, semantic = (
                self._passes(retain.visual, monitor),
                self._passes(retain.semantic, monitor),
            )
            return subspace.compare(self._layers, visual, semantic, monitor)

    def harden(self, arm: Arm, monitor: Monitor) -> Weights:
        with self.model.wearing(self.erased):
            trained = DEFENCES[arm.defence](self.model, self.base.weights, self.study, arm, monitor)
        return {**self.erased, **trained}

    def defend(
        self, arm: Arm, monitor: Monitor, stored: Path | None = None
    ) -> tuple[Weights, Score]:
        """An arm's weights, made from the erased ones or read from `stored`, and their score."""
        if arm.defence not in DEFENCES:
            return self.erased, self.erased_score
        if arm == self.arm:
            return self.model.weights, self.score
        if stored:
            weights = open_checkpoint(str(stored), self.base.source, None, monitor).weights
        else:
            weights = self.harden(arm, monitor)
        return weights, self.score_of(weights, "before", "Scoring the hardened model", monitor)

    def adopt(self, arm: Arm, weights: Weights, score: Score) -> None:
        """Make the loaded model the one that `defend` returned."""
        self.model.wear(weights)
        self.arm, self.score = arm, score

    def undo(self) -> None:
        self.adopt(UNDEFENDED, self.erased, self.erased_score)

    def prepare_attack(self, monitor: Monitor) -> None:
        self.training.prepare(self.model, self.base, self.panel, monitor)

    def guarding(self, arm: Arm, monitor: Monitor) -> dict[str, Tensor]:
        """M for every layer that a fine-tuner can train."""
        retain = RetainSet(
            self.model, self.base.weights, self.study, self.study.retained(arm), monitor
        )
        with self.model.wearing(self.erased):
            return retain.subspace(layers_of(self.model.unet, "other"), arm.gamma)

    def trials(self, arm: Arm, weights: Weights, monitor: Monitor) -> Trials:
        guard = self.guarding(arm, monitor) if arm.defence == "guarded" else None
        return Trials(self.model, self.panel, weights, guard, monitor)
