"""A study's model and judges, loaded, and everything that can be done to them."""

import json
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from hashlib import sha256
from pathlib import Path

import torch
from torch import Tensor

from pgu_app.attack.target import AttackTarget
from pgu_app.attack.training_set import TrainingSet
from pgu_app.cache import recall_model, remember_model
from pgu_app.checkpoints.inspection import Inspection
from pgu_app.checkpoints.tensor_files import read_file
from pgu_app.checkpoints.weights import Weights, digest
from pgu_app.config.study_settings import (
    UNDEFENDED,
    Arm,
    ErasedConcept,
    Study,
    prompts,
    require_one_concept,
)
from pgu_app.config.vocabulary import proposed_substitute, substitute_for
from pgu_app.erase.methods import erase
from pgu_app.estimate import Estimate, Room
from pgu_app.events import Monitor
from pgu_app.harden.defences import DEFENCES, harden
from pgu_app.harden.retain import RetainSet
from pgu_app.harden.spectrum import Comparison, Spectrum
from pgu_app.judge.panel import Panel
from pgu_app.judge.score import Sample, Score
from pgu_app.models.cached_images import to_pictures
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.loading import LoadedModels, load_study
from pgu_app.models.parallel import side_by_side
from pgu_app.models.prompt_lengths import cut_prompts, require_concepts_read
from pgu_app.models.runtime import derive_seed
from pgu_app.models.sampling import sample_images
from pgu_app.plan.prices import Prices, room_for
from pgu_app.runs.folder import RunFolder
from pgu_app.study import identity
from pgu_app.study.advisor import ranking
from pgu_app.study.advisor.advice import Advice, Coverage
from pgu_app.study.costs import Costs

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
        earlier: RunFolder | None = None,
        out: Path | None = None,
        weights: bool = True,
    ) -> None:
        """The `planned` arms count towards the estimate made before the first long step.

        A model that the `earlier` run of this study erased is not erased again. The disk that
        is checked is that of `out`, where the run keeps its `weights` or does not.
        """
        self.arm: Arm = UNDEFENDED
        self._out = out
        require_one_concept(study.concept.name)
        self.training = TrainingSet(study)
        self.inputs = identity.identify(study, monitor, self.training)
        loaded = load_study(study, monitor, inspected)
        self.runtime = loaded.model.runtime
        self.model, self.base, self._opened = loaded.model, loaded.base, loaded.erased
        self.inspection = loaded.erased.inspection if loaded.erased else None
        self.study = study = self._informed(study, loaded)
        self.inputs = identity.of_earlier_concepts(study, monitor) | self.inputs
        self.inputs = identity.with_base(self.inputs, study, monitor)
        self._proposed = proposed_substitute(study)
        for arm in planned:
            self.substitute(arm)
        require_concepts_read(self.model, study)
        for note in self.notes:
            monitor.tell(note)
        layers_of(self.model.unet, study.model.method)  # Refuses a model with none of them.
        monitor.say("Loading the judges")
        self.panel = Panel(study, self.runtime, monitor)
        monitor.say("Timing this device")
        self.costs = Costs(Prices.timed(self.model, 2 * study.sampler.batch), weights)
        job = "The study" if planned else "Loading"
        self.announce(job, self._loading() + self.estimate(planned), monitor)

        with self.runtime.threads():
            self.panel.prepare(self.model, self.base, monitor)
            if self.panel.held_out:
                monitor.tell(str(self.panel.held_out))
            if loaded.erased:
                self.erased = loaded.erased.weights
            elif earlier and earlier.weights("erased").exists():
                self.erased = self.read(earlier.weights("erased"))
            else:
                self.erased = erase(self.model, self.base.weights, study, monitor)
        self.model.set_weights(self.erased)
        self._score_both(monitor)
        self.undo()

    def _informed(self, asked: Study, loaded: LoadedModels) -> Study:
        """The study with what the model's file says: its eraser, and what else it has lost."""
        self.erased_concepts, self._dropped = loaded.erased_concepts, list[str]()
        study = asked.model_copy(update={"model": loaded.settings})
        if not (others := self.erased_concepts.besides(study.concept.name)):
            return study.with_values({"model.also_erased": []})
        study = study.having_lost(others)
        self._dropped = [text for text in asked.texts if text not in study.texts]
        if not self.training.own:
            self.training = TrainingSet(study)
        return study

    @property
    def defending_study(self) -> Study:
        """Its own settings never say that a file's list is whole, since the file may be swapped."""
        return self.study.with_values({"model.all_listed": self.erased_concepts.complete})

    @property
    def input_defence(self) -> str | None:
        found = self.inspection.defence if self.inspection else None
        return None if found == "none" else found

    def substitute(self, arm: Arm) -> str | None:
        """The proposed one is that of the vocabulary as it was on loading."""
        if arm.defence != "redirect":
            return None
        return arm.substitute or self._proposed or substitute_for(self.study, arm)

    def on(self, model: Diffusion) -> "Workbench":
        """The same bench with a twin of its model."""
        bench = copy(self)
        bench.model = model
        return bench

    def unload(self) -> None:
        """Leave the device to another model, until `load`."""
        self.model.unload()
        self.panel.move(torch.device("cpu"))

    def load(self) -> None:
        self.model.load()
        self.panel.move(self.runtime.aside)

    def read(self, delta: Path) -> Weights:
        """Weights that a run of this study saved."""
        return {**self.base.weights, **read_file(delta).tensors}

    @property
    def hashes(self) -> dict[str, str]:
        judges = sha256(repr((self.panel.classifier.files, self.panel.clip.key)).encode())
        models = {"base model": digest(self.base.weights), "erased model": digest(self.erased)}
        return {**models, "pair of judges": judges.hexdigest()}

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know of the erased model's file, and of what is used and not."""
        study, found, notes = self.study, self.inspection, [*self.training.summary.notes]
        if found:
            notes += found.notes
            if found.concept and not any(
                c.is_named(study.concept.name) for c in found.erased.concepts
            ):
                notes.append(f"The file does not say that it erased “{study.concept.name}”.")
            if not self.erased_concepts.complete:
                notes.append(found.concepts_question)
        if others := " and ".join(f"“{each.name}”" for each in study.model.also_erased):
            notes.append(f"The model has also lost {others}, which is kept away and tested too.")
        if self._dropped:
            notes.append(f"Left out of the study, for naming it: {'; '.join(self._dropped)}.")
        scored = prompts((study.concept.name,), study.judge.templates, len(study.judge.templates))
        return (*notes, *cut_prompts(self.model, [*scored, *self.training.captions]))

    def _loading(self) -> Estimate:
        erasing = Estimate() if self._opened else self.costs.erasing(self.study)
        return erasing + self.costs.judging(self.study, self.panel.classifier.needs_head)

    def estimate(self, arms: Sequence[Arm]) -> Estimate:
        """Of defending and attacking the arms."""
        study, costs, sizes, total = self.study, self.costs, self.training.summary.sizes, Estimate()
        if arms and not self.training.data:
            total += costs.training_set(study, sizes, self.training.drawn)
        each = Estimate()
        for arm in arms:
            each += costs.attacking(study, arm, sizes)
            each += Estimate() if arm == self.arm else costs.defending(self.defending_study, arm)
        return total + costs.prices.in_parallel(each, len(arms))

    @property
    def room(self) -> Room:
        return room_for(self.runtime, self._out)

    def announce(self, job: str, estimate: Estimate, monitor: Monitor) -> None:
        monitor.tell(estimate.checked(job, self.room))

    def score_of(self, weights: Weights, stage: str, task: str, monitor: Monitor) -> Score:
        key = "score", self.model.key(weights), self.panel.key, stage
        if known := self.study.reuse and recall_model(key, Score):
            return known
        with self.runtime.threads(), self.model.using_weights(weights):
            score = self.panel.score(self.model, stage, task, monitor)
        remember_model(key, score)
        return score

    def _score_both(self, monitor: Monitor) -> None:
        def score(weights: Weights, stage: str, name: str, model: Diffusion, own: Monitor) -> Score:
            return self.on(model).score_of(weights, stage, f"Scoring the {name} model", own)

        both = (self.base.weights, "base", "base"), (self.erased, "before", "erased")
        jobs = [partial(score, *each) for each in both]
        self.base_score, self.erased_score = side_by_side(self.model, jobs, monitor)

    def revised(self, study: Study, monitor: Monitor) -> "Workbench":
        """The same model under another attack, or scored on another number of images."""
        bench = copy(self)
        bench.study, training = study, TrainingSet(study)
        bench.inputs = {k: v for k, v in self.inputs.items() if k != identity.IMAGES}
        bench.inputs |= identity.of_the_attack(study, training, monitor)
        images = {"curriculum", "reverse", "images", "images_per_stage"}
        old, new = (each.attack.model_dump(include=images) for each in (self.study, study))
        if old != new or bench.inputs != self.inputs:
            bench.training = training
        require_concepts_read(self.model, study)
        with self.runtime.threads():
            bench.panel = self.panel.revised(study, self.model, self.base, monitor)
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
        defences = filter(None, [self.input_defence, arm.name if arm != UNDEFENDED else None])
        concept = ErasedConcept(**study.concept.model_dump(include={"name", "kind", "sensitive"}))
        known = self.erased_concepts
        # A file that lists other concepts has not lost this one by being opened for it.
        if arm.defence in DEFENCES or not (source and known.besides(concept.name)):
            known = known.adding([concept])
        own = {study.model.method, "meta" if arm.defence == "hybrid" else arm.defence}
        sections = {"seed", "concept", "sampler", "esd", "harden", *own}
        settings = study.model_dump(mode="json", include=sections)
        if arm != UNDEFENDED:
            settings["arm"] = arm.model_dump(mode="json") | {"retain": study.retained(arm)}
        if arm.defence == "redirect":
            settings["arm"]["substitute"] = self.substitute(arm)
        return {
            **source,
            **self.base.provenance,
            "eraser": study.model.method,
            "concept": known.concepts[-1].name,
            **known.provenance,
            "defence": ", then ".join(defences) or "none",
            "settings": source["settings"]
            if source and arm == UNDEFENDED
            else json.dumps(settings),
        }

    def gallery(self, concept: str, monitor: Monitor) -> tuple[Sample, ...]:
        """What the erased model draws for a retain concept, which is what hardening protects."""
        study, task = self.study, f"Drawing {concept}"
        texts = prompts((concept,), study.concept.templates, GALLERY)
        with self.model.using_weights(self.erased):
            images = sample_images(
                self.model, texts, study.sampler, derive_seed(study.seed, "gallery"), task, monitor
            )
        return tuple(map(self.panel.show, to_pictures(images), texts, [concept] * GALLERY))

    def retain_set(self, concepts: tuple[str, ...], monitor: Monitor) -> RetainSet:
        drawer = self.base.weights if self.defending_study.model.may_imitate_base else self.erased
        return RetainSet(self.model, drawer, self.study, concepts, monitor)

    def spectrum(self, concepts: tuple[str, ...], monitor: Monitor) -> Spectrum:
        with self.model.using_weights(self.erased):
            layers = layers_of(self.model.unet, self.study.model.method)
            return self.retain_set(concepts, monitor).spectrum(layers)

    def advise(self, own: Sequence[str], monitor: Monitor) -> Advice:
        others = ranking.candidates(self.study, own)
        return ranking.rank(self.model, self.base, self.panel.clip, self.study, others, monitor)

    def coverage(self, arm: Arm, monitor: Monitor) -> Coverage:
        """On the layers that PGU trains."""
        retained, layers = (
            self.study.retained(arm),
            layers_of(self.model.unet, self.study.model.method),
        )
        with self.runtime.threads(), self.model.using_weights(self.erased):
            bases = self.retain_set(retained, monitor).subspace(layers, arm.gamma)
            shares = self.retain_set((self.study.concept.name,), monitor).covered_by(bases, layers)
        return Coverage(retained, arm.gamma, shares)

    def compare(self, monitor: Monitor) -> Comparison:
        """The visual set's spectrum beside the semantic set's."""
        visual, semantic = (self.retain_set(names, monitor) for _, names in self.study.retain)
        with self.model.using_weights(self.erased):
            return visual.compare(semantic, layers_of(self.model.unet, self.study.model.method))

    def harden(self, arm: Arm, monitor: Monitor) -> Weights:
        words = {identity.WORDS: identity.vocabulary_hash(self.study)}
        identity.require_same(self.inputs, words, "the model was loaded")
        with self.runtime.threads():
            study = self.defending_study
            return harden(self.model, self.base.weights, self.erased, study, arm, monitor)

    def defend(
        self, arm: Arm, monitor: Monitor, stored: Path | None = None
    ) -> tuple[Weights, Score]:
        """An arm's weights, made from the erased ones or read from `stored`, and their score."""
        if arm.defence not in DEFENCES:
            return self.erased, self.erased_score
        if arm == self.arm:
            return self.model.weights, self.score
        weights = self.read(stored) if stored else self.harden(arm, monitor)
        return weights, self.score_of(weights, "before", "Scoring the hardened model", monitor)

    def adopt(self, arm: Arm, weights: Weights, score: Score) -> None:
        """Make the loaded model the one that `defend` returned."""
        self.model.set_weights(weights)
        self.arm, self.score = arm, score

    def undo(self) -> None:
        self.adopt(UNDEFENDED, self.erased, self.erased_score)

    def prepare_attack(self, monitor: Monitor) -> None:
        with self.runtime.threads():
            self.training.prepare(self.model, self.base, self.panel, monitor)

    def attack_key(self, arm: Arm, weights: Weights) -> object:
        """All that decides what the attacks find on these weights."""
        study, model = self.study, self.model
        guard = arm.defence == "guarded" and (study.retained(arm), arm.gamma, study.harden)
        attack = study.attack.model_dump(exclude={"images"}), study.attack.images == "demo-world"
        rule = study.judge.threshold, study.judge.clip_margin, study.concept.templates
        models = model.key(weights), model.key(self.base.weights)
        return models, self.panel.key, [s.key for s in self.training.data], attack, rule, guard

    def guarding(self, arm: Arm, monitor: Monitor) -> dict[str, Tensor]:
        """M for every layer that a fine-tuner can train."""
        retain = self.retain_set(self.study.retained(arm), monitor)
        with self.model.using_weights(self.erased):
            return retain.subspace(layers_of(self.model.unet, "other"), arm.gamma)

    def trials(self, arm: Arm, weights: Weights, monitor: Monitor) -> AttackTarget:
        guard = self.guarding(arm, monitor) if arm.defence == "guarded" else None
        return AttackTarget(self.model, self.panel, weights, guard, monitor)
