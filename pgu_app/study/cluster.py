"""A sweep's cells on a Dask cluster. The workers need share no folder with this machine."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from pgu_app.errors import Refusal, describe, refusing
from pgu_app.events import Monitor
from pgu_app.settings import Study
from pgu_app.study.grid import Cell
from pgu_app.study.report import write_report
from pgu_app.study.result import Result
from pgu_app.study.runner import run_study
from pgu_app.study.store import RunFolder

_DEVICE = Lock()
"""A worker with several threads still has one GPU."""


def measure(settings: str) -> str:
    """On a worker: from a study to its result with the pictures inside, both as JSON."""
    with _DEVICE, TemporaryDirectory(prefix="pgu-") as scratch:
        try:
            study = Study.model_validate_json(settings)
            return run_study(study, Path(scratch), weights=False).model_dump_json()
        except Exception as error:
            # Not every library's error survives the journey back.
            raise Refusal(describe(error)) from None


def on_cluster(
    address: str,
    study: Study,
    places: Mapping[Cell, RunFolder],
    ended: Callable[[Cell, Result | BaseException], None],
    monitor: Monitor,
) -> None:
    """Dask gives the cell of a worker that dies to another."""
    from distributed import Client, wait

    with refusing(f"No Dask scheduler answers at {address}. Start one, or leave the address out."):
        client = Client(address, timeout=10, set_as_default=False)
    with client:
        cells = {
            client.submit(measure, cell.study(study).model_dump_json(), pure=False): cell
            for cell in places
        }
        while cells:
            if client.status != "running":
                raise Refusal(f"The scheduler at {address} has gone. Run this again to resume.")
            monitor.say(f"Waiting for the cluster's {len(client.nthreads())} workers")
            with suppress(TimeoutError):
                wait(list(cells), timeout=1, return_when="FIRST_COMPLETED")
            for future in [each for each in cells if each.done()]:
                cell = cells.pop(future)
                try:
                    result = Result.model_validate_json(future.result())
                except Exception as error:
                    ended(cell, error)
                    continue
                with (folder := places[cell]).locked():
                    folder.write_settings(cell.study(study))
                    write_report(folder, result, cell.study(study))
                    folder.write_result(result)
                ended(cell, result)
