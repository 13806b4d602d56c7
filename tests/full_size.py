"""`python -m tests.full_size DIR` runs the whole product on SD v1.4's architecture.

The weights are random, so this shows that everything runs and fits, and nothing about erasure.
A GPU gets 512 px and ESD-u. A CPU gets 64 px and ESD-x, since ESD-u's copies need over 24 GB.
Each step is a `pgu` command in a process of its own. DIR needs 25 GB of disk.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch
from safetensors.torch import save_file

from benchmarks.pipelines import save_pipeline
from pgu_app.events import Monitor
from pgu_app.models.checkpoints import open_base, open_checkpoint
from pgu_app.models.single_file import to_single_file
from pgu_app.models.weights import select

EXPORTS = {
    "diffusers": "folder",
    "unet": "unet.pt",
    "delta": "delta.safetensors",
    "single-file": "single.safetensors",
}


def make_models(folder):
    """A base pipeline, and a single file in which its cross-attention is altered."""
    save_pipeline(folder / "base", whole=True)
    weights = open_base(str(folder / "base"), Monitor()).weights
    erased = {k: w * 1.01 if "attn2" in k else w for k, w in weights.items()}
    save_file(to_single_file(erased), folder / "erased.safetensors")


def compare(first, second, base):
    ours, theirs = (
        open_checkpoint(str(p), str(base), None, Monitor()).weights for p in (first, second)
    )
    assert len(select(ours, "unet")) == 686
    assert all(ours[name].equal(theirs[name]) for name in ours)


def apart(work, *arguments):
    """In another process, so that this one holds no memory while the commands run."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(work, *arguments).result()


def pgu(*arguments):
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "pgu_app", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"pgu {arguments[0]} failed"
    seconds, memory = time.monotonic() - start, usage.ru_maxrss / 2**20
    print(f"== {arguments[0]}: {seconds:.0f} s, {memory:.1f} GiB resident", flush=True)


def main(folder):
    folder.mkdir(parents=True)
    apart(make_models, folder)
    base, erased, gpu = folder / "base", folder / "erased.safetensors", torch.cuda.is_available()
    settings = {
        "model": f"{{base: '{base}', erased: '{erased}', eraser: {'esd-u' if gpu else 'esd-x'}}}",
        "sampler": f"{{steps: 2, size: {512 if gpu else 64}, batch: 2}}",
        "esd.sampler.steps": 2,
        "harden": "{samples: 2, steps: 2}",
        "attack": f"{{curriculum: [pearl], images_per_stage: {10 if gpu else 2}, epochs: 2}}",
        "judge.images": 2,
        "judge.utility_images": 2,
        "defences": "[pgu]",
    }
    pgu("inspect", erased, "--base", base)
    changes = (word for key, value in settings.items() for word in ("--set", f"{key}={value}"))
    pgu("run", "sd14-golf-ball", *changes, "--out", folder / "run")
    (hardened,) = folder.glob("run/weights/*")
    for form, name in EXPORTS.items():
        pgu("export", hardened, "--base", base, "--format", form, "--out", folder / name)
        apart(compare, hardened, folder / name, base)
    print("All four exports load back tensor for tensor.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
