"""`python -m benchmarks.scaling` times each feature on the demo model, at two sizes."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from pgu_app.checkpoints.export import export
from pgu_app.checkpoints.opening import open_checkpoint
from pgu_app.config.attack_registry import ATTACKS, FINE_TUNINGS
from pgu_app.config.defence_registry import defences_that_are
from pgu_app.config.registry import resolve
from pgu_app.config.study_settings import UNDEFENDED, Arm, Format, Study
from pgu_app.erase.erasing import erase
from pgu_app.events import Monitor
from pgu_app.harden.spectrum import GAMMAS
from pgu_app.models.meter import Meter
from pgu_app.report.charts import subspace_chart
from pgu_app.study.advisor.retain_sets import compare_sets
from pgu_app.study.attacking import attack_target, prepare_attack
from pgu_app.study.defending import hardened_weights
from pgu_app.study.preparing import prepare_study
from pgu_app.study.presets import load_preset

Jobs = Iterator[tuple[str, Callable[[], object]]]


def sized(times: int) -> Study:
    """A tenth of the demo's sizes, multiplied."""
    study = load_preset("demo-golf-ball", [("reuse", False)])
    counts = {
        "esd.steps": 10,
        "receler.steps": 4,
        "harden.samples": 10,
        "harden.steps": 10,
        "redirect.images": 5,
        "redirect.steps": 10,
        "meta.steps": 1,
        "judge.images": 5,
        "judge.utility_images": 2,
        "attack.direct.images": 2,
        "attack.direct.inversion_steps": 4,
    }
    values: dict[str, Any] = {key: times * count for key, count in counts.items()}
    values["attack.curriculum"] = study.model_dump()["attack"]["curriculum"][:times]
    values["concept.templates"] = [f"a {{}} number {n}" for n in range(12 * times)]
    return study.with_values(values | {"attack.epochs": 1, "attack.direct.relearning_epochs": 4})


def growing(study: Study) -> Jobs:
    prepared, monitor = prepare_study(study, Monitor()), Monitor()
    for eraser in ("esd-u", "esd-x", "uce", "rece", "receler"):
        own = study.with_values({"model.erased": None, "model.eraser": eraser})
        tool = (
            prepare_study(own.with_values({"receler.steps": 1}), monitor)
            if eraser == "receler"
            else prepared
        )
        yield f"Erase: {eraser}", partial(erase, tool.model, tool.base.weights, own, monitor)
    for defence in defences_that_are("hardened"):
        yield f"Defend: {defence}", partial(hardened_weights, prepared, Arm.parse(defence), monitor)
    yield "Prepare the attack's images", partial(prepare_attack, prepared, monitor)
    target = attack_target(prepared, UNDEFENDED, prepared.erased, monitor)
    for trains in FINE_TUNINGS:
        attack = study.attack.model_copy(update={"trains": trains})
        curve = target.curriculum(attack, prepared.training.data, "")
        yield f"Attack: {trains}", partial(list, curve)
    for direct in (each for each in ATTACKS.values() if each.form == "direct"):
        yield f"Attack: {direct.name}", partial(list, resolve(direct.run)(target))


def fixed(study: Study, scratch: Path) -> Jobs:
    prepared, monitor = prepare_study(study, Monitor()), Monitor()
    for form in get_args(Format):
        out, base = scratch / form, prepared.base
        yield f"Export: {form}", partial(export, base, prepared.erased, form, out, {}, monitor)
        yield f"Load: {form}", partial(open_checkpoint, str(out), base.source, None, monitor)
    comparison = compare_sets(prepared, monitor)
    subspace_chart(comparison, None, GAMMAS[0])
    yield "Move γ", lambda: subspace_chart(comparison, None, 0.8).to_json()


def main() -> None:
    runtime = prepare_study(sized(1), Monitor()).runtime

    def timed(jobs: Jobs) -> dict[str, str]:
        found = {}
        for name, work in jobs:
            with runtime.threads(), Meter(runtime) as meter:
                work()
            found[name] = f"{meter.seconds:.2f} | {meter.peak / 1e9:.2f}"
        return found

    small, large = (timed(growing(sized(times))) for times in (1, 10))
    print("| Job | s | GB | s at 10× | GB at 10× |")
    for name in small:
        print(f"| {name} | {small[name]} | {large[name]} |")
    for name, figures in timed(fixed(sized(1), Path(os.environ["PGU_CACHE"]))).items():
        print(f"| {name} | {figures} | | |")


if __name__ == "__main__":
    with TemporaryDirectory(prefix="pgu-") as os.environ["PGU_CACHE"]:
        main()
