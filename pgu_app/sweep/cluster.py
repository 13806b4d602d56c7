"""A sweep's cells on a Dask cluster. The workers need share no folder with this machine."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from pgu_app.config.registry import resolve
from pgu_app.config.settings import RunSettings
from pgu_app.errors import Refusal, describe, refusing
from pgu_app.estimate import size_text
from pgu_app.events import Monitor
from pgu_app.plan.planner import resident_bytes
from pgu_app.plan.workload import workload_of
from pgu_app.room import own_ram
from pgu_app.runs.folder import RunFolder
from pgu_app.runs.lifecycle import write_run
from pgu_app.runs.run_types import RUN_TYPES
from pgu_app.sweep.cells import Cell, Ended, attempt
from pgu_app.wording import counted

PATIENCE = 30
"""Seconds for the scheduler to answer in."""
PAUSES_AT = 0.8
"""Of its memory limit, a Dask worker pauses. A little higher it is killed."""
_DEVICE = Lock()
"""A worker with several threads still has one GPU."""


@contextmanager
def _on_a_worker(kind: str, settings: str) -> Iterator[Any]:
    with _DEVICE:
        try:
            yield RUN_TYPES[kind].settings.model_validate_json(settings)
        except Exception as error:
            # Not every library's error survives the journey back.
            raise Refusal(describe(error)) from None


def check(kind: str, settings: str) -> None:
    """On a worker: refuse what would fail every cell."""
    from distributed import get_worker

    with _on_a_worker(kind, settings) as swept:
        workload_of(swept).require_inputs(Monitor())
        limit, needed = get_worker().memory_manager.memory_limit, own_ram() + resident_bytes(swept)
        if limit and PAUSES_AT * limit < needed:
            raise Refusal(
                f"Dask limits a worker to {size_text(limit)} of RAM, and would kill it: a cell "
                f"takes up to {size_text(needed)}. Start the workers with --memory-limit 0."
            )


def measure(kind: str, settings: str) -> str:
    """On a worker: from settings to their result with the pictures inside, both as JSON."""
    with _on_a_worker(kind, settings) as own, TemporaryDirectory(prefix="pgu-") as scratch:
        run = resolve(RUN_TYPES[kind].run)
        return run(own, Path(scratch), weights=False).model_dump_json()


class _Cluster:
    """Dask's asynchronous client, since a call of its blocking one cannot be stopped."""

    def __init__(self, address: str, monitor: Monitor) -> None:
        from distributed import Client

        self._address, self._monitor = address, monitor
        with self._connecting():
            self.client = Client(address, timeout=10, set_as_default=False, asynchronous=True)

    def _connecting(self) -> Any:
        return refusing(
            f"No Dask scheduler answers at {self._address}. Start one, or leave the address out."
        )

    async def connect(self) -> None:
        with self._connecting():
            await self.answer(self.client)

    async def answer[T](self, call: Awaitable[T]) -> T:
        task = asyncio.ensure_future(call)
        try:
            for _ in range(10 * PATIENCE):
                if (await asyncio.wait([task], timeout=0.1))[0]:
                    return task.result()
                self._monitor.check()
        finally:
            task.cancel()
        raise Refusal(
            f"The scheduler at {self._address} has not answered for {PATIENCE} s. "
            "Check that it is a Dask scheduler, and run this again to resume."
        )

    async def finished(self, futures: Sequence[Any]) -> list[Any]:
        """Those that are, once there is one."""
        while not (done := [future for future in futures if future.done()]):
            if self.client.status != "running":
                raise Refusal(
                    f"The scheduler at {self._address} has gone. Run this again to resume."
                )
            workers = await self.answer(self.client.nthreads())
            self._monitor.say(f"Waiting for the cluster's {counted(len(workers), 'worker')}")
            await asyncio.sleep(0.3)
        return done

    async def close(self) -> None:
        with suppress(Exception):
            await asyncio.wait_for(self.client.close(), 2)


async def _sweep(
    address: str,
    swept: RunSettings,
    waiting: Sequence[Cell],
    out: Path,
    ended: Ended,
    monitor: Monitor,
) -> None:
    kind, cluster = swept.run_type, _Cluster(address, monitor)

    parse = resolve(RUN_TYPES[kind].result).model_validate_json

    def submit(task: Any, cell: Cell) -> Any:
        return cluster.client.submit(task, kind, cell.narrowed(swept).model_dump_json(), pure=False)

    try:
        await cluster.connect()
        await cluster.answer(*await cluster.finished([submit(check, waiting[0])]))
        cells = {submit(measure, cell): cell for cell in waiting}
        while cells:
            for future in await cluster.finished(list(cells)):
                cell = cells.pop(future)
                if future.status != "finished":
                    ended(cell.failed(describe(await cluster.answer(future.exception()))))
                    continue
                read = partial(parse, await cluster.answer(future))
                if answer := attempt([cell], ended, read):
                    write_run(RunFolder(out / cell.name), cell.narrowed(swept), answer)
                    ended(cell.measured(answer))
    finally:
        await cluster.close()


def on_cluster(
    address: str,
    swept: RunSettings,
    waiting: Sequence[Cell],
    out: Path,
    ended: Ended,
    monitor: Monitor,
) -> None:
    """Dask gives the cell of a worker that dies to another."""
    # The caller's thread may have an event loop already, as a notebook's does.
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(asyncio.run, _sweep(address, swept, waiting, out, ended, monitor)).result()
        except KeyboardInterrupt:
            monitor.stop.set()
            raise
