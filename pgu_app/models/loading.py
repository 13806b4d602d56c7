"""Building a pipeline's networks on the device, for a base model and its erased version."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import torch
from accelerate import init_empty_weights
from transformers import CLIPTokenizer

from pgu_app.checkpoints.adapters import attach_adapters
from pgu_app.checkpoints.differences import new_adapters
from pgu_app.checkpoints.erased_concepts import ErasedConcepts
from pgu_app.checkpoints.folders import configuration, read_config
from pgu_app.checkpoints.inspection import Inspection
from pgu_app.checkpoints.opening import Base, Opened, open_base, open_checkpoint
from pgu_app.checkpoints.tensor_cache import cached_tensors
from pgu_app.checkpoints.tensor_files import AGAIN
from pgu_app.checkpoints.weights import Weights, digest, select
from pgu_app.config.study_settings import Model, Study
from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor
from pgu_app.models.architecture import Architecture
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.footprint import Footprint
from pgu_app.models.runtime import Runtime


@dataclass(frozen=True)
class LoadedModels:
    model: Diffusion
    base: Base
    erased: Opened | None
    """None when the settings name no erased model."""
    settings: Model
    """With the eraser filled in."""

    @property
    def erased_concepts(self) -> ErasedConcepts:
        """What the files and the settings say that the model has lost before this study."""
        unerased = ErasedConcepts(self.base.erased.concepts, complete=True)
        known = self.erased.inspection.erased if self.erased else unerased
        return known.adding(self.settings.also_erased, self.settings.all_listed)


def load_models(
    settings: Model,
    runtime: Runtime,
    size: int | None = None,
    monitor: Monitor | None = None,
    inspected: Callable[[Inspection], None] = lambda inspection: None,
    memory: str = "auto",
    batch: int = 1,
) -> LoadedModels:
    """One set of networks on the device, with the base's weights, to train on `batch` samples."""
    monitor = monitor or Monitor()
    if settings.erased is None:
        base, erased, eraser = open_base(settings.base, monitor), None, settings.method.name
        if settings.method.adds_adapters:
            adapters = new_adapters(base.weights, settings.adapter_rank)
            base = replace(base, weights={**base.weights, **adapters})
    else:
        erased = open_checkpoint(settings.erased, settings.base, settings.eraser, monitor)
        inspected(erased.inspection)
        base, eraser = erased.base, erased.inspection.require_eraser()
    monitor.say("Building the model")
    runtime = runtime.fitted(_footprint(base, runtime, size), memory, batch)
    if erased and runtime.low:
        erased = replace(erased, weights=_paged(erased.weights, base.weights))
    model = build(base, runtime, size)
    return LoadedModels(model, base, erased, settings.model_copy(update={"eraser": eraser}))


def load_study_models(
    study: Study,
    monitor: Monitor,
    inspected: Callable[[Inspection], None] = lambda inspection: None,
) -> LoadedModels:
    runtime, size = Runtime.pick(study.device), study.sampler.size
    return load_models(
        study.model, runtime, size, monitor, inspected, study.memory, study.largest_batch
    )


def _paged(weights: Weights, base: Weights) -> Weights:
    """Mapped from a file of our own, which leaves the RAM to Adam's moments."""
    own = {name: tensor for name, tensor in weights.items() if tensor is not base[name]}
    return {**weights, **cached_tensors(("opened", digest(own)), lambda: own)}


def _unreadable(base: Base) -> AbstractContextManager[None]:
    return refusing(f"{base.source} could not be read as a Stable Diffusion pipeline.")


def _footprint(base: Base, runtime: Runtime, size: int | None) -> Footprint:
    with _unreadable(base):
        return runtime.footprint(Architecture.read(base.folder), size)


def build(base: Base, runtime: Runtime, size: int | None = None) -> Diffusion:
    """There is no safety checker: scores need unfiltered images."""
    folder, footprint = base.folder, _footprint(base, runtime, size)
    with _unreadable(base):
        with init_empty_weights():
            networks = Architecture.read(folder).networks()
            attach_adapters(networks["unet"], base.weights)
        if not any(
            (folder / "tokenizer" / name).exists() for name in ("tokenizer.json", "vocab.json")
        ):
            raise Refusal(f"{base.source} lacks its tokenizer. {AGAIN}")
        tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
    for part, network in networks.items():
        _require_fit(network, select(base.weights, part), f"{base.source}/{part}")
    schedule = read_config(folder / "scheduler" / "scheduler_config.json")
    return Diffusion(
        networks, tokenizer, schedule, base.weights, runtime, footprint, configuration(folder)
    )


def _require_fit(network: torch.nn.Module, weights: Weights, source: str) -> None:
    expected = network.state_dict()
    if missing := expected.keys() - weights.keys():
        raise Refusal(f"{source} lacks {min(missing)}. {AGAIN}")
    if odd := [k for k, w in weights.items() if k not in expected or w.shape != expected[k].shape]:
        raise Refusal(f"{odd[0]} in {source} does not fit its config.json. Save it again.")
