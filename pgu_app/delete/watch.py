"""After each request, every target so far is tested again, and any that drifts back is deleted."""

from collections.abc import Sequence

from pgu_app.config.deletion_registry import DeletionMethod
from pgu_app.config.deletion_settings import Deletion
from pgu_app.delete.deleting import delete
from pgu_app.delete.track import Probe, Track
from pgu_app.events import Monitor
from pgu_app.models.denoiser import Denoiser
from pgu_app.models.runtime import generator


def watch(
    method: DeletionMethod,
    model: Denoiser,
    track: Track,
    settings: Deletion,
    cases: Sequence[int],
    stage: int,
    monitor: Monitor,
) -> int:
    """Returns how many deletions it repeated. Its noise is always new, and never scored on."""
    rule, repeats = settings.watch, 0
    limit = track.threshold * (1 - rule.margin)
    for turn in range(rule.rounds if cases else 0):
        drifting: set[int] = set()
        for noise in range(rule.noises):
            probe = Probe((settings.seed, "watch", stage, turn, noise), settings.recovery.t)
            found = zip(cases, track.test(model, cases, probe, monitor)[0], strict=True)
            drifting |= {track.cases[case].target for case, score in found if score >= limit}
        if not drifting:
            break
        for target in sorted(drifting):
            rng = generator(settings.seed, "again", stage, turn, target)
            delete(
                method,
                track.request(model, target, rng, monitor).shorter(rule.steps),
                monitor,
            )
        repeats += len(drifting)
    return repeats
