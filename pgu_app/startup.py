"""Importing the large libraries quickly, and giving back what a job held."""

import atexit
import gc
import os
import sys
from functools import cache
from importlib import import_module


@cache
def load_engine() -> None:
    """Import with the garbage collector off, which saves a third of the engine's import time.

    What an import makes lives as long as the process, so later collections skip it too.
    Threads that all start at this one module wait for each other and do not race.
    """
    gc.disable()
    try:
        import_module("pgu_app.study.runner")
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(_silence_shutdown)


def _silence_shutdown() -> None:
    """Triton's bindings print every frozen object as a leak. Thawing them would take 2 s."""
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def release_memory() -> None:
    gc.collect()
    if load_engine.cache_info().currsize:
        for backend in import_module("pgu_app.models.backends").BACKENDS.values():
            if backend.present():
                backend.release()
