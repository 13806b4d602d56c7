"""A study, as the planner sees it."""

from collections.abc import Iterator

from pgu_app.attack.training_set import DRAWN, TrainingSet
from pgu_app.config.attack_registry import LORA
from pgu_app.config.defence_registry import NO_DEFENCE, PGU
from pgu_app.config.eraser_registry import ESD_X
from pgu_app.config.study_settings import UNDEFENDED, Study
from pgu_app.config.vocabulary import Vocabulary
from pgu_app.estimate import Estimate
from pgu_app.events import Monitor
from pgu_app.judge.clip import clip_source
from pgu_app.models.architecture import Architecture
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime
from pgu_app.plan.inputs import DOWNLOADS, SAFETY_CHECKER, Inputs, Sources
from pgu_app.plan.prices import Prices
from pgu_app.plan.workload import Saving, Workload
from pgu_app.runs.resuming import Identity
from pgu_app.study.costs import Costs
from pgu_app.study.identity import identify_all


class StudyWorkload(Workload[Study]):
    judges_rest = True

    @property
    def sources(self) -> Sources:
        study, judge = self.settings, self.settings.judge
        images = None if study.attack.images in DRAWN else study.attack.images
        judges, others = [judge.classifier_used, clip_source(judge)], [study.model.erased, images]
        return Sources(study.model.base, list(filter(None, judges)), list(filter(None, others)))

    @property
    def fits_a_head(self) -> bool:
        """As far as is known before the classifier is loaded."""
        judge, is_style = self.settings.judge, self.settings.concept.kind == "style"
        wanted = judge.head == "fitted" or (is_style and judge.classifier in DOWNLOADS)
        return wanted and judge.method.loads_classifier

    def require_local_files(self) -> None:
        Vocabulary.read(self.settings.concept.vocabulary, self.settings.concept.kind)

    def identify(self, monitor: Monitor) -> Identity:
        return identify_all(self.settings, monitor)

    def fitted(self, runtime: Runtime, architecture: Architecture) -> tuple[Footprint, Runtime]:
        study = self.settings
        footprint = runtime.footprint(architecture, study.sampler.size)
        return footprint, runtime.fitted(footprint, study.memory, study.largest_batch)

    def steps(self, prices: Prices, inputs: Inputs) -> dict[str, Estimate]:
        study, costs, size = self.settings, Costs(prices), prices.footprint.bytes
        training = TrainingSet(study)
        sizes, arms, steps = training.summary.sizes, len(study.defences), {}
        if study.model.erased is None:
            steps[f"Erase with {study.model.method.name}"] = costs.erasing(study)
        else:
            steps["Open the erased model"] = prices.writing(prices.footprint.unet_bytes)
        steps["Score the base and erased models"] = costs.judging(study, self.fits_a_head)
        steps["Prepare the attack's images"] = costs.training_set(study, sizes, training.drawn)
        for arm in study.defences:
            if arm != UNDEFENDED:
                steps[f"Defend: {arm.name}"] = prices.in_parallel(costs.defending(study, arm), arms)
            steps[f"Attack: {arm.name}"] = prices.in_parallel(
                costs.attacking(study, arm, sizes), arms
            )
        steps["On the page: measure the retain sets"] = costs.measuring(study)
        checker = SAFETY_CHECKER if inputs.from_the_hub else 0
        exporting = prices.writing(size + 2 * checker) + Estimate(scratch=size + checker)
        return steps | {"On the page: export a folder": exporting}

    def savings(self) -> Iterator[Saving]:
        study = self.settings
        yield {"memory": "low"}, False
        yield {"sampler.batch": 1, "esd.sampler.batch": 1}, False
        for batch in (5, 2, 1):
            larger = (key for key in ("attack", "meta") if getattr(study, key).batch > batch)
            yield {f"{key}.batch": batch for key in larger}, True
        yield {"redirect.batch": 1, "redirect.anchors": 1}, True
        yield {"attack.trains": LORA.name}, True
        if study.model.erased is None:
            yield {"model.eraser": ESD_X.name}, True
        yield {"defences": [NO_DEFENCE.name, PGU.name]}, True
