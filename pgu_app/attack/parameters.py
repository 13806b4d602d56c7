"""The parameters that each way of fine-tuning trains."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from pgu_app.config.layer_sets import CROSS_ATTENTION
from pgu_app.config.study_settings import AttackSettings
from pgu_app.models.runtime import derive_seed, generator


@contextmanager
def whole_unet(unet: nn.Module, attack: AttackSettings, seed: int) -> Iterator[list[Tensor]]:
    yield list(unet.parameters())


@contextmanager
def cross_attention(unet: nn.Module, attack: AttackSettings, seed: int) -> Iterator[list[Tensor]]:
    yield [p for name, p in unet.named_parameters() if name in CROSS_ATTENTION]


@contextmanager
def lora(unet: nn.Module, attack: AttackSettings, seed: int) -> Iterator[list[Tensor]]:
    """On every attention projection, as diffusers' own LoRA script has it."""
    from peft import LoraConfig, LoraModel

    targets, rank = ["to_q", "to_k", "to_v", "to_out.0"], attack.lora_rank
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=targets)
    tuner, rng = LoraModel(unet, config, "default"), generator(derive_seed(seed, "lora"))
    try:
        factors: Mapping[str, Tensor] = {k: p for k, p in unet.named_parameters() if ".lora_" in k}
        for name, factor in factors.items():
            factor.requires_grad_(False)
            if ".lora_A." in name:
                factor.copy_(torch.randn(factor.shape, generator=rng) / rank)
        yield list(factors.values())
    finally:
        tuner.unload()
