"""Running a sequence of deletions, or going on with one, for each method."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pgu_app.checkpoints.erased_concepts import ErasedConcepts
from pgu_app.checkpoints.export import export
from pgu_app.checkpoints.opening import Base
from pgu_app.checkpoints.tensor_files import read_file
from pgu_app.checkpoints.weights import digest
from pgu_app.config.deletion_settings import Deletion
from pgu_app.delete.recovery import RecoveryTrack
from pgu_app.delete.similarity import SSCD_THRESHOLD
from pgu_app.delete.track import Track
from pgu_app.errors import Refusal
from pgu_app.estimate import Estimate
from pgu_app.events import Monitor
from pgu_app.files import replacing
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.parallel import side_by_side
from pgu_app.models.pixels import PixelDiffusion
from pgu_app.plan.prices import Prices, room_for
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.lifecycle import recording
from pgu_app.runs.result import versions
from pgu_app.runs.resuming import earlier_result, require_same
from pgu_app.runs.run_types import DELETION
from pgu_app.sequence.costs import DeletionCosts
from pgu_app.sequence.method_run import MethodRun, probes, samples_of
from pgu_app.sequence.requests import Asked, load_model, requests_so_far, require_images, track_for
from pgu_app.sequence.result import DeletionResult, MethodResult, Target
from pgu_app.sequence.workload import of_the_measures


def _hashes(settings: Deletion, model: Denoiser, monitor: Monitor) -> dict[str, str]:
    return {"model": digest(model.weights), **of_the_measures(settings, monitor)}


def _begin(settings: Deletion, model: Denoiser, track: Track, monitor: Monitor) -> DeletionResult:
    calibrated = track.threshold not in (settings.recovery.threshold, SSCD_THRESHOLD)
    return DeletionResult(
        model=settings.label,
        seed=settings.seed,
        device=str(model.runtime),
        hashes=_hashes(settings, model, monitor),
        versions=versions(),
        measure=track.measure,
        threshold=track.threshold,
        calibrated=calibrated and isinstance(track, RecoveryTrack),
        prefixes=settings.prefixes,
        retained=track.survival(model, monitor),
        quality_name=track.frechet.name if track.frechet else None,
        quality=track.quality(model, monitor),
        targets=(),
        methods=tuple(MethodResult(method=method) for method in settings.methods),
    )


def _entered(
    result: DeletionResult,
    asked: Sequence[Asked],
    settings: Deletion,
    model: Denoiser,
    track: Track,
    monitor: Monitor,
) -> DeletionResult:
    """With the new targets among its own, each tested on the original model."""
    track.threshold, targets = result.threshold, list(result.targets)
    new = range(len(targets), len(track.cases))
    scored = next(iter(probes(settings, track).values()))
    for index, score in zip(
        new, track.test(model, new, scored, monitor)[0] if new else [], strict=True
    ):
        case = track.cases[index]
        own = asked[case.target]
        (picture,) = samples_of(own.pixels[None] / 255, [own.name])
        named: dict[str, Any] = {
            "name": own.name,
            "caption": own.caption,
            "digest": own.digest,
            "prompt": case.prompt,
            "measurable": track.measurable(index),
            "again": own.again,
        }
        memorised = track.memorised(index, score)
        targets.append(
            Target(**named, stage=case.target, picture=picture, original=score, memorised=memorised)
        )
    return result.model_copy(update={"targets": tuple(targets)})


def _announce(
    settings: Deletion,
    model: Denoiser,
    targets: int,
    earlier: DeletionResult | None,
    out: Path,
    monitor: Monitor,
) -> None:
    prices = Prices.timed(model, settings.training.batch)
    costs = DeletionCosts(prices, settings, targets)
    done = {each.method: each.stages for each in earlier.methods} if earlier else {}
    each = sum((costs.deleting(m, done.get(m, 0)) for m in settings.methods), Estimate())
    total = costs.original() + prices.in_parallel(each, len(settings.methods))
    monitor.tell(total.checked("The deletion", room_for(model.runtime, out)))


def _export(
    model: Denoiser, base: Base | None, folder: RunFolder, method: str, monitor: Monitor
) -> None:
    """A diffusers folder that says nothing of the targets."""
    out, weights = (
        folder.model(method),
        {**model.weights, **read_file(folder.weights(method)).tensors},
    )
    if isinstance(model, PixelDiffusion):
        with model.using_weights(weights), replacing(out) as draft:
            model.save(draft)
    elif base:
        # Its list is not complete: a defence that imitated the base would bring the images back.
        lost = ErasedConcepts(base.erased.concepts).provenance
        provenance = {**base.provenance, **lost, "deletion": method}
        export(base, weights, "diffusers", out, provenance, monitor)


def run_deletion(
    settings: Deletion,
    out: Path,
    monitor: Monitor | None = None,
    publish: Callable[[DeletionResult], None] = lambda result: None,
    *,
    first: Sequence[Target] = (),
    weights: bool = True,
    loaded: Denoiser | None = None,
) -> DeletionResult:
    """Delete the targets in order. A folder that holds this sequence goes on with the new ones.

    A new sequence starts with the targets `first`. Without `weights`, a finished run keeps no
    models, and can use one that is `loaded`.
    """
    folder, monitor = RunFolder(out), monitor or Monitor()
    earlier: DeletionResult | None = earlier_result(folder, settings, DELETION)
    require_images(settings)
    model, base = (loaded, None) if loaded else load_model(settings, monitor)
    if earlier:
        require_same(earlier.hashes, _hashes(settings, model, monitor), f"{out} began")
    with model.runtime.threads():
        # Running a stopped sequence again only resumes it.
        ended = earlier if earlier and earlier.status == "done" and weights else None
        targets = earlier.targets if earlier else first
        asked = requests_so_far(
            settings, targets, model, monitor, lambda d: bool(ended and ended.present(d))
        )
        if not loaded:
            _announce(settings, model, len(asked), earlier, out, monitor)
        track = track_for(settings, asked, model, monitor)
        monitor.say("Testing the original model")
        begun = earlier or _begin(settings, model, track, monitor)
        result = _entered(begun, asked, settings, model, track, monitor)

    def begin() -> tuple[Deletion, DeletionResult]:
        now = earlier_result(folder, settings, DELETION)
        if now and (not earlier or now.targets != earlier.targets):
            raise Refusal(f"Another request has just been added to {out}. Run this one again.")
        return settings, result

    def found(method: MethodResult) -> None:
        with record.lock:
            record.update(methods=record.result.with_method(method).methods)
            # Another method may have saved pictures that it is about to record.
            folder.drop_pictures(older_than=600)

    with recording(folder, begin, publish) as record:
        runs = (MethodRun(settings, track, result.targets, folder, m) for m in settings.methods)
        side_by_side(model, [partial(run, found) for run in runs], monitor)
        for method in settings.methods if weights else ():
            if not folder.model(method).exists():
                _export(model, base, folder, method, monitor)
            shutil.rmtree(folder.model(method, outdated=True), ignore_errors=True)
        if not weights:
            shutil.rmtree(out / "weights")
        folder.drop_pictures()
    return record.result
