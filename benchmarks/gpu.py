"""`python -m benchmarks.gpu`: every step on SD v1.4's architecture at 512 px, with no network.

The weights are random and the steps few, and the batches are the presets' own. So the peaks are a
real study's, but for the CGS, whose size depends on the weights and the number of samples.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, get_args

import torch
import typer

from benchmarks.pipelines import save_judges, save_pipeline
from pgu_app.attack import inversion
from pgu_app.checkpoints.export import export
from pgu_app.config.defence_registry import defences_that_are
from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.config.study_settings import UNDEFENDED, Arm, Format, Study
from pgu_app.delete.deleting import delete, deleting_steps
from pgu_app.delete.lasting import sharpness, sharpness_steps
from pgu_app.delete.request import DeletionRequest
from pgu_app.erase.erasing import erase
from pgu_app.errors import describe
from pgu_app.estimate import Estimate
from pgu_app.events import Monitor
from pgu_app.harden.hardening import defence_work
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.meter import Meter
from pgu_app.models.runtime import Runtime, generator
from pgu_app.plan.prices import Prices
from pgu_app.sequence.requests import load_model
from pgu_app.study.advisor.retain_sets import compare_sets
from pgu_app.study.attacking import attack_target, prepare_attack
from pgu_app.study.defending import hardened_weights
from pgu_app.study.loading import load_study
from pgu_app.study.preparing import PreparedStudy, prepare_study
from pgu_app.study.presets import load_deletion, load_preset
from pgu_app.study.scoring import score_of

FEW = {
    "reuse": False,
    "sampler.steps": 1,
    "esd.sampler.steps": 1,
    "esd.steps": 2,
    "receler": {"steps": 2, "adversary_steps": 1},
    "harden.steps": 2,
    "meta": {"steps": 2, "inner_steps": 2},
    "redirect": {"steps": 2, "images": 4},
    "attack.curriculum": ["pearl"],
    "attack.images_per_stage": 10,
    "attack.epochs": 2,
    "attack.direct": {"images": 4, "inversion_steps": 4},
    "judge.images": 4,
    "judge.utility_images": 4,
}
"""The second step of a training is the first to meet the optimiser's moments."""
FEW_DELETING = {"training.steps": 2, "training.accumulate": 1, "lasting.steps": 1}
QUIET = Monitor()

Step = tuple[str, Callable[[], object], Estimate | None]
"""With its plan, on top of what is on the device when it starts."""


@dataclass(frozen=True)
class Row:
    memory: str
    step: str
    seconds: float
    peak: int
    planned_seconds: float | None
    planned_peak: float | None
    error: str | None

    def __str__(self) -> str:
        line = f"{self.memory:<6}{self.step:<32}{self.seconds:>7.1f} s{self.peak / 1e9:>7.1f} GB"
        if self.planned_peak:
            line += f"   planned{self.planned_seconds:>7.1f} s{self.planned_peak / 1e9:>7.1f} GB"
        return f"{line}   FAILED: {self.error}" if self.error else line


def _then_restore(model: Denoiser, work: Callable[[], object]) -> None:
    with model.using_weights(model.weights):
        work()


def _attack(prepared: PreparedStudy, arm: Arm, study: Study) -> None:
    target = attack_target(prepared, arm, prepared.erased, QUIET)
    list(target.curriculum(study.attack, prepared.training.data, ""))


def _invert(prepared: PreparedStudy) -> None:
    list(inversion.attack(attack_target(prepared, UNDEFENDED, prepared.erased, QUIET)))


def _export(prepared: PreparedStudy, form: Format) -> None:
    with TemporaryDirectory(prefix="pgu-") as out:
        export(prepared.base, prepared.erased, form, Path(out, "model"), {}, QUIET)


def studying(study: Study) -> Iterator[Step]:
    loaded: list[PreparedStudy] = []
    yield "Load, erase with esd-u, score", lambda: loaded.append(prepare_study(study, QUIET)), None
    if not loaded:
        return
    (prepared,), sizes = loaded, [study.attack.images_per_stage]
    costs, study = prepared.costs, prepared.study
    score = partial(score_of, prepared, prepared.erased, "", "", QUIET)
    yield "Score", score, costs.scoring(study)
    for eraser in ("esd-x", "uce", "rece"):
        own = study.with_values({"model.eraser": eraser})
        work = partial(erase, prepared.model, prepared.base.weights, own, QUIET)
        yield f"Erase with {eraser}", work, costs.erasing(own)
    yield "Measure the retain sets", partial(compare_sets, prepared, QUIET), costs.measuring(study)
    for arm in (Arm.parse(defence) for defence in defences_that_are("hardened")):
        plan = costs.prices.of(defence_work(study, arm))
        yield f"Harden with {arm.defence}", partial(hardened_weights, prepared, arm, QUIET), plan
    plan = costs.training_set(study, sizes, drawn=True)
    yield "Prepare the attack's images", partial(prepare_attack, prepared, QUIET), plan
    for defence, trains in (("none", "unet"), ("none", "lora"), ("guarded", "unet")):
        arm, own = Arm.parse(defence), study.with_values({"attack.trains": trains})
        plan = costs.attacking(own, arm, sizes)
        yield f"Attack {trains}: {defence}", partial(_attack, prepared, arm, own), plan
    yield "Textual inversion", partial(_invert, prepared), None
    for form in get_args(Format) if study.memory == "full" else ():
        yield f"Export {form}", partial(_export, prepared, form), None


def adapting(study: Study) -> Iterator[Step]:
    """Receler's model has other layers, so it is loaded apart."""
    study = study.with_values({"model.eraser": "receler"})
    loaded = load_study(study, QUIET)
    work = partial(erase, loaded.model, loaded.base.weights, study, QUIET)
    yield (
        "Erase with receler",
        work,
        Prices.timed(loaded.model, 2).of(study.model.method.work_for(study)),
    )


def deleting(study: Study) -> Iterator[Step]:
    values = {"model": study.model.base, "memory": study.memory, **FEW_DELETING}
    settings = load_deletion("sd14-delete", values.items())
    model, _ = load_model(settings, QUIET)
    latents = torch.randn(3, *model.latent_shape, generator=generator(0))
    request = DeletionRequest(model, settings, latents[:1], latents[1:], generator(1), "a picture")
    prices = Prices.timed(model, 1)
    # LASTING's two controls differ from it only in a sign or a coin.
    controls = "lasting-random", "lasting-high"
    for method in (each for each in DELETION_METHODS.values() if each.name not in controls):
        work = partial(_then_restore, model, partial(delete, method, request, QUIET))
        yield f"Delete with {method.name}", work, prices.of([deleting_steps(method, settings)])
    yield "Sharpness", partial(sharpness, request, 0), prices.of([sharpness_steps(settings)])


def measure(steps: Iterator[Step], memory: str) -> Iterator[Row]:
    """One failure does not hide the next."""
    runtime = Runtime.pick()
    for title, work, plan in steps:
        runtime.backend.release()
        runtime.backend.reset_peak()
        before, error = runtime.backend.peak_bytes(), None
        with Meter(runtime) as meter:
            try:
                work()
            except Exception as caught:
                error = describe(caught)
        seconds, peak = (plan.seconds, before + plan.device.likely) if plan else (None, None)
        yield Row(memory, title, meter.seconds, meter.peak, seconds, peak, error)


def save_models(folder: Path) -> dict[str, Any]:
    """Returns the settings that name them."""
    return {"model.base": str(save_pipeline(folder / "base", whole=True)), **save_judges(folder)}


def study_of(changes: Mapping[str, Any]) -> Study:
    return load_preset("sd14-golf-ball", (FEW | dict(changes)).items())


def main(
    samples: Annotated[int, typer.Option(min=1, help="Of Phase 1. The presets have 100.")] = 8,
    out: Annotated[Path | None, typer.Option(help="A file for the figures, as JSON.")] = None,
) -> None:
    """Time each step in both memory modes, with its peak beside the plan's."""
    if (runtime := Runtime.pick()).backend.kind == "cpu":
        raise SystemExit("This needs a CUDA or Apple GPU.")
    print(f"{runtime}, {runtime.backend.capacity() / 1e9:.0f} GB, torch {torch.__version__}")
    rows = []
    with TemporaryDirectory(prefix="pgu-") as scratch:
        os.environ["PGU_CACHE"] = f"{scratch}/cache"
        models = save_models(Path(scratch))
        for memory in ("full", "low"):
            study = study_of(models | {"memory": memory, "harden.samples": samples})
            for part in (studying, adapting, deleting):
                for row in measure(part(study), memory):
                    rows.append(row)
                    print(row, flush=True)
    if out:
        out.write_text(json.dumps(list(map(asdict, rows)), indent=1), encoding="utf-8")
    raise typer.Exit(any(row.error for row in rows))


if __name__ == "__main__":
    typer.run(main)
