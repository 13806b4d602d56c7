"""Every registry, by the setting that names its methods."""

from typing import Any

from pgu_app.config.attack_registry import ATTACKS, FINE_TUNINGS
from pgu_app.config.defence_registry import DEFENCES
from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.config.detector_registry import DETECTORS
from pgu_app.config.eraser_registry import ERASERS
from pgu_app.config.registry import Registry

REGISTRIES: dict[str, Registry[Any]] = {
    "model.eraser": ERASERS,
    "defences": DEFENCES,
    "attack.trains": FINE_TUNINGS,
    "attack.also": ATTACKS,
    "judge.detector": DETECTORS,
    "methods": DELETION_METHODS,
}
