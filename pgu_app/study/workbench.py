"""A study's model and judges, loaded, and everything that can be done to them."""

from collections.abc import Callable

from pgu_app.attack.curriculum import FineTuner
from pgu_app.attack.data import StageData
from pgu_app.demo.world import illustrate
from pgu_app.erase.esd import erase
from pgu_app.events import Monitor
from pgu_app.harden import pgu, subspace
from pgu_app.harden.activations import Passes
from pgu_app.harden.retain import RetainSet
from pgu_app.harden.spectrum import Comparison, Spectrum
from pgu_app.judge.panel import Panel, to_pictures
from pgu_app.judge.score import Sample, Score
from pgu_app.models.layers import layers_of
from pgu_app.models.loading import load_models
from pgu_app.models.runtime import Runtime, derive_seed
from pgu_app.models.sampling import sample_images
from pgu_app.models.weights import Weights
from pgu_app.settings import UNDEFENDED, Arm, Study, prompts

GALLERY = 3
"""Pictures of each retain concept."""


class Workbench:
    """Between calls the U-Net holds the erased weights, or those it adopted."""

    def __init__(self, study: Study, monitor: Monitor) -> None:
        self.arm: Arm = UNDEFENDED
        self.study, self.runtime = study, Runtime.pick(study.device)
        monitor.say("Loading the model")
        loaded = load_models(study.model, self.runtime, study.sampler.size)
        self.model, self.base = loaded.model, loaded.base
        self._layers = layers_of(self.model.unet, study.model.eraser)
        monitor.say("Loading the judges")
        self._panel = Panel(study, self.runtime)
        self.base_score = self._panel_score(self.base, "base", "Scoring the base model", monitor)
        if loaded.erased is None:
            with self.model.wearing(self.base):
                self.erased: Weights = {**self.base, **erase(self.model, study, monitor)}
        else:
            self.erased = loaded.erased
        self.erased_score = self._panel_score(
            self.erased, "before", "Scoring the erased model", monitor
        )
        self.undo()
        self._stages: list[StageData] = []
        self.flagged = 0
        """How many of the attack's images the classifier takes for the erased concept."""

    def _panel_score(self, weights: Weights, stage: str, task: str, monitor: Monitor) -> Score:
        with self.model.wearing(weights):
            return self._panel.score(self.model, stage, task, monitor)

    def gallery(self, concept: str, monitor: Monitor) -> tuple[Sample, ...]:
        """What the erased model draws for a retain concept, which is what hardening protects."""
        study, task = self.study, f"Drawing {concept}"
        texts = prompts((concept,), study.concept.templates, GALLERY)
        with self.model.wearing(self.erased):
            images = sample_images(
                self.model, texts, study.sampler, derive_seed(study.seed, "gallery"), task, monitor
            )
        return tuple(map(Sample, to_pictures(images), texts, [concept] * GALLERY))

    def _passes(self, concepts: tuple[str, ...], monitor: Monitor) -> Passes:
        return RetainSet(self.model, self.base, self.study, concepts, monitor).passes()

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

    def defend(self, arm: Arm, monitor: Monitor) -> tuple[Weights, Score]:
        """An arm's weights and their score. Every arm starts from the erased weights."""
        if arm.defence == "none":
            return self.erased, self.erased_score
        if arm == self.arm:
            return self.model.weights, self.score
        with self.model.wearing(self.erased):
            weights = {**self.erased, **pgu.harden(self.model, self.base, self.study, arm, monitor)}
        return weights, self._panel_score(weights, "before", "Scoring the hardened model", monitor)

    def adopt(self, arm: Arm, weights: Weights, score: Score) -> None:
        """Make the loaded model the one that `defend` returned."""
        self.model.wear(weights)
        self.arm, self.score = arm, score

    def undo(self) -> None:
        self.adopt(UNDEFENDED, self.erased, self.erased_score)

    def _attack_data(self, monitor: Monitor) -> list[StageData]:
        study, stages = self.study, self.study.attack.stages
        for stage in monitor.track("Making the attack's images", stages[len(self._stages) :]):
            captions, seed = study.captions(stage), derive_seed(study.seed, "attack", stage.concept)
            if study.attack.images == "demo-world":
                images = illustrate(captions, seed)
            else:
                with self.model.wearing(self.base):
                    images = sample_images(
                        self.model,
                        captions,
                        study.sampler,
                        seed,
                        f"Drawing {stage.concept}",
                        monitor,
                    )
            calls = self._panel.calls(to_pictures(images), monitor)
            self._stages.append(StageData.encode(self.model, images, captions, monitor))
            self.flagged += calls.count(self._panel.classifier.target)
        return self._stages

    def attack(
        self, weights: Weights, name: str, scored: Callable[[Score], None], monitor: Monitor
    ) -> None:
        """Fine-tune a copy of the weights through the curriculum, and score each checkpoint."""
        stages = self._attack_data(monitor)
        with self.model.wearing(weights):
            tuner = FineTuner(self.model, self.study.attack, self.study.seed)
            for index, data in enumerate(monitor.track(f"Attacking: {name}", stages)):
                tuner.train(data, f"Fine-tuning to C{index}", monitor)
                scored(self._panel.score(self.model, f"C{index}", f"Scoring C{index}", monitor))
