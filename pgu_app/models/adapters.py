"""Receler's adapters: each cross-attention output h becomes h + up(GELU(down(h)))."""

from torch import Tensor, nn

from pgu_app.models.weights import Weights


class Adapter(nn.Module):
    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, rank), nn.Linear(rank, width)
        for parameter in self.requires_grad_(False).parameters():
            parameter.zero_()

    def forward(self, h: Tensor) -> Tensor:
        return h + self.up(nn.functional.gelu(self.down(h)))


def attach_adapters(unet: nn.Module, weights: Weights) -> None:
    """Add the adapters that `weights` has tensors for. At zero, they leave the base model."""
    for name, attention in list(unet.named_modules()):
        down = weights.get(f"{name}.adapter.down.weight")
        if name.endswith(".attn2") and down is not None:
            projection = attention.get_parameter("to_out.0.weight")
            attention.add_module(
                "adapter", Adapter(len(projection), len(down)).to(projection.device)
            )
            attention.register_forward_hook(lambda module, _, h: module.adapter(h))
