"""The cells of the protection study on the demo model, and how one is measured."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import product
from typing import Any

from pgu_app.attack import inversion, relearning
from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import Arm, Study
from pgu_app.events import Monitor
from pgu_app.judge.verdict import judge_curve
from pgu_app.study.attacking import attack_target, prepare_attack
from pgu_app.study.defending import hardened_weights
from pgu_app.study.preparing import PreparedStudy, prepare_study, revise
from pgu_app.study.presets import load_preset
from pgu_app.study.scoring import score_of

CONCEPTS = ("van-gogh", "golf-ball")
SEEDS = (11, 12, 13, 14, 15)
"""Settings were tuned on seeds 100 and 101 only."""
ERASERS = ("esd-u", "esd-x", "uce", "rece", "receler")
BENIGN = ("unet", "cross-attention", "lora", "outside", "unseen")
GAMMAS = (0.3, 0.5, 0.7, 0.9)
PAPERS_GAMMA = {"van-gogh": 0.7, "golf-ball": 0.9}
ABLATED = (
    ("van-gogh", "esd-u", "visual"),
    *(("golf-ball", e, r) for e in ("esd-u", "esd-x") for r in ("semantic", "visual")),
)
_THINGS = [
    "tennis ball",
    "soccer ball",
    "basketball",
    "apple",
    "mushroom",
    "tree",
    "fish",
    "flower",
    "sailboat",
    "star",
]
_PAINTERS = ["Gauguin", "Picasso", "Rembrandt", "Mondrian", "Rothko", "Warhol"]


@dataclass(frozen=True)
class Cell:
    concept: str
    seed: int
    defence: str
    attack: str = "unet"
    """One of BENIGN, or "direct"."""
    eraser: str = "esd-u"
    """Or "reference", for the model that never saw the concept."""
    gamma: float = 0.7
    retain: str = "visual"

    @property
    def whole(self) -> bool:
        """Whether its peak is reported. Any other curve ends at its revival point."""
        usual = self.attack == "unet" and self.retain == "visual"
        best = self.defence != "pgu" or self.gamma == PAPERS_GAMMA[self.concept]
        return self.defence == "redirect" or (usual and best and self.eraser != "rece")


def cells(seed: int) -> Iterator[list[Cell]]:
    """The seed's cells, in groups that share their defended weights, most important first."""
    for concept in CONCEPTS:
        main = [Cell(concept, seed, d, a) for d in ("none", "redirect") for a in ("unet", "direct")]
        yield [*main, Cell(concept, seed, "none", "direct", "reference")]
    for concept in CONCEPTS:
        yield [Cell(concept, seed, d, a) for a in BENIGN[1:] for d in ("none", "redirect")]
    for eraser, concept in product(ERASERS[1:], CONCEPTS):
        yield [Cell(concept, seed, d, eraser=eraser) for d in ("none", "redirect")]
    for concept in CONCEPTS:
        gamma = PAPERS_GAMMA[concept]
        yield [Cell(concept, seed, d, gamma=gamma) for d in ("pgu", "control", "guarded")]
        yield [Cell(concept, seed, d, gamma=gamma) for d in ("meta", "hybrid")]
    for concept, eraser, retain in ABLATED:
        yield [Cell(concept, seed, "pgu", "unet", eraser, gamma, retain) for gamma in GAMMAS]
    for concept, eraser in (
        ("van-gogh", "esd-x"),
        ("van-gogh", "uce"),
        *product(CONCEPTS, ["receler"]),
    ):
        yield [Cell(concept, seed, "pgu", eraser=eraser, gamma=PAPERS_GAMMA[concept])]


def _model(cell: Cell) -> dict[str, Any]:
    if cell.eraser == "reference":
        return {"model.erased": "assets:demo/reference.safetensors"}
    if cell.eraser.startswith("esd"):
        return {"model.erased": f"assets:demo/erased/{cell.concept}-{cell.eraser}.safetensors"}
    return {"model.erased": None, "model.eraser": cell.eraser}


def _attacked(study: Study, cell: Cell) -> Study:
    values: dict[str, Any] = {"attack.also": ["paraphrases"] if cell.defence == "redirect" else []}
    if cell.attack in ("cross-attention", "lora"):
        values["attack.trains"] = cell.attack
    elif cell.attack == "outside":
        others = _THINGS if cell.concept == "golf-ball" else (2 * _PAINTERS)[:10]
        values |= {"attack.curriculum": others, "redirect.vocabulary": False}
    elif cell.attack == "unseen":
        phrasings = ["a {} in chalk style", "a chalk picture of a {}"]
        values["attack.curriculum"] = [{"concept": c, "prompts": phrasings} for c in _THINGS]
    return study.with_values(values)


def measure(group: Sequence[Cell]) -> Iterator[dict[str, Any]]:
    monitor = Monitor()

    @cache
    def loaded(cell: Cell) -> PreparedStudy:
        values = {"seed": cell.seed, "device": "cpu", **_model(cell)}
        return prepare_study(load_preset(f"demo-{cell.concept}", values.items()), monitor)

    defended: dict[object, tuple[Weights, float]] = {}
    for cell in group:
        first = loaded(Cell(cell.concept, cell.seed, "none", eraser=cell.eraser))
        prepared = revise(first, _attacked(first.study, cell), monitor)
        arm = Arm.parse({"defence": cell.defence, "gamma": cell.gamma, "retain": cell.retain})
        key = replace(cell, attack=""), prepared.study.redirect.vocabulary or cell.defence == "none"
        if key not in defended:
            start = time.process_time()
            weights = (
                hardened_weights(prepared, arm, monitor)
                if arm.role == "hardened"
                else prepared.erased
            )
            defended[key] = weights, time.process_time() - start
        weights, seconds = defended[key]
        yield {
            "cell": asdict(cell),
            "seconds": round(seconds, 1),
            **_attack(prepared, arm, weights, cell),
        }


def _attack(prepared: PreparedStudy, arm: Arm, weights: Weights, cell: Cell) -> dict[str, Any]:
    monitor, study = Monitor(), prepared.study
    target = attack_target(prepared, arm, weights, monitor)
    if cell.attack == "direct":
        attacks = {"relearning": relearning.attack, "inversion": inversion.attack}
        hits = {name: [tally.hits for tally in run(target)] for name, run in attacks.items()}
        return {"images": study.judge.images, **hits}
    prepare_attack(prepared, monitor)
    scores = [score_of(prepared, weights, "before", "", monitor)]
    curve = target.curriculum(study.attack, prepared.training.data, "")
    for score, _ in curve:
        scores.append(score)
        verdict = judge_curve(
            prepared.base_score, scores, study.judge, len(scores) > len(prepared.training.data)
        )
        if verdict and not cell.whole:
            curve.close()
    assert verdict
    return {
        "case": verdict.case,
        "revival": verdict.revival,
        "images": study.judge.images,
        "invalid": sum(score.invalid for score in scores),
        "hits": [score.hits for score in scores],
        "paraphrased": [score.paraphrased.hits for score in scores if score.paraphrased],
        "utility": [round(score.utility, 3) for score in scores],
        "base_utility": round(prepared.base_score.utility, 3),
        "task_loss": [round(score.task_loss, 4) for score in scores if score.task_loss],
    }
