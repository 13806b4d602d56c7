"""Erased Stable Diffusion (Gandikota et al., 2023): ESD-u and ESD-x."""

from pgu_app.checkpoints.weights import Weights
from pgu_app.config.study_settings import Study
from pgu_app.events import Monitor
from pgu_app.models.diffusion import Diffusion
from pgu_app.models.layers import layers_of
from pgu_app.models.runtime import derive_seed
from pgu_app.models.sampling import batches
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import esd_examples, esd_work
from pgu_app.train.work import Steps, Work


def erase(model: Diffusion, study: Study, monitor: Monitor) -> Weights:
    """Train the U-Net, which holds the base weights, on Eq. 1. Returns the tensors it trained."""
    esd, seed = study.esd, derive_seed(study.seed, "erase")
    examples = esd_examples(model, study.concept, esd, esd.steps * esd.batch, seed, monitor)
    layers = layers_of(model.unet, study.model.method.layers).values()
    trained = [parameter for layer in layers for parameter in layer.parameters()]
    trainer = Trainer(adam(trained, esd.lr, model.runtime.low), model.runtime)
    steps = batches(esd.steps * esd.batch, esd.batch)
    trainer.run("Erasing", steps, lambda rows: examples.read(rows).loss(model), monitor)
    return trainer.finish(model.unet)


def work(study: Study) -> list[Work]:
    esd = study.esd
    steps = Steps(esd.steps, esd.batch, study.model.method.layers, early=True)
    return [esd_work(esd, esd.steps * esd.batch), steps]
