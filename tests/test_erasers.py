import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pgu_app.checkpoints.weights import changed
from pgu_app.erase import rece, receler, uce
from pgu_app.erase.erasing import erase
from pgu_app.events import Monitor
from pgu_app.train.losses import esd_examples
from tests.studies import DEMO, SETS, load, pgu, quick_study

WEIGHTS = st.floats(0.01, 10)


def least_squares(w, concept, guide, kept, keep, anchor):
    """The W′ of UCE's objective, from one stacked system."""
    w, c, g, p = (np.asarray(x, np.float64) for x in (w, concept, guide, kept))
    held = [keep**0.5 * p, anchor**0.5 * np.eye(w.shape[1])]
    return np.linalg.lstsq(np.vstack([c, *held]), np.vstack([g, *held]) @ w.T)[0].T


def nearest_embeddings(edited, original, concept, mu):
    now, then = (np.vstack(list(w.values())).astype(np.float64) for w in (edited, original))
    width, rows = now.shape[1], np.asarray(concept, np.float64)
    wanted = np.vstack([then @ rows.T, np.zeros((width, len(rows)))])
    return np.linalg.lstsq(np.vstack([now, mu**0.5 * np.eye(width)]), wanted)[0].T


@given(st.integers(0, 10**6), st.integers(1, 12), WEIGHTS, WEIGHTS)
def test_the_closed_forms_are_least_squares_solutions(seed, rows, keep, anchor):
    torch.manual_seed(seed)
    w, other, c, g, p = (torch.randn(n, 7) for n in (5, 5, rows, rows, 4))
    ours = w.double() @ uce.edit(c, g, p, keep, anchor)
    np.testing.assert_allclose(ours, least_squares(w, c, g, p, keep, anchor), atol=1e-8)
    edited, original = {"k": w, "v": 2 * other}, {"k": other, "v": w}
    np.testing.assert_allclose(
        rece.reviving(edited, original, c, anchor),
        nearest_embeddings(edited, original, c, anchor),
        atol=1e-8,
    )


def erased(eraser, **changes):
    study = quick_study({"model": {"base": DEMO, "eraser": eraser, "adapter_rank": 8}, **changes})
    loaded = load(study)
    weights = erase(loaded.model, loaded.base.weights, study, Monitor())
    return study, loaded.model, changed(weights, loaded.base.weights)


def test_uce_and_rece_edit_the_demo_model_by_least_squares():
    changes = {"concept.templates": ["a {} by Monet"]}
    (study, model, first), (_, _, second) = erased("uce", **changes), erased("rece", **changes)
    # Position 3 is "ball", and with the empty guide the last token before "by" is "a", at 1.
    c, g = model.text(["a golf ball by Monet"])[0, 3:], model.text(["a by Monet"])[0, 1:-2]
    retained = [f"a {name} by Monet" for name in study.retain.visual + study.retain.semantic]
    kept = model.text(["", *retained]).flatten(0, 1)
    assert (
        first.keys()
        == second.keys()
        == {k for k in model.weights if "attn2.to_k" in k or "attn2.to_v" in k}
    )
    found = nearest_embeddings(first, {name: model.weights[name] for name in first}, c, 0.1)
    for name in first:
        np.testing.assert_allclose(
            first[name], least_squares(model.weights[name], c, g, kept, 0.1, 0.5), atol=1e-4
        )
        np.testing.assert_allclose(
            second[name], least_squares(first[name], found, g, kept, 0.1, 0.1), atol=1e-4
        )


def test_recelers_mask_is_where_the_concepts_tokens_are_attended():
    study = quick_study({"concept.templates": ["a photo of a {}"]})
    model, maps = load(study).model, []
    examples = esd_examples(model, study.concept, study.esd, 3, 0, Monitor()).read(range(3))
    mask, text = receler.observe(model, examples, "golf ball")[1], model.text(examples.prompts)

    def attend(layer, inputs, _):
        q, k = (x.unflatten(2, (2, -1)) for x in (layer.to_q(inputs[0]), layer.to_k(text)))
        weights = (torch.einsum("nihd,njhd->nhij", q, k) / q.shape[-1] ** 0.5).softmax(-1)
        maps.append(weights[..., 5:7].mean((1, 3)))

    for name, layer in model.unet.named_modules():
        if name.endswith("attn2") and not name.startswith("mid"):
            layer.register_forward_hook(attend)
    examples.loss(model)
    heat = torch.stack(maps).mean(0)
    heat -= heat.amin(1, keepdim=True)
    assert mask.flatten(1).bool().equal(heat / heat.amax(1, keepdim=True) >= 0.1)
    assert 0 < mask.mean() < 1


def test_recelers_regulariser_counts_only_what_lies_outside_the_mask():
    mask = torch.tensor([[1.0, 0], [0, 0]]).view(1, 1, 2, 2)
    fine = (
        torch.tensor([9.0, 1, 2, 2]).view(1, 2, 2).repeat_interleave(2, 1).repeat_interleave(2, 2)
    )
    additions = [torch.tensor([9.0, 1, 1, 1]).view(1, 4, 1), fine.view(1, 16, 1)]
    assert receler.locality(additions, mask) == (1 + 3) / 2


def test_receler_trains_only_adapters_and_its_adversary_counts():
    _, model, plain = erased("receler", **{"receler.adversary_steps": 0})
    _, _, opposed = erased("receler", **{"receler.adversary_steps": 2})
    assert plain.keys() == opposed.keys() == {k for k in model.weights if ".adapter." in k}
    assert not any(plain[name].equal(opposed[name]) for name in plain)
    text = receler.with_vectors(model, ["a golf ball"], torch.ones(16, 64))[0]
    assert (text == 1).all(1).tolist() == [False] * 4 + [True] * 16 + [False] * 4


@pytest.mark.parametrize("eraser", ["esd-u", "esd-x", "uce", "rece", "receler"])
def test_each_erasers_result_is_hardened_attacked_and_exported(tmp_path, eraser):
    first, second = tmp_path / "erased.safetensors", tmp_path / "hardened.safetensors"
    small = ["demo-golf-ball", *SETS, "--set", "judge.images=2", "--set", "judge.utility_images=2"]
    pgu("erase", *small, "--eraser", eraser, "--out", first)
    pgu("harden", *small, "--set", f"model.erased={first}", "--substitute", "tree", "--out", second)
    said = pgu("attack", *small, "--set", f"model.erased={second}", "--out", tmp_path / "run")
    assert f"({eraser})" in said
    pgu("export", second, "--format", "diffusers", "--out", tmp_path / "folder")
    assert "Redirect to tree" in pgu("inspect", tmp_path / "folder")
