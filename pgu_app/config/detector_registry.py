"""The detectors, which say whether a picture shows the erased concept."""

from dataclasses import dataclass
from typing import Annotated

from pgu_app.config.registry import Registry, StudyMethod


@dataclass(frozen=True, kw_only=True)
class Detector(StudyMethod):
    """`run(study, device, monitor)` returns a `LoadedDetector`.

    `work(study)` lists the passes that preparing it takes.
    """

    loads_classifier: bool = False
    """Whether it reads the model in `judge.classifier`, which is then fetched and hashed."""


CLASSIFIER = Detector(
    name="classifier",
    title="Classifier",
    summary="Takes the top class of a timm or transformers image classifier.",
    run="pgu_app.judge.classifier:Classifier",
    loads_classifier=True,
)
DETECTORS = Registry(Detector, CLASSIFIER)
DetectorName = Annotated[str, DETECTORS.registered]
