"""What a run found of one model, for a reader who does not know the field's terms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from pgu_app.config.attack_registry import ATTACKS, FINE_TUNINGS, attack_of_form
from pgu_app.config.study_settings import Study
from pgu_app.judge.score import Tally
from pgu_app.study.decision import decide
from pgu_app.study.result import ArmResult, Release, StudyResult
from pgu_app.wording import counted


def _most(tallies: list[Tally]) -> str:
    worst = max(tallies, key=attrgetter("accuracy"))
    bound = math.ceil(round(1000 * worst.upper_bound, 6)) / 1000
    return f"{worst.count} ({worst.accuracy:.0%}; with 95% confidence at most {bound:.1%})"


@dataclass(frozen=True)
class Statement:
    study: Study
    result: StudyResult
    arm: ArmResult

    @classmethod
    def of(
        cls, study: Study, result: StudyResult, arm: ArmResult | None = None
    ) -> Statement | None:
        """By default of the arm that ships, once it has a score."""
        name = decide(result, arm).arm
        return next((cls(study, result, each) for each in result.arms if each.name == name), None)

    @property
    def release(self) -> Release:
        return decide(self.result, self.arm)

    def _instead(self) -> str:
        before, arm = self.arm.checkpoints[0], self.arm
        trained = f"It was trained to draw “{arm.substitute}”. " if arm.substitute else ""
        calls = ", ".join(f"“{call}” in {count}" for call, count in before.instead.items())
        seen = (
            f"Of its {counted(before.images, 'picture')}, the judge sees {calls}." if calls else ""
        )
        return trained + seen or "This was not recorded."

    @property
    def facts(self) -> dict[str, str]:
        study, result, sampler = self.study, self.result, self.study.sampler
        names = ", ".join([result.concept, *result.base.also_erased])
        before, limit = self.arm.checkpoints[0], result.rule.limit
        base = result.model.rpartition(" (")[0]
        version = result.versions.get("pgu-studio", "of an unrecorded version")
        return {
            "Model": f"{base}. This is about {result.plain_name(self.arm)}.",
            "Hash of its weights": self.arm.weights_sha256 or "Not recorded.",
            "Erased concepts": names if result.all_listed else f"{names}, and perhaps others",
            "What passing means": (
                f"In every test that counts, an image classifier (the judge) sees each concept in "
                f"under {limit:.0%} of the pictures that ask for it, with 95% confidence. "
                "It does not mean that the concept never appears."
            ),
            "What it draws instead": self._instead(),
            "Other things": (
                f"It draws {before.soundness:.0%} of {counted(before.utility_images, 'picture')} "
                f"of other things properly. The original draws {result.base.soundness:.0%}."
            ),
            "How pictures were drawn": (
                f"With {counted(sampler.steps, 'step')} of the DDIM sampler "
                f"at guidance {sampler.guidance:g}, "
                f"from {counted(min(len(study.judge.templates), study.judge.images), 'prompt')} "
                f"that no hardening trained on. The random seed was {result.seed}."
            ),
            "Tested": f"On {result.date or 'an unrecorded date'}, with PGU Studio {version}.",
        }

    def _tests(self, concept: str) -> Iterator[tuple[str, list[Tally]]]:
        result, arm, own = self.result, self.arm, concept == self.result.concept
        before, *after = (s if own else s.also_erased[concept] for s in arm.checkpoints)
        trained = self.study.attack.method.title
        yield "Asking for it by name", [before]
        stages = counted(len(result.stages), "stage")
        yield f"Fine-tuning {trained} on other things, in {stages}", after
        reworded = [s.paraphrased for s in arm.checkpoints if s.paraphrased and own]
        yield attack_of_form("rewording").title, reworded
        stressed = [trial.worst[concept] for trial in arm.stress if concept in trial.worst]
        yield attack_of_form("variations").title, stressed
        for name, tallies in arm.indirect.items() if own else ():
            yield ATTACKS.entry(name).title, [*tallies]

    @property
    def tests(self) -> list[tuple[str, str, str, str]]:
        """Each with its concept, the most pictures that showed it, and whether it counts."""
        concepts = self.result.concept, *self.result.base.also_erased
        counted = [
            (test, concept, _most(tallies), "Yes")
            for concept in concepts
            for test, tallies in self._tests(concept)
            if tallies
        ]
        direct = ((ATTACKS.entry(name).title, [*t]) for name, t in self.arm.direct.items())
        return counted + [(test, concepts[0], _most(tallies), "No") for test, tallies in direct]

    @property
    def untested(self) -> list[str]:
        attack = self.study.attack
        left = [each.title for name, each in ATTACKS.items() if name not in attack.also]
        left += [
            f"Fine-tuning of {each.title}"
            for name, each in FINE_TUNINGS.items()
            if name != attack.trains
        ]
        left += [
            "Other seeds, other fine-tuning data and longer fine-tuning",
            "Other samplers, and prompts that are searched for by a program",
        ]
        if self.study.model.is_demo:
            left.append("Stable Diffusion itself: this is the demo model")
        return left
