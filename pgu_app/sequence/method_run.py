"""One deletion method's pass through the requests."""

import shutil
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from pgu_app.checkpoints.tensor_files import read_file
from pgu_app.checkpoints.weights import select, snapshot, write_weights
from pgu_app.config.deletion_settings import Deletion
from pgu_app.delete.deleting import delete
from pgu_app.delete.lasting import sharpness
from pgu_app.delete.recovery import RecoveryTrack
from pgu_app.delete.track import Probe, Track
from pgu_app.delete.watch import watch
from pgu_app.events import Monitor
from pgu_app.files import replacing
from pgu_app.judge.score import Sample
from pgu_app.models.cached_images import to_pictures
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.meter import Meter
from pgu_app.models.runtime import generator
from pgu_app.runs.folder import RunFolder
from pgu_app.sequence.result import MethodResult, Target


def samples_of(pictures: Tensor, names: Sequence[str]) -> tuple[Sample, ...]:
    pairs = zip(to_pictures(pictures), names, strict=True)
    return tuple(Sample.of(picture, name, "", False, blur=False) for picture, name in pairs)


def probes(settings: Deletion, track: Track) -> dict[str, Probe]:
    """The scored one first."""
    recovery, seed = settings.recovery, settings.seed
    found = {f"seed {n + 1}": Probe((seed, "score", n), recovery.t) for n in range(recovery.seeds)}
    times: Sequence[int] = recovery.timesteps if isinstance(track, RecoveryTrack) else ()
    return found | {f"t = {t}": Probe((seed, "score", 0), t) for t in times}


class MethodRun:
    """Its weights and findings are one file, so they agree."""

    def __init__(
        self,
        settings: Deletion,
        track: Track,
        targets: Sequence[Target],
        folder: RunFolder,
        method: str,
    ) -> None:
        self._settings, self._track, self._targets, self._folder = settings, track, targets, folder
        self._file, self._found = folder.weights(method), MethodResult(method=method)
        (_, self._scored), *others = probes(settings, track).items()
        self._others = dict(others)

    def _test(
        self, model: Denoiser, cases: Sequence[int], probe: Probe, monitor: Monitor
    ) -> list[float]:
        return self._track.test(model, cases, probe, monitor)[0]

    def _stage(self, model: Denoiser, stage: int, monitor: Monitor) -> dict[str, Any]:
        settings, track, found, targets = self._settings, self._track, self._found, self._targets
        so_far = [i for i, target in enumerate(targets) if target.stage <= stage]
        new = [i for i in so_far if targets[i].stage == stage]
        request = track.request(model, stage, generator(settings.seed, "delete", stage), monitor)
        with Meter(model.runtime, alone=False) as meter:
            delete(found.entry, request, monitor)
            watched = [i for i in so_far if targets[i].watched and found.entry.watches]
            repeats = watch(found.entry, model, track, settings, watched, stage, monitor)
        model.set_weights({**model.weights, **snapshot(model.unet)})
        scores, pictures = track.test(model, so_far, self._scored, monitor)
        now = samples_of(pictures, [targets[i].name for i in so_far])
        series = zip([*found.similarity, *[()] * len(new)], scores, strict=True)
        return {
            "stages": stage + 1,
            "similarity": tuple((*before, round(score, 4)) for before, score in series),
            "sharpness": (*found.sharpness, *[sharpness(request, stage)] * len(new)),
            "just_deleted": (*found.just_deleted, *now[new[0] :]),
            "now": now,
            "probes": {
                name: (*found.probes.get(name, ()), *zip(self._test(model, new, probe, monitor)))
                for name, probe in self._others.items()
            },
            "repeats": found.repeats + repeats,
            "seconds": found.seconds + meter.seconds,
            "peak_bytes": max(found.peak_bytes, meter.peak),
            "retained": None,
        }

    def _closing(
        self, model: Denoiser, changes: dict[str, Any], monitor: Monitor
    ) -> dict[str, Any]:
        """What is measured only at a prefix that is reported, and at the sequence's end."""
        stages, every = changes["stages"], range(len(changes["now"]))
        last = stages > self._targets[-1].stage
        if (last or stages in self._settings.prefixes) and (
            quality := self._track.quality(model, monitor)
        ) is not None:
            changes["quality"] = self._found.quality | {stages: quality}
        if last:
            changes["retained"] = self._track.survival(model, monitor)
            for name, probe in self._others.items():
                pairs = zip(
                    changes["probes"][name], self._test(model, every, probe, monitor), strict=True
                )
                changes["probes"][name] = tuple((first[0], score) for first, score in pairs)
        return changes

    def _outdate(self) -> None:
        """A model from before these requests must not pass for one that has met them."""
        if (model := self._folder.model(self._found.method)).exists():
            shutil.rmtree(older := self._folder.model(self._found.method, True), ignore_errors=True)
            model.rename(older)

    def _take_up(self, model: Denoiser) -> None:
        stored = read_file(self._file)
        model.set_weights(
            {**model.weights, **{name: w.clone() for name, w in stored.tensors.items()}}
        )
        self._found = MethodResult.model_validate_json(
            stored.metadata["findings"], context=self._folder.pictures
        )

    def __call__(
        self, record: Callable[[MethodResult], None], model: Denoiser, monitor: Monitor
    ) -> None:
        pictures = self._folder.pictures
        with model.using_weights(model.weights):
            if self._file.exists():
                self._take_up(model)
                record(self._found)
            stages = range(self._found.stages, self._targets[-1].stage + 1)
            for stage in monitor.track(f"Deleting with {self._found.title}", stages):
                changes = self._closing(model, self._stage(model, stage, monitor), monitor)
                self._found = self._found.model_copy(update=changes)
                findings = {"findings": self._found.model_dump_json(context=pictures)}
                self._outdate()
                with replacing(self._file) as draft:
                    write_weights(select(model.weights, "unet"), draft, findings)
                record(self._found)
