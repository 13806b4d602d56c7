"""RECE (Gong et al., 2024): after UCE, erase the embeddings that would bring the concept back."""

import torch
from torch import Tensor

from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import Study
from pgu_app.erase import uce
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion


def reviving(edited: Weights, original: Weights, concept: Tensor, mu: float) -> Tensor:
    """For each row c, the c′ that minimises Σ‖Wᵢc′ − W⁰ᵢc‖² + μ‖c′‖² over all K and V."""
    now, then = (torch.cat([w[name] for name in edited]).double() for w in (edited, original))
    normal = mu * torch.eye(now.shape[1], dtype=torch.float64) + now.T @ now
    return torch.linalg.solve(normal, now.T @ then @ concept.cpu().double().T).T


def erase(model: Diffusion, study: Study, monitor: Monitor) -> Weights:
    settings, original = study.rece, uce.keys_and_values(model)
    weights, preserved = uce.erase(model, study, monitor), uce.preserved_rows(model, study)
    concept, guide = uce.paired_rows(model, study)
    mu = settings.mu or (1e-3 if study.concept.kind == "style" else 0.1)
    for _ in monitor.track("Erasing with RECE", range(settings.epochs)):
        found = reviving(weights, original, concept, mu)
        weights = uce.apply(
            weights, uce.edit(found, guide, preserved, study.uce.keep, settings.anchor)
        )
    return weights
