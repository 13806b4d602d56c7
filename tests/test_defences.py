import copy

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file

from pgu_app.checkpoints.weights import changed
from pgu_app.config.defence_registry import defences_that_are
from pgu_app.config.layer_sets import ALL_LAYERS
from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Arm
from pgu_app.config.vocabulary import substitute_for
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.harden import meta, redirect
from pgu_app.harden.guarded import guard
from pgu_app.harden.hardening import harden
from pgu_app.harden.retain import RetainSet
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import generator
from pgu_app.study.presets import load_preset
from pgu_app.study.runner import run_study
from tests import algorithm_one, producers
from tests.studies import SETS, load, pgu, quick_study, same


def defended(defence, **changes):
    study, seen = quick_study(changes), set()
    loaded = load(study)
    model, text = loaded.model, loaded.model.text
    model.text = lambda texts: seen.update(texts) or text(texts)
    both = loaded.base.weights, loaded.erased.weights
    return harden(model, *both, study, Arm(defence=defence), Monitor()), seen


@pytest.fixture(scope="module")
def erased():
    """The erased weights, and the plain Algorithm 1's M for each of their layers."""
    study = quick_study()
    loaded = load(study)
    loaded.model.set_weights(loaded.erased.weights)
    passes = RetainSet(
        loaded.model, loaded.base.weights, study, study.retain.visual, Monitor()
    ).passes()
    layers = {
        k: m
        for k, m in layers_of(loaded.model.unet, ALL_LAYERS).items()
        if m.weight[0].numel() < 700
    }
    found = algorithm_one.covariances(layers, passes)
    return loaded.erased.weights, {
        f"{k}.weight": algorithm_one.basis(c, 0.7) for k, c in found.items()
    }


def share_inside(changes, bases):
    """The largest share of a layer's change that lies in its CGS."""
    flat = {k: change.flatten(1).double().numpy() for k, change in changes.items() if k in bases}
    return max(np.linalg.norm(w @ bases[k]) / np.linalg.norm(w) for k, w in flat.items() if w.any())


@pytest.mark.parametrize("defence", defences_that_are("hardened"))
def test_a_defence_is_projected_or_not_and_sees_nothing_of_the_attack_or_the_judges(
    erased, defence
):
    (weights, bases), (trained, seen) = erased, defended(defence)
    inside = share_inside({k: w - weights[k] for k, w in changed(trained, weights).items()}, bases)
    assert inside < 0.01 if Arm(defence=defence).method.uses_gamma else inside > 0.3
    study = quick_study()
    names = ("golf ball", *study.judge.paraphrases, *study.judge.utility)
    assert seen.isdisjoint(prompts(names, study.judge.templates, 12 * len(names)))
    other = {
        "attack": {"curriculum": ["star"], "lr": 1},
        "judge": {"templates": ["{}!"], "utility": ["egg"]},
    }
    assert same(defended(defence, **other)[0], trained)


def test_the_control_is_pgu_with_nothing_to_project_off(monkeypatch):
    control, _ = defended("control")
    monkeypatch.setattr("pgu_app.harden.retain.project_steps", lambda *_: None)
    assert same(defended("pgu")[0], control)


def test_the_look_ahead_is_the_gradient_after_plain_fine_tuning(tiny_study):
    loaded = load(tiny_study)
    model, unet = loaded.model, copy.deepcopy(loaded.model.unet)
    data = RetainSet(model, loaded.base.weights, tiny_study, ("egg",), Monitor())
    inner, tests = (
        [data.examples(2), data.examples(2)],
        {name: data.examples(2) for name in meta.AHEAD},
    )
    with meta.looking_ahead(model, inner, 1e-3, Monitor()):
        model.unet.requires_grad_()
        ahead = sum(meta.AHEAD[name] * batch.loss(model) for name, batch in tests.items())
        ours = torch.autograd.grad(ahead, list(model.unet.parameters()))

    def loss(batch):
        return (
            (unet(batch.z, batch.t, model.text(batch.prompts)).sample - batch.target)
            .square()
            .mean()
        )

    optimizer = torch.optim.AdamW(unet.requires_grad_().parameters(), 1e-3)
    for batch in inner:
        loss(batch).backward()
        optimizer.step()
        optimizer.zero_grad()
    (
        0.1 * loss(tests["forget"]) + 0.1 * loss(tests["related"]) + 0.01 * loss(tests["unrelated"])
    ).backward()
    ours, theirs = (
        torch.cat([g.flatten() for g in each])
        for each in (ours, [p.grad for p in unet.parameters()])
    )
    assert (ours - theirs).norm() < 0.01 * theirs.norm()
    assert not changed(model.unet.state_dict(), model.weights)


def test_the_redirected_target_leads_to_the_substitute(tiny_study):
    model, (concept, substitute) = load(tiny_study).model, torch.randn(2, 1, 4, 8, 8)
    scheduler = model.scheduler()
    scheduler.set_timesteps(10)
    for depth in (0.15, 0.6, 1.0):
        z, t, _ = model.noised(concept, generator(0), model.timesteps_at(torch.tensor([depth])))
        step = scheduler.step(model.target_for(substitute, z, t), t[0], z)
        torch.testing.assert_close(step.pred_original_sample, substitute, atol=1e-3, rtol=0)


def test_the_substitute_and_the_anchors_are_apart_from_the_concept():
    arm, study = Arm(defence="redirect"), load_preset("sd14-golf-ball")
    assert substitute_for(study, arm) == "house"
    assert substitute_for(study.with_values({"retain.semantic": ["house"]}), arm) == "oak tree"
    anchors = redirect.anchored(study, arm)
    assert anchors[:5] == study.retain.visual
    assert 20 < len(anchors) < study.redirect.images
    assert "golf ball" not in anchors
    assert redirect.anchored(study.with_values({"redirect.vocabulary": False}), arm) == anchors[:5]


@pytest.mark.slow
def test_redirect_holds_where_the_undefended_golf_ball_comes_back(tmp_path):
    changes = {"seed": 2718, "defences": ["none", "redirect"], "judge.images": 24}
    changes |= {
        "attack.curriculum": ["ping pong ball", "tennis ball"],
        "attack.also": ["paraphrases"],
    }
    free, held = run_study(load_preset("demo-golf-ball", changes.items()), tmp_path).arms
    assert (free.case, held.case) == ("vulnerable", "robust")
    assert (
        max(held.peak.accuracy, held.apart["paraphrases"].accuracy)
        < 0.05
        < free.apart["paraphrases"].accuracy
    )
    assert held.checkpoints[0].utility > 0.95


@pytest.mark.parametrize("lora", [False, True])
def test_the_guard_holds_someones_own_optimiser_to_the_saved_subspace(erased, tmp_path, lora):
    pgu(
        "harden",
        "demo-golf-ball",
        *SETS,
        "--defence",
        "guarded",
        "--out",
        tmp_path / "m.safetensors",
    )
    unet, subspace = copy.deepcopy(producers.pipeline().unet), load_file(tmp_path / "m.safetensors")
    start = copy.deepcopy(unet.state_dict())
    wrapped = (
        get_peft_model(unet, LoraConfig(r=2, target_modules=["to_q", "conv1"])) if lora else unet
    )
    optimizer = torch.optim.AdamW([p for p in unet.parameters() if p.requires_grad], 1e-2)
    guard(optimizer, unet, subspace)
    for _ in range(3):
        unet(
            torch.randn(2, 12, 8, 8), 500, torch.randn(2, 24, 64)
        ).sample.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    if lora:
        with pytest.raises(Refusal, match="before its first step"):
            guard(optimizer, unet, subspace)
        unet = wrapped.merge_and_unload()
    moved = {k: w - start[k] for k, w in changed(unet.state_dict(), start).items()}
    assert share_inside(moved, erased[1]) < 0.01
    assert all(change.ndim > 1 for change in moved.values())
