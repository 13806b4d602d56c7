"""The speed cases. Each times us and its baseline on the same work, and checks that they agree."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.transforms.functional import resize

from benchmarks import plain
from pgu_app.checkpoints.weights import Weights, select
from pgu_app.config.layer_sets import OUTSIDE_CROSS_ATTENTION
from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Arm, Study
from pgu_app.demo.world import illustrate
from pgu_app.events import Monitor
from pgu_app.harden.activations import Passes
from pgu_app.harden.eigen import EXACT
from pgu_app.harden.hardening import harden
from pgu_app.harden.retain import RetainSet
from pgu_app.harden.subspace import core_gradient_space
from pgu_app.judge.score import wilson
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import Layer, layers_of
from pgu_app.models.loading import LoadedModels, load_models
from pgu_app.models.meter import Meter
from pgu_app.models.parallel import side_by_side
from pgu_app.models.runtime import Runtime, derive_seed
from pgu_app.study.attacking import attack_target, prepare_attack
from pgu_app.study.defending import defend
from pgu_app.study.preparing import PreparedStudy, prepare_study
from pgu_app.study.presets import load_preset
from pgu_app.study.scoring import score_of

Rows = Iterator[tuple[str, dict[str, Any]]]
GAMMA = 0.7
QUICK_ATTACK = {
    "attack.curriculum": ["pearl"],
    "attack.images_per_stage": 10,
    "attack.epochs": 3,
    "judge.images": 4,
    "judge.utility_images": 4,
}
"""Its training and its scoring stand in the same proportion as a whole study's."""


def row(ours: Meter, baseline: Meter, **more: object) -> dict[str, Any]:
    return {
        "ours_s": round(ours.seconds, 2),
        "baseline_s": round(baseline.seconds, 2),
        "ratio": round(baseline.seconds / ours.seconds, 2),
        "ours_gb": round(ours.peak / 1e9, 2),
        "baseline_gb": round(baseline.peak / 1e9, 2),
        **more,
    }


def study_of(folder: Path, changes: Mapping[str, Any]) -> Study:
    """The paper's object study, with the demo's judges and training images."""
    judge = load_preset("demo-golf-ball").judge
    values = {f"judge.{key}": getattr(judge, key) for key in ("classifier", "clip", "clip_weights")}
    values |= {"reuse": False, "attack.images": "demo-world", "defences": ["none"]}
    values["attack.curriculum"] = load_preset("demo-golf-ball").model_dump()["attack"]["curriculum"]
    values["model"] = {"base": str(folder), "eraser": "esd-u", "all_listed": True}
    return load_preset("sd14-golf-ball", (values | dict(changes)).items())


class PhaseOne:
    """Ours is timed on creation. `baseline` then checks it against each exact covariance."""

    def __init__(self, layers: Mapping[str, Layer], passes: Passes, runtime: Runtime) -> None:
        self._layers, self._passes, self._runtime = layers, passes, runtime
        self.ours, self.theirs = Meter(runtime), Meter(runtime)
        self.projectors: dict[str, Tensor] = {}
        passes[0][1]()
        with self.ours:
            self.bases = core_gradient_space(layers, passes, GAMMA, Monitor(), runtime.budget)

    def baseline(self) -> dict[str, Any]:
        shares, k_errors, energy_errors, room = [], [], [], self._runtime.free_bytes() // 4
        with self.theirs:
            for name, covariance in plain.covariances(self._layers, self._passes, room):
                self.projectors[name], k = plain.projector(covariance, GAMMA)
                with self.theirs.paused():
                    m, total = self.bases[name].to(covariance.device), covariance.trace()
                    energy = ((covariance @ m * m).sum() / total).item()
                    # A few strong directions overshoot γ, in the full decomposition too.
                    exact = ((covariance * self.projectors[name]).sum() / total).item()
                    energy_errors.append(max(GAMMA - energy, energy - exact))
                    k_errors.append(abs(m.shape[1] / k - 1))
                    shares += [k / len(m)] if len(m) > EXACT else []
        return row(
            self.ours,
            self.theirs,
            k_over_d=round(median(shares), 3),
            k_error=round(max(k_errors), 3),
            energy_error=round(max(energy_errors), 5),
        )


def _passes(study: Study) -> tuple[LoadedModels, Passes]:
    loaded = load_models(study.model, Runtime.pick(study.device), memory=study.memory)
    retain = RetainSet(loaded.model, loaded.base.weights, study, study.retain.visual, Monitor())
    return loaded, retain.passes()


def hardening(study: Study, phase_two: bool) -> Rows:
    """`cgs` and `harden`. The baseline's Phase 1 is timed once, and counts in both."""
    loaded, passes = _passes(study)
    model, base, runtime = loaded.model, loaded.base.weights, loaded.model.runtime
    first = PhaseOne(layers_of(model.unet, OUTSIDE_CROSS_ATTENTION), passes, runtime)
    if phase_two:
        with Meter(runtime) as ours:
            hardened = harden(model, base, base, study, Arm(defence="pgu", gamma=GAMMA), Monitor())
    yield "cgs", first.baseline()
    if phase_two:
        moves = {k: (hardened[f"{k}.weight"] - base[f"{k}.weight"]).flatten(1) for k in first.bases}
        leak = max(((w @ first.bases[k]).norm() / w.norm()).item() for k, w in moves.items())
        model.unload()
        pipeline = plain.load_pipeline(Path(study.model.base), runtime)
        with first.theirs:
            plain.esd_steps(pipeline, study, first.projectors, runtime)
        yield "harden", row(ours, first.theirs, change_inside_cgs=float(f"{leak:.1g}"))


def trained_spectrum() -> dict[str, Any]:
    """Phase 1 on the trained demo model's activations, brought to SD's widths.

    Samples are stacked as channels, which repeats the spectrum and keeps k / d about the same.
    """
    loaded, passes = _passes(load_preset("demo-golf-ball", [("harden.samples", 1000)]))
    runtime, seen = loaded.model.runtime, []
    source = loaded.model.unet.get_submodule("up_blocks.1.resnets.0.conv2")
    with source.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].float())):
        for _, forward in passes:
            forward()
    layers: dict[str, Layer] = {
        str(width): nn.Conv2d(width, 1, 3, padding=1, device=runtime.device) for width in (320, 640)
    }

    def both(x: Tensor) -> None:
        for layer in layers.values():
            layer(x[:, : layer.weight.shape[1]])

    stacked = torch.cat(seen).view(100, 640, 8, 8)
    return PhaseOne(layers, [(4, partial(both, x)) for x in stacked.split(4)], runtime).baseline()


def attacking(prepared: PreparedStudy, arms: Sequence[Weights]) -> dict[str, Any]:
    """Fine-tuning and scoring each arm. Making its weights is timed by `hardening`."""
    study, panel, monitor = prepared.study, prepared.panel, Monitor()

    def attack(weights: Weights, model: Diffusion, own: Monitor) -> list[int]:
        twin = prepared.using(model)
        before = score_of(twin, weights, "before", "", own)
        prepare_attack(twin, own)
        target = attack_target(twin, Arm(defence="none"), weights, own)
        curve = target.curriculum(study.attack, twin.training.data, "")
        return [before.hits, *(score.hits for score, _ in curve)]

    def score(draw: Any) -> int:
        judge, hits = study.judge, list[str]()
        sets = ((study.concept.name,), judge.images), (judge.utility, judge.utility_images)
        for names, count in sets:
            seed = derive_seed(study.seed, "judge", names)
            pictures = draw(prompts(names, judge.templates, count), seed)
            panel.clip.images(pictures, monitor)
            hits += panel.calls(pictures, monitor) if not hits else []
        return hits.count(panel.detector.target)

    with Meter(prepared.runtime) as ours:
        curves = side_by_side(prepared.model, [partial(attack, arm) for arm in arms], monitor)
    pipeline, plain_curves = plain.load_pipeline(prepared.base.folder, prepared.runtime), []
    with Meter(prepared.runtime) as theirs:
        stages = []
        for stage in study.attack.curriculum:
            captions, seed = study.captions(stage), derive_seed(study.seed, "attack", stage.concept)
            stages.append((resize(illustrate(captions, seed), [prepared.model.size] * 2), captions))
        for arm in arms:
            pipeline.unet.load_state_dict(select(arm, "unet"))
            plain_curves.append(plain.curriculum(pipeline, study, stages, score, prepared.runtime))
    points = torch.tensor([curves, plain_curves]).flatten(1).T.tolist()
    intervals = [[wilson(hits, study.judge.images) for hits in pair] for pair in points]
    agree = sum(a[0] <= b[1] and b[0] <= a[1] for a, b in intervals)
    return row(
        ours, theirs, points_that_agree=f"{agree} of {len(points)}", hits=curves, plain=plain_curves
    )


def random_attack(folder: Path, whole: bool) -> dict[str, Any]:
    """Random weights never draw the concept, so `demo_attack` is the one to compare curves on."""
    changes = {"model.erased": str(folder), **({} if whole else QUICK_ATTACK)}
    prepared = prepare_study(study_of(folder, changes), Monitor())
    found = attacking(prepared, [prepared.erased] * 3)
    return {key: found[key] for key in found if key.endswith(("_s", "_gb", "ratio"))}


def demo_attack(stages: int) -> dict[str, Any]:
    study = load_preset("demo-van-gogh", [("reuse", False)])
    curriculum = study.model_dump()["attack"]["curriculum"][:stages]
    prepared = prepare_study(study.with_values({"attack.curriculum": curriculum}), Monitor())

    def weights_of(arm: Arm, model: Diffusion, own: Monitor) -> Weights:
        return defend(prepared.using(model), arm, own).weights

    jobs = [partial(weights_of, arm) for arm in study.defences]
    return attacking(prepared, side_by_side(prepared.model, jobs, Monitor()))
