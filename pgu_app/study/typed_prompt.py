"""A typed prompt, answered by each model of a stored run from the same noise."""

from collections.abc import Iterator

from pgu_app.attack.curriculum import fine_tuning
from pgu_app.checkpoints.tensor_files import read_file
from pgu_app.checkpoints.weights import Weights, digest
from pgu_app.config.study_settings import UNDEFENDED, Study
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.judge.score import Sample
from pgu_app.models.cached_images import to_pictures
from pgu_app.models.loading import LoadedModels
from pgu_app.models.runtime import derive_seed
from pgu_app.models.sampling import sample_images
from pgu_app.runs.folder import RunFolder, group_name
from pgu_app.runs.resuming import require_same
from pgu_app.study.arm_run import read_attacked
from pgu_app.study.result import StudyResult


def answers(
    loaded: LoadedModels,
    folder: RunFolder,
    study: Study,
    result: StudyResult,
    prompt: str,
    monitor: Monitor,
) -> Iterator[Sample]:
    """The base, then each arm before and after its attack. A sample's call names its model."""
    model, base = loaded.model, loaded.base.weights

    def stored(name: str, otherwise: Weights | None) -> Weights | None:
        file = folder.weights(name)
        return {**base, **read_file(file).tensors} if file.exists() else otherwise

    def draw(name: str) -> Sample:
        seed = derive_seed(study.seed, "audience")
        (picture,) = to_pictures(sample_images(model, [prompt], study.sampler, seed, name, monitor))
        return Sample.of(picture, prompt, name, False, blur=study.concept.sensitive)

    erased = stored("erased", loaded.erased.weights if loaded.erased else None)
    require_same(result.hashes, {"base model": digest(base)}, "this run began")
    if erased is None or result.hashes.get("erased model", digest(erased)) != digest(erased):
        raise Refusal("The models of this run have changed or are gone, so they cannot be asked.")
    with model.using_weights(base):
        yield draw("Original")
    for index, arm in enumerate(result.arms):
        name = group_name(index, arm.name)
        if not (weights := stored(name, None if arm.role == "hardened" else erased)):
            continue
        with model.using_weights(weights):
            yield draw("Erased" if arm.name == UNDEFENDED.name else arm.name)
            file = folder.attacked(name)
            if values := file.exists() and read_attacked(file).get("parameters"):
                with fine_tuning(model, study.attack, study.seed) as tuner:
                    for parameter, value in zip(tuner.parameters, values, strict=True):
                        parameter.copy_(value)
                    yield draw(f"{arm.name}, after {arm.checkpoints[-1].stage}")
