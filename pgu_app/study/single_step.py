"""Erasing or hardening on its own, into a file."""

from pathlib import Path

from pgu_app.checkpoints.export import write_delta
from pgu_app.checkpoints.weights import write_weights
from pgu_app.config.study_settings import UNDEFENDED, Arm, Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.files import replacing, require_unused
from pgu_app.judge.score import Score
from pgu_app.judge.verdict import damage
from pgu_app.study.workbench import Workbench


def save_step(study: Study, arm: Arm, out: Path, monitor: Monitor) -> dict[str, Score]:
    """Write the arm's weights as a delta, or a guard's subspace. Returns each model's score."""
    require_unused(out, folder=False)
    if out.suffix != ".safetensors":
        raise Refusal(f"The result is a safetensors file. Name it {out.stem}.safetensors.")
    bench = Workbench(study.with_arms(arm), monitor, out=out)
    bench.substitute(arm)
    scores = {"Base": bench.base_score, "Erased": bench.erased_score}
    if arm != UNDEFENDED:
        bench.announce("Hardening", bench.costs.defending(bench.defending_study, arm), monitor)
    with replacing(out.absolute()) as draft:
        if arm.defence == "guarded":
            # Layers that read one input share their M, which safetensors cannot store.
            subspace = {k: m.to("cpu", copy=True) for k, m in bench.guarding(arm, monitor).items()}
            write_weights(subspace, draft, {"holds": "subspace", "defence": arm.name})
        else:
            weights, scores[arm.name if arm != UNDEFENDED else "Erased"] = bench.defend(
                arm, monitor
            )
            if broken := damage(bench.base_score, [*scores.values()][-1], study.judge):
                raise Refusal(
                    f"{broken}. It was not written. Lower the learning rate or the steps."
                )
            write_delta(bench.base, weights, draft, bench.provenance(arm))
        require_unused(out, folder=False)
    return scores
