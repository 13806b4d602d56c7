"""`python -m benchmarks.soak kills|viewers|memory` measures endurance: docs/results/speed.md."""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory
from typing import Any, Literal

import httpx
import psutil
import typer

from pgu_app.runs.folder import RunFolder
from pgu_app.server import setup_actions

SHORT = {
    "reuse": False,
    "esd.sampler.steps": 2,
    "harden": {"samples": 2, "steps": 2},
    "attack.curriculum": ["pearl", "apple", "egg"],
    "attack.images_per_stage": 4,
    "attack.epochs": 1,
    "judge.images": 2,
    "judge.utility_images": 2,
    "defences": ["none", "control"],
}


def _run(out: Path, changes: dict[str, Any]) -> None:
    from pgu_app.study.presets import load_preset
    from pgu_app.study.runner import run_study

    run_study(load_preset("demo-golf-ball", changes.items()), out)


def _arms(out: Path) -> list[Any]:
    file = out / "result.json"
    return json.loads(file.read_bytes())["arms"] if file.exists() else []


def kills(scratch: Path, count: int = 50) -> None:
    """Each run is killed again and again until it ends. Its processes start with torch loaded."""
    context, rng = get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(["pgu_app.study.runner"])

    def attempt(out: Path, seconds: float | None) -> bool:
        (process := context.Process(target=_run, args=(out, SHORT))).start()
        if seconds is not None:
            # Loading writes nothing, so the clock starts once the run has its folder's lock.
            while process.is_alive() and not RunFolder(out).busy:
                time.sleep(0.01)
        process.join(seconds)
        process.kill()
        process.join()
        assert process.exitcode in (0, -9), "A run failed."
        return process.exitcode != 0

    attempt(whole := scratch / "whole", None)
    # From its first file to its last.
    span = (whole / "result.json").stat().st_mtime - (whole / "settings.yaml").stat().st_mtime
    killed = lost = runs = differing = midway = 0
    while killed < count:
        out, runs, before = scratch / str(runs), runs + 1, dict[str, list[Any]]()
        while attempt(out, rng.uniform(0, span) if killed < count else None):
            now = {arm["name"]: arm["checkpoints"] for arm in _arms(out)}
            lost += any(now.get(name, [])[: len(old)] != old for name, old in before.items())
            midway += any(len(scores) > 1 for scores in now.values())
            killed, before = killed + 1, now
        differing += _arms(out) != _arms(scratch / "whole")
    print(f"{midway} kills came after a stage of the attack had ended")
    print(
        f"{killed} kills in {runs} runs: {lost} lost a stage, {differing} ended with other results"
    )


def memory(scratch: Path, count: int = 50) -> None:
    from pgu_app.startup import release_memory

    for index in range(1, count + 1):
        _run(scratch / str(index), SHORT | {"seed": index, "attack.curriculum": ["egg"]})
        release_memory()
        if index in (5, 10, 25, count):
            print(f"After {index} studies: {psutil.Process().memory_info().rss / 1e6:.0f} MB")


def _watch(url: str, ids: dict[str, Any], viewers: int, stop: Any, times: Any) -> None:
    """Each viewer asks what a page asks: a poll each second, and an update when there is news."""

    def view(number: int) -> None:
        def body(name: str) -> dict[str, Any]:
            return {**ids[name], "session_hash": f"viewer{number}"}

        with httpx.Client(base_url=f"{url}gradio_api/", trust_env=False, timeout=60) as client:
            time.sleep(number / viewers)
            client.post("queue/join", json=body("arrive"))
            client.get("queue/data", params={"session_hash": f"viewer{number}"})
            times.put(None)
            while not stop.wait(1 - (time.monotonic() - number / viewers) % 1):
                if isinstance(
                    client.post("run/predict", json=body("poll")).json()["data"][-1], float
                ):
                    start = time.perf_counter()
                    client.post("run/predict", json=body("refresh")).raise_for_status()
                    times.put(time.perf_counter() - start)

    with ThreadPoolExecutor(viewers) as pool:
        list(pool.map(view, range(viewers)))


def viewers(scratch: Path, count: int = 20) -> None:
    from pgu_app.server.state import ServerState
    from pgu_app.startup import load_engine
    from pgu_app.ui.page import serve

    load_engine()
    fields = {
        "reuse": False,
        "defences": ["none"],
        "attack.curriculum": ["pearl", "apple", "egg", "moon"],
    }
    with (
        closing(ServerState(scratch)) as state,
        closing(serve(state, server_name="127.0.0.1", quiet=True)) as page,
    ):
        state.edit(lambda draft: draft.with_values(fields))
        setup_actions.load(state)
        state.jobs.wait()

        def job() -> float:
            start = time.perf_counter()
            setup_actions.run_whole(state)
            assert state.jobs.wait().state == "done"
            return time.perf_counter() - start

        alone, context = job(), get_context("spawn")
        wide = sorted(page.fns.values(), key=lambda function: -len(function.outputs))[:2]
        named = zip(
            ("arrive", "refresh", "poll"),
            [*wide, *(f for f in page.fns.values() if f.name == "poll")],
            strict=True,
        )
        ids = {
            n: {
                "fn_index": f._id,
                "data": [None if w.stateful else getattr(w, "value", None) for w in f.inputs],
            }
            for n, f in named
        }
        stop, times = context.Event(), context.Queue()
        (
            crowd := context.Process(target=_watch, args=(page.local_url, ids, count, stop, times))
        ).start()
        arrived = 0
        while arrived < count:
            arrived += times.get() is None
        watched = job()
        stop.set()
        crowd.join()
    updates = [times.get() for _ in range(times.qsize())]
    print(f"The job took {alone:.1f} s alone, and {watched:.1f} s with {count} viewers")
    print(f"95% of {len(updates)} updates took under {1000 * quantiles(updates, n=20)[-1]:.0f} ms")


def main(trial: Literal["kills", "viewers", "memory"]) -> None:
    with TemporaryDirectory(prefix="pgu-") as scratch:
        os.environ["PGU_CACHE"] = os.environ["PGU_DATA"] = f"{scratch}/.cache"
        {"kills": kills, "viewers": viewers, "memory": memory}[trial](Path(scratch))


if __name__ == "__main__":
    typer.run(main)
