"""The stand-in device fails where a real one does. Otherwise tests on it would show nothing."""

import copy

import pytest
import torch
from torch import nn

from tests.stand_in.kernels import DEVICE


def test_it_trains_as_the_cpu_does(plug_in):
    plug_in()
    torch.manual_seed(0)
    here, x = nn.Sequential(nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4)), torch.randn(3, 2, 5, 5)
    there = copy.deepcopy(here).to(DEVICE)
    for network, given in ((here, x), (there, x.to(DEVICE))):
        optimizer = torch.optim.AdamW(network.parameters(), 0.1, fused=True)
        network(given).sin().sum().backward()
        optimizer.step()
    torch.testing.assert_close(there.cpu().state_dict(), here.state_dict())


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x, torch.ones(3)]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x.numpy(),
    ],
)
def test_it_refuses_mixed_devices(plug_in, mistake):
    plug_in()
    with pytest.raises((RuntimeError, TypeError), match="device"):
        mistake(torch.ones(3, device=DEVICE))


def test_only_the_mac_refuses_float64_and_foreach(plug_in):
    def clip():
        weight = torch.ones(3, device=DEVICE, requires_grad=True)
        weight.sum().backward()
        return nn.utils.clip_grad_norm_([weight], 1, foreach=True).item()

    plug_in("bf16")
    assert torch.ones(3, device=DEVICE).double().sum().item() == pytest.approx(clip() ** 2)
    plug_in("mps")
    with pytest.raises(TypeError, match="float64"):
        torch.ones(3, device=DEVICE).double()
    with pytest.raises(RuntimeError, match="foreach=True"):
        clip()


def test_half_precision_rounds_and_overflows(plug_in):
    plug_in("fp16")
    x = torch.full((4, 4), 200.0, device=DEVICE)
    with torch.autocast(DEVICE.type, torch.float16):
        assert (x @ x).isinf().all()
        assert nn.functional.layer_norm(x.half(), (4,)).dtype == torch.float32
    assert (x @ x).isfinite().all()


@pytest.mark.parametrize("hollow", [False, True])
def test_it_counts_bytes_and_waits_and_has_a_limit(plug_in, hollow):
    card = plug_in(capacity=3 * 2**20, hollow=hollow)
    x = torch.ones(2**18).to(DEVICE)
    view, doubled = x.view(4, -1), 2 * x
    assert (card.live, card.uploaded, card.waits) == (2**21, 2**20, 0)
    with pytest.raises(torch.OutOfMemoryError):
        torch.cat([x, doubled])
    doubled.cpu()
    assert (card.downloaded, card.waits) == (2**20, 1)
    del x, doubled
    assert (card.live, card.peak) == (2**20, 2**21)
    del view
    assert card.live == 0
