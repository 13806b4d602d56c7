"""`python -m benchmarks.coverage` asks whether coverage predicts PGU's protection or utility."""

from statistics import fmean

from scipy.stats import spearmanr

from pgu_app.config.study_settings import Arm
from pgu_app.events import Monitor
from pgu_app.study.presets import load_preset
from pgu_app.study.workbench import Workbench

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
        bench, rows = Workbench(study.with_values({"attack.curriculum": curriculum}), monitor), []
        bench.prepare_attack(monitor)
        for concept in concepts:
            arm = Arm(defence="pgu", gamma=0.9, retain=(concept,))
            weights, before = bench.defend(arm, monitor)
            curve = bench.trials(arm, weights, monitor).curriculum(
                study.attack, bench.training.data, ""
            )
            protection = 1 - fmean(score.accuracy for score, _ in curve)
            rows.append((bench.coverage(arm, monitor).mean, protection, before.utility))
            print(preset, concept, *(f"{value:.3f}" for value in rows[-1]), flush=True)
        coverage, *outcomes = zip(*rows, strict=True)
        for name, values in zip(("protection", "utility"), outcomes, strict=True):
            found = spearmanr(coverage, values)
            print(f"{preset}, {name}: Spearman's ρ {found.statistic:.2f}, p {found.pvalue:.2f}")


if __name__ == "__main__":
    main()
