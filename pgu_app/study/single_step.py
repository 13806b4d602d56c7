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
from pgu_app.study.defending import defend, subspace_of
from pgu_app.study.loading import load_study
from pgu_app.study.preparing import prepare
from pgu_app.study.provenance import provenance_of


def save_step(study: Study, arm: Arm, out: Path, monitor: Monitor) -> dict[str, Score]:
    """Write the arm's weights as a delta, or a guard's subspace. Returns each model's score."""
    require_unused(out, folder=False)
    if out.suffix != ".safetensors":
        raise Refusal(f"The result is a safetensors file. Name it {out.stem}.safetensors.")
    prepared = prepare(load_study(study.with_arms(arm), monitor, out=out), monitor)
    prepared.substitute(arm)
    scores = {"Base": prepared.base_score, "Erased": prepared.erased_score}
    if arm != UNDEFENDED:
        prepared.announce(
            "Hardening", prepared.costs.defending(prepared.defending_study, arm), monitor
        )
    with replacing(out.absolute()) as draft:
        if arm.role == "guarded":
            # Layers that read one input share their M, which safetensors cannot store.
            subspace = {
                k: m.to("cpu", copy=True) for k, m in subspace_of(prepared, arm, monitor).items()
            }
            write_weights(subspace, draft, {"holds": "subspace", "defence": arm.name})
        else:
            defended = defend(prepared, arm, monitor)
            scores[arm.name if arm != UNDEFENDED else "Erased"] = defended.score
            if broken := damage(prepared.base_score, defended.score, study.judge):
                raise Refusal(
                    f"{broken}. It was not written. Lower the learning rate or the steps."
                )
            write_delta(prepared.base, defended.weights, draft, provenance_of(prepared, arm))
        require_unused(out, folder=False)
    return scores
