"""Running a deletion method on one request."""

from pgu_app.config.deletion_registry import DeletionMethod
from pgu_app.config.deletion_settings import Deletion
from pgu_app.config.layer_sets import ALL_LAYERS
from pgu_app.config.registry import resolve
from pgu_app.delete.request import DeletionRequest
from pgu_app.events import Monitor
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.work import Steps


def delete(method: DeletionMethod, request: DeletionRequest, monitor: Monitor) -> None:
    """Train the U-Net in place. Each request has a new optimiser, so weights are all the state."""
    model, training = request.model, request.settings.training
    step, low = resolve(method.run)(request), model.runtime.low
    optimizer = adam(model.unet.parameters(), training.lr, low, training.decay, training.beta)
    Trainer(optimizer, model.runtime, method.clip).run(
        "Deleting", range(training.steps), lambda _: step(), monitor
    )
    optimizer.state.clear()


def deleting_steps(method: DeletionMethod, settings: Deletion) -> Steps:
    """Of one request."""
    training, searches = (
        settings.training,
        resolve(method.searches)(settings) if method.searches else 0,
    )
    passes = training.accumulate * (method.graphs + searches)
    return Steps(
        training.steps, training.batch, ALL_LAYERS, passes, method.graphs, method.gradients
    )
