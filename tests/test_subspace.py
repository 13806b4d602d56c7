from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from diffusers import UNet2DConditionModel
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from torch import nn

from pgu_app.config.eraser_registry import ERASERS
from pgu_app.config.layer_sets import ALL_LAYERS
from pgu_app.events import Monitor
from pgu_app.harden import eigen
from pgu_app.harden.activations import find_inputs, gather, group_inputs
from pgu_app.harden.retain import RetainSet
from pgu_app.harden.spectrum import GAMMAS, directions
from pgu_app.harden.subspace import compare, core_gradient_space, spectrum
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import BUDGET
from tests import algorithm_one
from tests.studies import load

seeds, gammas = st.integers(0, 10**6), st.floats(0.05, 0.99)


def passes_over(layer, x):
    return [(len(chunk), partial(layer, chunk)) for chunk in x.split(3)]


def assert_matches_algorithm_one(layers, passes, gamma, **options):
    ours = core_gradient_space(layers, passes, gamma, Monitor(), **options)
    spectra = spectrum(layers, passes, Monitor())
    for name, covariance in algorithm_one.covariances(layers, passes).items():
        expected, found = algorithm_one.basis(covariance, gamma), ours[name].double().numpy()
        assert found.shape == expected.shape, name
        assert directions(spectra[name].eigenvalues, gamma) == expected.shape[1], name
        np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-3, err_msg=name)


@given(seeds, gammas, st.integers(1, 60), st.integers(2, 30))
def test_linear_layers_with_more_or_fewer_rows_than_columns(seed, gamma, rows, width):
    torch.manual_seed(seed)
    layer = nn.Linear(width, 3)
    # The offset would vanish from a centred covariance.
    x = torch.randn(rows, width) * torch.linspace(0.2, 2, width) + 0.7
    assert_matches_algorithm_one({"layer": layer}, passes_over(layer, x), gamma)


@given(seeds, gammas, st.integers(1, 7), st.integers(1, 3), st.integers(1, 3), st.integers(0, 2))
def test_convolutions_unfold_with_their_own_stride_and_padding(
    seed, gamma, count, kernel, stride, padding
):
    torch.manual_seed(seed)
    layer = nn.Conv2d(4, 5, (kernel, 3), stride, padding)
    x = torch.randn(count, 4, 6, 7).cumsum(-1) + 0.5
    assert_matches_algorithm_one({"layer": layer}, passes_over(layer, x), gamma)


@pytest.mark.parametrize("budget", [BUDGET, 100_000])
def test_every_layer_of_a_unet_whatever_the_memory_budget(tiny_study, budget):
    loaded = load(tiny_study)
    passes = RetainSet(
        loaded.model, loaded.base.weights, tiny_study, ("pearl", "egg"), Monitor()
    ).passes()
    layers = layers_of(loaded.model.unet, ALL_LAYERS)
    assert (len(group_inputs(find_inputs(layers, passes), budget)) > 1) == (budget != BUDGET)
    assert_matches_algorithm_one(layers, passes, 0.7, budget=budget)
    assert not any(layer._forward_hooks for layer in layers.values())


@given(seeds, st.integers(1, 6), st.integers(1, 6), st.sampled_from([1, 40]))
def test_the_usual_convolution_on_maps_of_any_shape(seed, height, width, count):
    torch.manual_seed(seed)
    layers = {"layer": nn.Conv2d(3, 2, 3, padding=1)}
    passes = passes_over(layers["layer"], torch.randn(count, 3, height, width) + 0.5)
    (moments,), v = gather(layers, passes, BUDGET, Monitor()), torch.randn(27, 4)
    expected = algorithm_one.covariances(layers, passes)["layer"]
    np.testing.assert_allclose(moments.covariance(), expected, atol=2e-3)
    np.testing.assert_allclose(moments.times(v), expected @ v.numpy(), atol=1e-2)
    assert moments.trace() == pytest.approx(np.trace(expected), rel=1e-5)


@settings(max_examples=16)
@given(seeds, st.sampled_from([0.5, 0.7, 0.8]), st.sampled_from([12, 60]), st.floats(0.5, 0.9))
def test_the_top_of_the_spectrum_keeps_gamma_with_hardly_more_directions(seed, gamma, count, decay):
    torch.manual_seed(seed)
    layers = {"layer": nn.Conv2d(64, 2, 3, padding=1)}
    x = torch.randn(count, 64, 10, 10).cumsum(2).cumsum(3)
    passes = passes_over(layers["layer"], x * torch.arange(1, 65).view(-1, 1, 1) ** -decay)
    (moments,) = gather(layers, passes, BUDGET, Monitor())
    with patch.object(eigen, "exact", side_effect=AssertionError):
        found = eigen.leading(moments, gamma, exact_up_to=0).double().numpy()
    covariance = algorithm_one.covariances(layers, passes)["layer"]
    best = algorithm_one.basis(covariance, gamma)
    ours, theirs = (np.trace(m.T @ covariance @ m) / np.trace(covariance) for m in (found, best))
    assert gamma - 1e-5 <= ours
    assert found.shape[1] <= max(1.05 * best.shape[1], best.shape[1] + 1)
    assert found.shape[1] > best.shape[1] or theirs - ours < 0.005
    np.testing.assert_allclose(found.T @ found, np.eye(found.shape[1]), atol=1e-5)


@pytest.mark.parametrize("rank", [0, 3, 200])
def test_a_spectrum_that_is_empty_short_or_flat(rank):
    torch.manual_seed(0)
    layers = {"layer": nn.Linear(200, 2)}
    x = torch.randn(900, rank) @ torch.linalg.qr(torch.randn(200, 200)).Q[:rank]
    (moments,) = gather(layers, passes_over(layers["layer"], x), BUDGET, Monitor())
    found, expected = eigen.leading(moments, 0.9, exact_up_to=0), eigen.exact(moments, 0.9)[1]
    torch.testing.assert_close(found @ found.T, expected @ expected.T, atol=1e-4, rtol=0)


def test_a_wide_linear_layer():
    torch.manual_seed(0)
    layers = {"layer": nn.Linear(1031, 1)}
    x = torch.randn(1100, 1031)
    (moments,) = gather(layers, [(1100, partial(layers["layer"], x))], BUDGET, Monitor())
    np.testing.assert_allclose(moments.covariance(), x.double().T @ x.double(), atol=2e-3)


def test_activations_whose_squares_overflow_fp16():
    torch.manual_seed(0)
    layer, x = nn.Linear(6, 2), torch.randn(30, 6) * 3000

    def forward():
        with torch.autocast("cpu", torch.float16):
            layer(x)

    assert_matches_algorithm_one({"layer": layer}, [(30, forward)], 0.8)


@given(seeds, st.sampled_from(GAMMAS))
def test_overlap_is_the_mean_squared_cosine_of_the_principal_angles(seed, gamma):
    torch.manual_seed(seed)
    layers = {"layer": nn.Linear(12, 2)}
    sets = [passes_over(layers["layer"], torch.randn(40, 12) @ torch.randn(12, 12)) for _ in "ab"]
    a, b = (algorithm_one.basis(algorithm_one.covariances(layers, s)["layer"], gamma) for s in sets)
    comparison = compare(layers, *sets, Monitor())
    expected = np.mean(np.cos(subspace_angles(a, b)) ** 2)
    assert comparison.overlap(gamma)["layer"] == pytest.approx(expected, abs=1e-3)
    assert comparison.second["layer"].share(gamma) == b.shape[1] / 12


def test_sd_v1_4_is_gathered_within_the_budget():
    with torch.device("meta"):
        unet = UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
        forward = partial(unet, torch.empty(4, 4, 64, 64), torch.empty(4), torch.empty(4, 77, 768))
    layers = layers_of(unet, ALL_LAYERS)
    inputs = find_inputs(layers, [(4, forward)] * 25)
    assert (len(layers), len(inputs)) == (282, 219)
    assert sum(4 * layer.weight[0].numel() ** 2 for layer in layers.values()) > 28e9
    assert all(
        sum(each.bytes for each in group) <= BUDGET for group in group_inputs(inputs, BUDGET)
    )

    def millions(eraser):
        return (
            sum(
                p.numel()
                for m in layers_of(unet, ERASERS[eraser].layers).values()
                for p in m.parameters()
            )
            / 1e6
        )

    # The sizes of the published erasers' trained tensors.
    assert [round(millions(name), 1) for name in ("esd-u", "esd-x", "uce")] == [815.4, 44.0, 19.2]
