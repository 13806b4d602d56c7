"""Guarded fine-tuning, for people who host it: the fine-tuner's own steps stay out of the CGS."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from pgu_app.checkpoints.weights import Weights
from pgu_app.config.layer_sets import ALL_LAYERS
from pgu_app.config.study_settings import Arm, Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.harden.earlier import imitated
from pgu_app.harden.retain import RetainSet, search_work
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.train.projector import project_steps
from pgu_app.train.work import Work


def guard(
    optimizer: torch.optim.Optimizer,
    unet: nn.Module,
    subspace: Mapping[str, Tensor],
    resting: bool = False,
) -> None:
    """From now on the optimiser's steps keep ΔW·M = 0 in every layer of the U-Net.

    `subspace` maps each Linear and Conv2d layer's name to its M, as `pgu harden --defence guarded`
    saves it. Biases and norms have no M and stop training. A peft LoRA must be new, with B at
    zero: its A is moved out of the subspace and kept there. Parameters outside the U-Net are free.
    With `resting`, each M stays on its own device between steps, which saves memory.
    """
    trained = {p for group in optimizer.param_groups for p in group["params"]}
    bases: dict[Tensor, Tensor] = {}
    frozen = []
    for name, weight in unet.named_parameters():
        if weight not in trained:
            continue
        layer, factor = re.fullmatch(r"(.*?)(?:\.lora_([AB])\.[^.]+)?\.\w+", name).groups()  # type: ignore[union-attr]
        if factor == "B":
            if weight.any():
                raise Refusal(f"{name} has been trained. Guard a LoRA before its first step.")
        elif weight.ndim == 1:
            frozen.append(weight)
        elif layer not in subspace or len(subspace[layer]) != weight[0].numel():
            raise Refusal(f"The subspace has no entry that fits {layer}. Make it from this U-Net.")
        else:
            bases[weight] = basis = (
                subspace[layer].to(weight.dtype) if resting else subspace[layer].to(weight)
            )
            if factor == "A":
                with torch.no_grad():
                    near = basis.to(weight)
                    weight.sub_((weight.flatten(1) @ near @ near.T).view(weight.shape))

    def hold(*_: Any) -> None:
        for weight in frozen:
            weight.grad = None

    optimizer.register_step_pre_hook(hold)
    project_steps(optimizer, bases)


def subspace(model: Diffusion, base: Weights, study: Study, arm: Arm, monitor: Monitor) -> Weights:
    """M for every layer that a fine-tuner can train."""
    retain = RetainSet(model, imitated(model, base, study), study, study.retained(arm), monitor)
    return retain.subspace(layers_of(model.unet, ALL_LAYERS), arm.gamma)


def work(study: Study, arm: Arm) -> list[Work]:
    return search_work(study, study.retained(arm), ALL_LAYERS)
