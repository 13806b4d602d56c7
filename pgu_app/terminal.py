"""Progress and refusals on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich import progress
from rich.console import Console

from pgu_app.errors import describe
from pgu_app.events import Monitor, Progress


@contextmanager
def watched() -> Iterator[Monitor]:
    """Show a progress bar while the block runs. An error ends the program with one message."""
    # A pipe on Windows cannot carry γ, and that must not end a run.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=Console().is_terminal,
        disable=not console.is_terminal,
    )
    task = bar.add_task("Starting", total=None, note="")

    def show(now: Progress) -> None:
        left = "" if now.seconds_left is None else f"{now.seconds_left:.0f} s left"
        note = f"{left} {now.detail}"
        bar.update(task, description=now.task, completed=now.done, total=now.total or 1, note=note)

    try:
        with bar:
            yield Monitor(show, tell=lambda note: print(note, flush=True))
    except Exception as error:
        typer.echo(f"Error: {describe(error)}", err=True)
        raise typer.Exit(1) from error
