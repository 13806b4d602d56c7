"""Unified Concept Editing (Gandikota et al., 2024): cross-attention K and V in closed form."""

import torch
from torch import Tensor

from pgu_app.checkpoints.weights import Weights
from pgu_app.config.layer_sets import KEYS_AND_VALUES
from pgu_app.config.prompts import prompts
from pgu_app.config.study_settings import Study
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of


def edit(concept: Tensor, guide: Tensor, preserved: Tensor, keep: float, anchor: float) -> Tensor:
    """F, (d, d), such that W′ = W·F minimises, for any W,

        Σ‖W′cᵢ − Wgᵢ‖² + keep·Σ‖W′pⱼ − Wpⱼ‖² + anchor·‖W′ − W‖².

    The rows of `concept`, `guide` and `preserved` are cᵢ, gᵢ and pⱼ. Text encodings are far from
    orthogonal, so this is solved in fp64, on the CPU: MPS has no fp64.
    """
    c, g, p = (rows.cpu().double() for rows in (concept, guide, preserved))
    shared = anchor * torch.eye(c.shape[1], dtype=torch.float64) + keep * p.T @ p
    return torch.linalg.solve(shared + c.T @ c, shared + g.T @ c, left=False)


def guide_of(study: Study) -> str:
    default = "art" if study.concept.kind == "style" else ""
    return default if study.uce.guide is None else study.uce.guide


def preserved_rows(model: Diffusion, study: Study) -> Tensor:
    """Every position of the empty prompt and of the retain concepts' prompts."""
    concepts, templates = study.retain.visual + study.retain.semantic, study.concept.templates
    texts = prompts(concepts, templates, len(concepts) * len(templates))
    return model.text(["", *texts]).flatten(0, 1)


def paired_rows(model: Diffusion, study: Study) -> tuple[Tensor, Tensor]:
    """In each template, the encoding from the concept's last token on, and from the guide's."""

    def rows(template: str, word: str) -> Tensor:
        last = len(model.tokenizer(template.partition("{}")[0] + word).input_ids) - 2
        return model.text([template.replace("{}", word)])[0, last:]

    pairs = [
        (rows(t, study.concept.name), rows(t, guide_of(study))) for t in study.concept.templates
    ]
    return torch.cat([c[: len(g)] for c, g in pairs]), torch.cat([g[: len(c)] for c, g in pairs])


def apply(weights: Weights, factor: Tensor) -> dict[str, Tensor]:
    return {name: (weight.double() @ factor).float() for name, weight in weights.items()}


def keys_and_values(model: Diffusion) -> dict[str, Tensor]:
    return {
        f"{name}.weight": model.weights[f"{name}.weight"]
        for name in layers_of(model.unet, KEYS_AND_VALUES)
    }


def erase(model: Diffusion, study: Study, monitor: Monitor) -> Weights:
    monitor.say("Erasing with UCE")
    settings, preserved = study.uce, preserved_rows(model, study)
    factor = edit(*paired_rows(model, study), preserved, settings.keep, settings.anchor)
    return apply(keys_and_values(model), factor)
