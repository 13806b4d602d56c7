"""`python -m tests.full_size DIR CONFIGS` runs `sd14-golf-ball-quick` as a GPU Space's user would.

It runs from the page and from `pgu run`, to a report and an export, on the stand-in device as a T4.
The model comes from a stand-in hub with Stable Diffusion v1.4's own files, and random weights.
CONFIGS is a copy of that repository, which needs only its .json and .txt files. The judges are
the real ViT and CLIP. So this shows that everything runs, and nothing about erasure.
"""

import os
import re
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import torch
from diffusers import StableDiffusionPipeline
from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
from playwright.sync_api import expect, sync_playwright
from safetensors.torch import save_file
from transformers import CLIPConfig

from pgu_app.checkpoints.hub import fetch
from pgu_app.checkpoints.opening import open_checkpoint
from pgu_app.events import Monitor
from pgu_app.hardware import HARDWARE
from pgu_app.models.architecture import Architecture
from pgu_app.plan.workload import workload_of
from pgu_app.server.state import ServerState
from pgu_app.study.presets import load_preset
from pgu_app.ui.page import serve
from tests.browsing import click, open_tab, photograph
from tests.stand_in.device import plugged_in
from tests.stand_in.hub import serving
from tests.studies import pgu, read

PRESET, BASE = "sd14-golf-ball-quick", "CompVis/stable-diffusion-v1-4"
SIZES = [
    "sampler={steps: 1, size: 64, batch: 2}",
    "esd.sampler.steps=1",
    "esd.steps=2",
    "harden.samples=1",
    "harden.steps=2",
    "redirect={images: 1, steps: 2, batch: 1, anchors: 1}",
    "attack.curriculum=[ping pong ball]",
    "attack.images_per_stage=2",
    "attack.epochs=2",
    "judge.images=2",
    "judge.utility_images=2",
]
OLD_NAMES = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}
NOT_NEEDED = [
    f"unet/diffusion_pytorch_model.{ending}"
    for ending in ("bin", "fp16.bin", "fp16.safetensors", "non_ema.bin", "non_ema.safetensors")
] + ["vae/diffusion_pytorch_model.bin", "text_encoder/pytorch_model.bin", "v1-variants-scores.jpg"]
HOURS = 3_600_000


def stock_hub(root, configs):
    """With the tensor names of 2022, and the real judges."""
    torch.manual_seed(0)
    folder = shutil.copytree(configs, root / BASE, copy_function=shutil.copyfile)
    state = {part: each.state_dict() for part, each in Architecture.read(folder).networks().items()}
    for new, old in OLD_NAMES.items():
        state["vae"] = {name.replace(new, old): w for name, w in state["vae"].items()}
    text = state["text_encoder"] | {"embeddings.position_ids": torch.arange(77)[None]}
    state["text_encoder"] = {f"text_model.{name}": w for name, w in text.items()}
    checker = StableDiffusionSafetyChecker(CLIPConfig.from_pretrained(folder / "safety_checker"))
    for part, tensors in (state | {"safety_checker": checker.state_dict()}).items():
        name = "diffusion_pytorch_model" if part in ("unet", "vae") else "model"
        save_file(tensors, folder / part / f"{name}.safetensors", {"format": "pt"})
    for name in NOT_NEEDED:
        (folder / name).write_text("This file must not be fetched.")
    for judge, prefix in zip(
        workload_of(load_preset(PRESET)).sources.judges, ("", "open_clip"), strict=True
    ):
        shutil.copytree(fetch(judge, Monitor(), prefix=prefix), root / judge)


def from_the_page(folder):
    with (
        plugged_in("fp16", capacity=HARDWARE["t4-small"].card.memory) as card,
        closing(ServerState(folder / "runs")) as state,
        closing(serve(state, server_name="127.0.0.1", quiet=True)) as server,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def run(button, job):
            click(page, button)
            while state.jobs.status.title != job:
                page.wait_for_timeout(100)
            assert state.jobs.wait().state == "done", state.jobs.status.error
            expect(page.locator("#strip")).to_contain_text(f"{job}: done")
            photograph(page, job)

        page.goto(server.local_url)
        page.get_by_label("Preset").first.click()
        page.get_by_role("option", name=PRESET).click()
        click(page, "Other settings")
        page.get_by_label("One KEY=VALUE a line").fill("\n".join(SIZES))
        run("Run the whole study", "The whole study")
        expect(page.locator("#attack-chart .scatterlayer .point").first).to_be_visible()
        open_tab(page, "Harden")
        run(re.compile("^Export$"), "Export")
        with page.expect_download(timeout=HOURS) as download:
            click(page, "Download the model")
        download.value.save_as(folder / "from-the-page.zip")
        state.chart.folder.path.rename(folder / "page")
    print(f"{card.peak / 1e9:.1f} GB on the device at most")


def from_the_command(folder):
    with plugged_in("fp16", capacity=HARDWARE["t4-small"].card.memory):
        sets = [word for line in [*SIZES, "reuse=false"] for word in ("--set", line)]
        print(pgu("run", PRESET, *sets, "--out", folder / "command"))
    (hardened,) = folder.glob("command/weights/*redirect*")
    print(pgu("export", hardened, "--format", "diffusers", "--out", folder / "from-the-command"))


def compare(folder):
    page, command = read(folder / "page"), read(folder / "command")
    assert (page["status"], page["device"], len(page["arms"])) == ("done", "Stand-in, float16", 3)
    assert page["arms"] == command["arms"]
    assert all((folder / run / "report.html").stat().st_size for run in ("page", "command"))
    first, second = (
        open_checkpoint(str(folder / name), BASE, None, Monitor())
        for name in ("from-the-page.zip", "from-the-command")
    )
    assert first.inspection.differing
    assert all(w.equal(second.weights[name]) for name, w in first.weights.items())
    del first, second
    pipeline = StableDiffusionPipeline.from_pretrained(folder / "from-the-command")
    assert pipeline("a house", 64, 64, num_inference_steps=2).images[0].size == (64, 64)


def apart(work, *arguments):
    """In another process, which gives all its memory back."""
    start = time.monotonic()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(work, *arguments).result()
    print(f"== {work.__name__}: {time.monotonic() - start:.0f} s", flush=True)


def main(folder, configs):
    folder.mkdir(parents=True)
    os.environ |= {
        "PGU_CACHE": str(folder / "cache"),
        "PGU_DATA": str(folder),
        "PGU_CACHE_GB": "12",
    }
    apart(stock_hub, folder / "hub", configs)
    with serving(folder / "hub", folder / "fetched") as hub:
        for step in (from_the_page, from_the_command, compare):
            apart(step, folder)
    assert hub.sent.isdisjoint(NOT_NEEDED)
    print("The page and the command agree, and diffusers draws with their export.")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
