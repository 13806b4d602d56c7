"""The deletion methods' formulas, each against a calculation of its own."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from diffusers import DDPMScheduler
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu, norm

from pgu_app.checkpoints.weights import changed, snapshot
from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.delete import erasediff, forward_kl, lasting, prompt_free, retrack, siss
from pgu_app.delete.deleting import delete
from pgu_app.delete.measures import Measures, predicts, upper_tail, window_score
from pgu_app.delete.request import DeletionRequest
from pgu_app.events import Monitor
from pgu_app.models.pixels import PixelDiffusion
from pgu_app.models.runtime import Runtime, generator
from pgu_app.models.sampling import restore
from pgu_app.sources import locate
from pgu_app.study.presets import load_deletion
from tests.studies import same

seeds = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def faces():
    return PixelDiffusion.read(locate("assets:demo/faces/model"), Runtime.pick("cpu"))


@pytest.fixture
def asked(faces):
    def request(**changes):
        values = {"training.steps": 2, "training.batch": 4, "lasting.steps": 3}
        values |= {key.replace("__", "."): value for key, value in changes.items()}
        images = (torch.rand(13, 3, 4, 4, generator=generator(0)) * 2.4 - 1.2).clamp(-1, 1)
        images = images.repeat_interleave(4, 2).repeat_interleave(4, 3)
        return DeletionRequest(
            faces,
            load_deletion("demo-delete", values.items()),
            images[:1],
            images[1:],
            generator(1),
        )

    with faces.using_weights(faces.weights):
        faces.unet.requires_grad_()
        yield request
        faces.unet.requires_grad_(False).zero_grad()


def gradient(request, loss):
    found = torch.autograd.grad(loss, list(request.model.unet.parameters()), retain_graph=True)
    return torch.cat([g.flatten() for g in found]).double()


def stepped(request, step):
    """The gradient that a step leaves for the optimiser."""
    request.model.unet.zero_grad()
    for part in step():
        part.backward()
    return torch.cat([p.grad.flatten() for p in request.model.unet.parameters()]).double()


def close(a, b):
    return (a - b).norm() < 1e-3 * b.norm()


def test_the_schedule_and_the_scalar_example(faces):
    assert faces.scales(torch.tensor([250, 999]))[0].flatten().tolist() == pytest.approx(
        [0.7221, 0.00635], rel=1e-3
    )
    to_x, to_a = (torch.tensor([[(0.2 - 0.8 * y) / 0.6]]) for y in (1, -1))
    assert [w.item() for w in siss.importance(to_x, to_a, 0.5)] == pytest.approx(
        [1.4173, 0.5827], abs=1e-4
    )


@given(seeds, st.floats(0.05, 0.95), st.sampled_from([1, 1000]))
def test_the_importance_weights_average_to_one_and_never_overflow(seed, mix, scale):
    to_x, to_a = scale * torch.randn(2, 5, 7, generator=generator(seed))
    w_x, w_a = siss.importance(to_x, to_a, mix)
    torch.testing.assert_close((1 - mix) * w_x + mix * w_a, torch.ones(5))


@given(st.floats(0.1, 0.9), st.floats(-1, 1), st.floats(-1, 1))
def test_in_expectation_the_weighted_losses_are_the_plain_ones(mix, x, a):
    m = np.linspace(-8, 8, 4001)
    densities = [norm.pdf(m, 0.8 * y, 0.6) for y in (x, a)]
    targets = [(m - 0.8 * y) / 0.6 for y in (x, a)]
    weights = siss.importance(*(torch.tensor(each)[:, None] for each in targets), mix)
    mixture = (1 - mix) * densities[0] + mix * densities[1]
    for own, target, weight in zip(densities, targets, weights, strict=True):
        error = (np.sin(m) - target) ** 2
        assert (mixture * weight.numpy()) @ error == pytest.approx(own @ error, rel=1e-6)


@pytest.mark.parametrize("relative", [False, True])
def test_siss_takes_c_off_the_retain_gradient_over_accumulated_batches(asked, relative):
    settings = {
        "siss": {"c": 0.3 if relative else 70, "relative": relative},
        "training__accumulate": 2,
    }
    plain = asked(**settings)
    g_x, g_a = (
        sum(torch.stack([gradient(plain, loss) for loss in siss.losses(plain)]) for _ in range(2))
        / 2
    )
    c, found = (
        0.3 * g_x.norm().item() if relative else 70,
        stepped(plain, siss.step(asked(**settings))),
    )
    assert close(found, g_x - c * g_a / g_a.norm())
    assert (found - g_x).norm() == pytest.approx(c, rel=1e-3)


def test_siss_losses_are_summed_over_elements_and_a_zero_forget_gradient_is_dropped(asked):
    settings = {"siss__mix": 1e-9, "training__timesteps": [100, 100]}
    rows, request = asked(**settings).draw(), asked(**settings)
    z = DDPMScheduler().add_noise(rows.x, rows.noise, rows.t)
    expected = (request.model.unet(z, rows.t).sample - rows.noise).square().sum() / 4
    assert close(stepped(request, siss.step(request)), gradient(request, expected))


@pytest.mark.parametrize("eta", [1e-3, 5])
def test_erasediff_always_lowers_the_forget_loss(asked, eta):
    plain = asked(baselines__erasediff_eta=eta)
    g_x, g_a = (gradient(plain, loss) for loss in erasediff.losses(plain))
    found = stepped(plain, erasediff.step(asked(baselines__erasediff_eta=eta)))
    assert found @ g_a >= 0.999 * eta * (g_a @ g_a)
    assert close(found, g_x + max(0, eta - (g_x @ g_a) / (g_a @ g_a)) * g_a)


def test_retrack_regresses_on_the_weighted_mean_of_its_neighbours(asked):
    request = asked(baselines__retrack_k=3, training__timesteps=[900, 999])
    rows, near = request.draw(), retrack.nearest(request)
    order = torch.cdist(request.forget.flatten(1), request.retained.flatten(1))[0].argsort()
    assert near.equal(request.retained[order[:3]])
    signal = DDPMScheduler().alphas_cumprod[rows.t].view(-1, 1, 1, 1)
    z = signal.sqrt() * rows.a + (1 - signal).sqrt() * rows.noise
    v = torch.stack([(z - signal.sqrt() * n) / (1 - signal).sqrt() for n in near])
    p = (-v.square().sum((2, 3, 4), keepdim=True) / 2).softmax(0)
    assert p.max() < 0.9
    expected = (request.model.unet(z, rows.t).sample - (p * v).sum(0)).square().sum()
    assert close(
        gradient(request, retrack.towards(request, rows, near).sum()), gradient(request, expected)
    )
    torch.testing.assert_close(
        retrack.towards(request, rows, request.forget),
        request.loss(rows.a, rows),
        rtol=1e-3,
        atol=1e-3,
    )


def test_the_multiplier_grows_while_the_constraint_fails_and_then_falls_to_zero(asked):
    request, seen = asked(baselines__kl_bound=50), []
    step = forward_kl.PrimalDual(request)
    for _ in range(3):
        list(step())
        seen.append(step.multiplier)
    assert 0 < seen[0] < seen[1] < seen[2]
    step.bound, step.multiplier = 0, 1e-3
    list(step())
    assert step.multiplier == 0


@pytest.mark.parametrize("conflict", [False, True])
def test_prompt_free_is_retrack_on_a_surrogate_without_its_conflict(asked, conflict):
    def request():
        made = asked(baselines__prompt_free_kappa=1e-3, training__timesteps=[400, 400])
        made = replace(made, retained=made.forget)
        return replace(made, surrogate=lambda: made.forget * (-9 if conflict else 1) + offset)

    offset = 0
    plain = request()
    rows = plain.draw()
    g_r = gradient(plain, 0.6 * plain.loss(rows.x, rows).mean())
    if conflict:
        # A surrogate on the far side of the model's own guess pulls against the target.
        z, (gamma, sigma) = plain.noised(rows.a, rows), plain.model.scales(rows.t)
        guess = ((z - sigma * plain.predict(z, rows.t)) / gamma).detach().mean(0, keepdim=True)
        offset = 10 * guess
    g_f = gradient(plain, 0.4 * retrack.towards(plain, rows, plain.surrogate()).mean())
    added = stepped(plain, prompt_free.step(request())) - g_r
    assert (g_f @ g_r < 0) == conflict
    assert abs(torch.cosine_similarity(added, g_r, 0)) < 1e-3 if conflict else close(added, g_f)


def test_the_search_stays_in_its_box_moves_the_loss_its_own_way_and_leaves_no_gradient(asked):
    request = asked(training__timesteps=[100, 300])
    rows = request.draw()
    searches = lasting.low_loss, lasting.focused, lasting.random, lasting.high_loss
    found = [search(request, rows) for search in searches]
    for y in found:
        assert 0 < (y - rows.a).abs().max() <= 8 / 255 + 1e-6
        assert y.abs().max() <= 1
    low, focused, random, high = (request.loss(y, rows).sum() for y in found)
    assert max(low, focused) < min(random, request.loss(rows.a, rows).sum()) < high
    inside = rows.a.abs() < 0.9
    torch.testing.assert_close(*((found[i] - rows.a)[inside].abs() for i in (0, 2)))
    assert all(p.grad is None for p in request.model.unet.parameters())


def test_with_no_radius_lasting_is_siss(asked, faces):
    def trained(method, epsilon):
        with faces.using_weights(faces.weights):
            delete(DELETION_METHODS[method], asked(lasting__epsilon=epsilon), Monitor())
            return snapshot(faces.unet)

    assert same(trained("lasting", 0), trained("siss", 0))
    found = [trained(method, 0.02) for method in DELETION_METHODS]
    assert all(changed(a, b) for a, b in combinations([faces.weights, *found], 2))


def test_sharpness_is_the_share_of_the_banks_loss_that_a_neighbour_can_shed(asked):
    request, t = asked(), torch.tensor([50, 100, 150, 200, 250] * 2)
    noise = torch.randn(10, 3, 16, 16, generator=generator(20260713 + 4))
    a, delta, seen = request.forget, torch.zeros(1, 3, 16, 16), []
    for _ in range(9):
        z = DDPMScheduler().add_noise(a + delta.requires_grad_(), noise, t)
        seen.append((request.model.unet(z, t).sample - noise).square().mean())
        step = delta - torch.autograd.grad(seen[-1], delta)[0].sign() / 255
        delta = ((a + step.clamp(-8 / 255, 8 / 255)).clamp(-1, 1) - a).detach()
    assert (
        0
        < lasting.sharpness(request, 4)
        == pytest.approx(1 - (min(seen) / seen[0]).item(), abs=1e-3)
    )


def test_recovery_is_the_251_ddpm_steps_whatever_shares_its_batch(faces):
    clean, scheduler, rng = torch.zeros(2, 3, 16, 16), DDPMScheduler(), generator("b")
    z = scheduler.add_noise(clean[:1], torch.randn(1, 3, 16, 16, generator=rng), torch.tensor(250))
    for t in range(250, -1, -1):
        z = scheduler.step(faces.unet(z, t).sample, t, z, generator=rng).prev_sample
    torch.testing.assert_close(
        restore(faces, clean, 250, 251, "ab", Monitor())[1:], z, atol=1e-3, rtol=0
    )


def test_the_papers_counts_give_its_rates():
    table = [[0.1, 0.8, 0.1]] * 14 + [[0.1, 0.1, 0.7]] * 7 + [[0.1] * 3] * 279
    table += [[0.7, 0.1], [0.1, 0.9]]
    found = Measures.of(table, [True] * 301 + [False], 0.7)
    counts = found.forgotten - found.ever, found.ever, found.final
    assert [found.rate(count) for count in counts] == ["279 (93.0%)", "21 (7.0%)", "7 (2.3%)"]
    assert (found.targets, found.memorised, found.forgotten) == (302, 301, 300)
    assert Measures.of([[0.9]], [True], 0.7).rate(0) == "undefined"
    assert [window_score([0.9, *[0] * late, 0.8]) for late in (29, 30)] == [0.8, 0]
    assert upper_tail(range(20), 0.25) == 17


@given(seeds)
def test_the_auc_is_the_rank_statistic(seed):
    rng = np.random.default_rng(seed)
    sharp, back = rng.integers(5, size=12), np.array([0, 1, *rng.integers(2, size=10)], bool)
    expected = mannwhitneyu(sharp[back], sharp[~back]).statistic / back.sum() / (~back).sum()
    table = [*([0, float(each)] for each in back), [0.9, 1], [0]]
    assert predicts([*sharp.tolist(), 9, 9], table, 0.7) == pytest.approx(expected)
