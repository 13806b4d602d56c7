"""A change to what the cache keeps must come with a new revision, or old entries hide it."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
import torch

from pgu_app import cache
from pgu_app.attack.data import StageData
from pgu_app.checkpoints.weights import part_of, snapshot
from pgu_app.config.defence_registry import defences_that_are
from pgu_app.config.study_settings import UNDEFENDED, Arm
from pgu_app.erase.erasing import erase
from pgu_app.events import Monitor
from pgu_app.harden import pgu
from pgu_app.models.cached_images import draw_with_base
from pgu_app.models.runtime import generator
from pgu_app.study.advisor.retain_sets import compare_sets, retain_set, spectrum_of
from pgu_app.study.attacking import attack_target, prepare_attack
from pgu_app.study.defending import hardened_weights, subspace_of
from pgu_app.study.preparing import prepare_study
from tests.studies import TINY, load, quick_study

pytestmark = pytest.mark.usefixtures("own_cache")


RECORD = Path(__file__).with_name("revisions.json")


def sketch(tensors):
    """Eight random projections, which move when the tensors do."""
    values = torch.cat([tensors[name].flatten().float() for name in sorted(tensors)])
    values = values[:: len(values) // 50_000 + 1]
    return (torch.randn(8, len(values), generator=generator(0)) @ values).tolist()


def results():
    """What each kind of entry holds, for settings that never change. Each starts from shipped
    weights, so that a change to one kind shows in that kind alone."""
    found, quiet = {}, Monitor()
    for eraser in ("esd-u", "uce", "rece", "receler"):
        study = quick_study(TINY | {"model.erased": None, "model.eraser": eraser})
        loaded = load(study)
        erased = erase(loaded.model, loaded.base.weights, study, quiet)
        found[f"erased {eraser}"] = moves(erased, loaded.base.weights)
    prepared = prepare_study(quick_study(TINY), quiet)
    model, base, study = prepared.model, prepared.base, prepared.defending_study
    for defence in defences_that_are("hardened"):
        found[f"hardened {defence}"] = moves(
            hardened_weights(prepared, Arm(defence=defence), quiet), prepared.erased
        )
    images = draw_with_base(model, base, study, ["an egg"], 0, "", quiet)
    found["images"] = {"": images - 0.5}
    found["latents"] = {"": retain_set(prepared, ("egg",), quiet).draw()}
    found["encoded"] = {"": StageData.encode(model, images, [""], quiet).moments}
    found["targets"] = {
        "": pgu.esd_targets(model, base.weights, study, 4, quiet).read(range(4)).target
    }
    bases = subspace_of(prepared, Arm(defence="guarded"), quiet)
    found["subspace"] = {name: m.square().sum(1) for name, m in bases.items()}
    spectrum = spectrum_of(prepared, ("egg",), quiet)
    found["spectrum"] = {k: torch.tensor(each.eigenvalues).log1p() for k, each in spectrum.items()}
    found["comparison"] = {
        k: torch.tensor(v) for k, v in compare_sets(prepared, quiet).overlap(0.7).items()
    }
    found["references"] = asdict(prepared.panel._references)
    score = prepared.erased_score
    found["score"] = {"": torch.tensor([score.hits / score.images, score.clip, score.utility])}
    prepare_attack(prepared, quiet)
    target = attack_target(prepared, UNDEFENDED, prepared.erased, quiet)
    for score, _ in target.curriculum(study.attack, prepared.training.data, ""):
        found["attack"] = {"": torch.tensor([score.clip, score.task_loss])}
        found["attacked"] = moves({**prepared.erased, **snapshot(model.unet)}, prepared.erased)
    return {name: sketch(tensors) for name, tensors in found.items()}


def moves(weights, start):
    return {name: w - start[name] for name, w in weights.items() if part_of(name) == "unet"}


def test_a_method_that_computes_something_else_has_a_new_revision():
    """The record says nothing of whether a method is right. Other tests do."""
    now, recorded = results(), json.loads(RECORD.read_bytes())
    revisions = {name: cache.REVISIONS[name.split()[0]] for name in now}
    assert {name.split()[0] for name in now} == cache.REVISIONS.keys() - {"opened"}
    for name, values in now.items():
        if name in recorded and recorded[name]["revision"] == revisions[name]:
            before = torch.tensor(recorded[name]["sketch"])
            assert torch.tensor(values).dist(before) < 0.1 * before.norm(), (
                f"Raise the revision of {name} in pgu_app/cache.py, and run this again."
            )
    if revisions != {name: each["revision"] for name, each in recorded.items()}:
        lines = (
            f'"{name}": '
            + json.dumps(
                {"revision": revisions[name], "sketch": [float(f"{v:.4g}") for v in values]}
            )
            for name, values in now.items()
        )
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        pytest.fail(f"{RECORD.name} has been brought up to date. Commit it.")
