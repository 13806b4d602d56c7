"""Independent jobs on a small model, side by side on a CPU's cores. Elsewhere they go in turn."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from pgu_app.errors import Stopped
from pgu_app.events import Monitor, Progress
from pgu_app.models.denoiser import Denoiser


def side_by_side[D: Denoiser, T](
    model: D, jobs: Sequence[Callable[[D, Monitor], T]], monitor: Monitor
) -> list[T]:
    """A job's failure is raised once the jobs beside it have ended."""
    parallel_jobs = min(model.runtime.parallel_jobs, len(jobs))
    running: set[int] = set()

    def report(index: int, progress: Progress) -> None:
        # The job that started last is likely to end last.
        if index == max(running.copy()):
            monitor.listen(progress)

    def run(index: int) -> T:
        running.add(index)
        try:
            own = Monitor(partial(report, index), monitor.stop, monitor.tell)
            return jobs[index](model.twin(), own)
        finally:
            running.remove(index)

    with model.runtime.threads():
        if parallel_jobs <= 1:
            return [job(model, monitor) for job in jobs]
        with ThreadPoolExecutor(parallel_jobs) as pool:
            futures = [pool.submit(run, index) for index in range(len(jobs))]
            try:
                wait(futures)
            except KeyboardInterrupt:
                monitor.stop.set()
                raise
    futures.sort(key=lambda future: isinstance(future.exception(), Stopped))
    return [future.result() for future in futures]
