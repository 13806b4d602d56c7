"""`python -m benchmarks.coverage` asks whether coverage predicts PGU's protection or utility."""

from statistics import fmean

from scipy.stats import spearmanr

from pgu_app.config.study_settings import Arm
from pgu_app.events import Monitor
from pgu_app.study.advisor.retain_sets import coverage_of
from pgu_app.study.attacking import attack_target, prepare_attack
from pgu_app.study.defending import defend
from pgu_app.study.preparing import prepare_study
from pgu_app.study.presets import load_preset

SETS = {
    "demo-golf-ball": ("ping pong ball", "egg", "marble", "basketball", "fish", "house"),
    "demo-van-gogh": ("Munch", "Hokusai", "Monet", "Rembrandt", "Mondrian", "Rothko"),
}
STAGES = {"demo-golf-ball": 1, "demo-van-gogh": 3}
"""As far as the undefended curve still rises."""


def main() -> None:
    monitor = Monitor()
    for preset, concepts in SETS.items():
        study = load_preset(preset, [("seed", 11), ("judge.utility_images", 48)])
        curriculum = study.model_dump()["attack"]["curriculum"][: STAGES[preset]]
        prepared, rows = (
            prepare_study(study.with_values({"attack.curriculum": curriculum}), monitor),
            [],
        )
        prepare_attack(prepared, monitor)
        for concept in concepts:
            arm = Arm(defence="pgu", gamma=0.9, retain=(concept,))
            defended = defend(prepared, arm, monitor)
            curve = attack_target(prepared, arm, defended.weights, monitor).curriculum(
                study.attack, prepared.training.data, ""
            )
            protection = 1 - fmean(score.accuracy for score, _ in curve)
            rows.append(
                (coverage_of(prepared, arm, monitor).mean, protection, defended.score.utility)
            )
            print(preset, concept, *(f"{value:.3f}" for value in rows[-1]), flush=True)
        coverage, *outcomes = zip(*rows, strict=True)
        for name, values in zip(("protection", "utility"), outcomes, strict=True):
            found = spearmanr(coverage, values)
            print(f"{preset}, {name}: Spearman's ρ {found.statistic:.2f}, p {found.pvalue:.2f}")


if __name__ == "__main__":
    main()
