import os
import re
import shutil
from contextlib import ExitStack, closing

import pytest
import torch
from diffusers import AutoencoderKL, PNDMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from pgu_app.demo.tokenizer import CONTEXT
from pgu_app.server.state import ServerState
from pgu_app.sources import locate
from pgu_app.ui.page import serve
from tests.stand_in.device import hide_real_accelerators, plugged_in
from tests.stand_in.hub import serving
from tests.studies import DEMO, quick_study

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    # Workers that each start a thread on every core only slow each other.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def machine(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        hide_real_accelerators(patch)
        patch.setenv("PGU_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PGU_DATA", str(tmp_path_factory.mktemp("data")))
        yield


def save_tiny_pipeline(folder, prediction_type):
    """Random weights in Stable Diffusion 1.x's own classes, noise schedule and scheduler."""
    torch.manual_seed(0)
    tokenizer = CLIPTokenizer.from_pretrained(locate(DEMO) / "tokenizer")
    text = CLIPTextConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=CONTEXT,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    unet = UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(8, 16),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=16,
        attention_head_dim=2,
        norm_num_groups=4,
    )
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        block_out_channels=(4, 8),
        norm_num_groups=2,
    )
    scheduler = PNDMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        skip_prk_steps=True,
        steps_offset=1,
        prediction_type=prediction_type,
    )
    StableDiffusionPipeline(
        vae,
        CLIPTextModel(text),
        tokenizer,
        unet,
        scheduler,
        None,
        None,
        requires_safety_checker=False,
    ).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_folders(tmp_path_factory):
    kinds = ("epsilon", "v_prediction")
    return {kind: save_tiny_pipeline(tmp_path_factory.mktemp(kind), kind) for kind in kinds}


@pytest.fixture
def tiny(tiny_folders):
    return tiny_folders["epsilon"]


@pytest.fixture(params=["epsilon", "v_prediction"])
def tiny_study(request, tiny_folders):
    return quick_study({"model": {"base": str(tiny_folders[request.param]), "eraser": "esd-u"}})


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def state(tmp_path):
    with closing(ServerState(tmp_path / "runs")) as state:
        yield state


@pytest.fixture
def page(browser, state):
    problems = []
    with (
        closing(serve(state, server_name="127.0.0.1", quiet=True)) as server,
        browser.new_context(viewport={"width": 1400, "height": 1000}) as context,
    ):
        context.on(
            "request",
            lambda r: re.match(r"https?://(?!127\.0\.0\.1)", r.url) and problems.append(r.url),
        )
        context.on("weberror", lambda error: problems.append(error.error.message))
        page = context.new_page()
        page.goto(server.local_url)
        expect(page.locator("#strip")).to_contain_text("None loaded")
        yield page
    assert not problems


@pytest.fixture
def hub(tmp_path):
    """It serves the demo model as lab/base."""
    shutil.copytree(locate(DEMO), tmp_path / "hub" / "lab" / "base")
    with serving(tmp_path / "hub", tmp_path / "fetched") as hub:
        yield hub


@pytest.fixture
def plug_in():
    """Takes what `plugged_in` takes. The card stays until the test ends."""
    with ExitStack() as cards:
        yield lambda *profile, **options: cards.enter_context(plugged_in(*profile, **options))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PGU_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
