"""A sweep's cells on a Dask cluster. The workers need share no folder with this machine."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from pgu_app.deletion import Deletion
from pgu_app.errors import Refusal, describe, refusing
from pgu_app.events import Monitor
from pgu_app.settings import Study
from pgu_app.study.cell_runs import Ended, attempt
from pgu_app.study.cells import Cell
from pgu_app.study.kinds import KINDS
from pgu_app.study.report import write_report
from pgu_app.study.runner import run_study
from pgu_app.study.sequence import run_deletion
from pgu_app.study.store import RunFolder

_DEVICE = Lock()
"""A worker with several threads still has one GPU."""


def measure(kind: str, settings: str) -> str:
    """On a worker: from settings to their result with the pictures inside, both as JSON."""
    with _DEVICE, TemporaryDirectory(prefix="pgu-") as scratch:
        try:
            run: Any = run_study if kind == "study" else run_deletion
            parsed = KINDS[kind].settings.model_validate_json(settings)
            return run(parsed, Path(scratch), weights=False).model_dump_json()
        except Exception as error:
            # Not every library's error survives the journey back.
            raise Refusal(describe(error)) from None


def _result(kind: str, future: Any) -> Any:
    return KINDS[kind].result.model_validate_json(future.result())


def on_cluster(
    address: str,
    swept: Study | Deletion,
    waiting: Sequence[Cell],
    out: Path,
    ended: Ended,
    monitor: Monitor,
) -> None:
    """Dask gives the cell of a worker that dies to another."""
    from distributed import Client

    kind = "study" if isinstance(swept, Study) else "deletion"
    with refusing(f"No Dask scheduler answers at {address}. Start one, or leave the address out."):
        client = Client(address, timeout=10, set_as_default=False)
    with client:
        cells = {
            client.submit(measure, kind, cell.narrowed(swept).model_dump_json(), pure=False): cell
            for cell in waiting
        }
        while cells:
            if client.status != "running":
                raise Refusal(f"The scheduler at {address} has gone. Run this again to resume.")
            monitor.say(f"Waiting for the cluster's {len(client.nthreads())} workers")
            monitor.stop.wait(0.5)
            for future in [each for each in cells if each.done()]:
                cell = cells.pop(future)
                if answer := attempt([cell], ended, partial(_result, kind, future)):
                    with (folder := RunFolder(out / cell.name)).locked():
                        folder.write_settings(settings := cell.narrowed(swept))
                        write_report(folder, answer, settings)
                        folder.write_result(answer)
                    ended(cell.measured(answer))
