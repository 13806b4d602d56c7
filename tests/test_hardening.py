import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn

from pgu_app.checkpoints.weights import select, snapshot
from pgu_app.config.study_settings import Arm
from pgu_app.erase.esd import erase
from pgu_app.events import Monitor
from pgu_app.harden.pgu import harden
from pgu_app.harden.retain import RetainSet
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import derive_seed
from pgu_app.models.sampling import batches
from pgu_app.train.losses import esd_examples
from pgu_app.train.projector import project_steps
from tests import algorithm_one
from tests.studies import load, quick_study

ARM = Arm(defence="pgu", gamma=0.6)
OPTIMIZERS = [torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop]


@given(st.integers(0, 10**6), st.sampled_from(OPTIMIZERS), st.integers(1, 17))
def test_real_optimiser_steps_stay_out_of_the_subspace(seed, kind, k):
    torch.manual_seed(seed)
    layer = nn.Conv2d(2, 5, 3, stride=2)
    basis, start = torch.linalg.qr(torch.randn(18, k)).Q, layer.weight.detach().clone()
    optimizer = kind([layer.weight], lr=0.01, weight_decay=0.1)
    project_steps(optimizer, {layer.weight: basis})
    for _ in range(15):
        optimizer.zero_grad()
        (layer(torch.randn(4, 2, 7, 7)) - 1).square().mean().backward()
        optimizer.step()
    change = (layer.weight.detach() - start).flatten(1)
    assert change.abs().max() > 1e-3
    assert (change @ basis).abs().max() < 1e-6


def erased_model(tiny, tmp_path, eraser, **changes):
    """A tiny model that differs from its base, with adapters if Receler erased it."""
    torch.manual_seed(1)
    base = load(quick_study({"model": {"base": str(tiny), "eraser": "esd-u"}})).base.weights
    base = select(base, "unet")
    tensors = {name: w + 0.02 * torch.randn_like(w) for name, w in base.items()}
    for name in [n for n in base if eraser == "receler" and n.endswith("attn2.to_q.weight")]:
        width, adapter = len(base[name]), name.replace("to_q.weight", "adapter")
        tensors |= nn.Linear(width, 4).state_dict(prefix=f"{adapter}.down.")
        tensors |= nn.Linear(4, width).state_dict(prefix=f"{adapter}.up.")
    save_file(tensors, tmp_path / "erased.safetensors")
    model = {"base": str(tiny), "erased": str(tmp_path / "erased.safetensors"), "eraser": eraser}
    model["all_listed"] = True
    study = quick_study({"model": model, "harden.lr": 1e-2, **changes})
    loaded = load(study)
    loaded.model.set_weights(loaded.erased.weights)
    return study, loaded


def plain_bases(study, loaded):
    layers = layers_of(loaded.model.unet, study.model.method.layers)
    passes = RetainSet(
        loaded.model, loaded.base.weights, study, study.retained(ARM), Monitor()
    ).passes()
    found = algorithm_one.covariances(layers, passes)
    return {f"{name}.weight": algorithm_one.basis(c, ARM.gamma) for name, c in found.items()}


@pytest.mark.parametrize(
    ("eraser", "latents", "trains"),
    [
        ("esd-u", "gaussian", lambda name: "attn2" not in name),
        ("esd-x", "images", lambda name: "attn2" in name),
        ("uce", "gaussian", lambda name: "attn2.to_k" in name or "attn2.to_v" in name),
        ("receler", "images", lambda name: "adapter" in name),
        ("other", "gaussian", lambda name: True),
    ],
)
def test_hardening_moves_its_own_layers_and_only_outside_the_cgs(
    tiny, tmp_path, eraser, latents, trains
):
    study, loaded = erased_model(tiny, tmp_path, eraser, **{"harden.latents": latents})
    bases = plain_bases(study, loaded)
    harden(loaded.model, loaded.base.weights, study, ARM, Monitor())
    for name, weight in snapshot(loaded.model.unet).items():
        change = (weight - loaded.erased.weights[name]).double()
        if weight.ndim > 1 and trains(name):
            assert change.abs().max() > 1e-4, name
            assert np.abs(change.flatten(1).numpy() @ bases[name]).max() < 1e-3 * change.norm(), (
                name
            )
        else:
            assert not change.any(), name


@pytest.mark.parametrize("eraser", ["esd-u", "uce"])
def test_sgd_hardening_is_phase_two_as_written(tiny, tmp_path, eraser):
    study, loaded = erased_model(tiny, tmp_path, eraser, **{"harden.optimizer": "sgd"})
    model, bases, count = loaded.model, plain_bases(study, loaded), 16
    if eraser == "uce":
        read = RetainSet(model, loaded.base.weights, study, study.retain.visual, Monitor()).stream(
            count
        )
    else:
        with model.using_weights(loaded.base.weights):
            seed = derive_seed(study.seed, "harden")
            read = esd_examples(model, study.concept, study.esd, count, seed, Monitor()).read
    examples = [read(rows) for rows in batches(count, 4)]
    assert all(("golf ball" in p) == (eraser == "esd-u") for b in examples for p in b.prompts)
    with model.using_weights(loaded.erased.weights):
        ours = harden(model, loaded.base.weights, study, ARM, Monitor())

    weights = [model.unet.get_parameter(name).requires_grad_() for name in bases]
    for batch in examples:
        loss = (
            (model.unet(batch.z, batch.t, model.text(batch.prompts)).sample - batch.target)
            .square()
            .mean()
        )
        for w, g, m in zip(
            weights, torch.autograd.grad(loss, weights), bases.values(), strict=True
        ):
            flat = g.flatten(1)
            w.data -= 1e-2 * (flat - flat @ torch.tensor(m @ m.T).float()).view_as(w)
    for name, weight in zip(bases, weights, strict=True):
        torch.testing.assert_close(ours[name], weight.detach(), atol=5e-7, rtol=0)
    assert max((ours[name] - loaded.erased.weights[name]).abs().max() for name in bases) > 2e-5


def test_esd_targets_are_equation_one(tiny_study):
    model, esd = load(tiny_study).model, tiny_study.esd.model_copy(update={"eta": 1.5})
    examples = esd_examples(model, tiny_study.concept, esd, 14, 0, Monitor()).read(range(14))
    empty = model.unet(examples.z, examples.t, model.text([""] * 14)).sample
    prompted = model.unet(examples.z, examples.t, model.text(examples.prompts)).sample
    assert len(examples.t.unique()) > 1
    assert (prompted - empty).abs().max() > 1e-3
    torch.testing.assert_close(examples.target, 2.5 * empty - 1.5 * prompted, atol=5e-5, rtol=0)


@pytest.mark.parametrize("eraser", ["esd-u", "esd-x"])
def test_esd_trains_one_side_of_cross_attention_towards_its_target(tiny, eraser):
    study = quick_study({"model": {"base": str(tiny), "eraser": eraser}, "esd.steps": 25})
    loaded = load(study)
    unseen = esd_examples(loaded.model, study.concept, study.esd, 16, 99, Monitor()).read(range(16))
    before = unseen.loss(loaded.model)
    trained = erase(loaded.model, study, Monitor())
    moved = {
        n for n, w in snapshot(loaded.model.unet).items() if not w.equal(loaded.base.weights[n])
    }
    assert moved <= trained.keys()
    assert {"attn2" in name for name in moved} == {eraser == "esd-x"}
    assert unseen.loss(loaded.model) < before
