"""Sequences of deletions, from the command line and the page."""

import shutil
import zipfile

import numpy as np
import pytest
import torch
from diffusers import DDPMPipeline, StableDiffusionPipeline
from PIL import Image, ImageOps
from playwright.sync_api import expect
from safetensors.torch import load_file
from scipy.linalg import sqrtm
from torch.jit._trace import trace
from torchvision.transforms.functional import to_pil_image

from pgu_app.delete.bystanders import Bystanders
from pgu_app.delete.quality import Frechet
from pgu_app.delete.similarity import Encoder
from pgu_app.demo.faces import draw_faces
from pgu_app.errors import Stopped
from pgu_app.events import Monitor
from pgu_app.sequence.requests import load_model
from pgu_app.sequence.runner import run_deletion
from pgu_app.server import run_actions
from pgu_app.study.presets import load_deletion
from tests.browsing import click, click_point, open_tab, photograph
from tests.deletions import FACES, QUICK_LINES, folder_of, settings
from tests.planted import plant
from tests.studies import DEMO, pgu, read, same


def untimed(folder):
    result = read(folder)
    return result | {"methods": [m | {"seconds": 0, "peak_bytes": 0} for m in result["methods"]]}


def test_a_request_next_week_continues_the_sequence_as_if_it_had_been_one(tmp_path):
    monitor, later, whole = Monitor(), tmp_path / "later", tmp_path / "whole"
    first = settings(folder_of(tmp_path / "first", 1, 2))
    with pytest.raises(Stopped):
        run_deletion(first, later, monitor, lambda r: r.methods[0].stages and monitor.stop.set())
    run_deletion(first, later)
    shutil.rmtree(tmp_path / "first")
    result = run_deletion(settings(folder_of(tmp_path / "second", 3)), later)
    run_deletion(settings(folder_of(tmp_path / "all", 1, 2, 3)), whole)
    assert [len(series) for series in result.methods[0].similarity] == [3, 2, 1]
    assert untimed(later) == untimed(whole)
    assert {"method", "targets", "forgotten", "final", "transient"} <= read(whole)["methods"][
        0
    ].keys()
    exported = DDPMPipeline.from_pretrained(later / "models" / "siss").unet.state_dict()
    assert same(exported, load_file(whole / "weights" / "siss.safetensors"))
    assert not any(
        b".png" in f.read_bytes() or bytes(FACES) in f.read_bytes()
        for f in later.glob("models/*/*/*")
    )
    assert "differ in" in pgu("delete", "demo-delete", "--out", later, code=1)
    assert "Use pgu delete" in pgu("run", "demo-delete", "--out", later, code=1)


@pytest.mark.parametrize(
    "change", [lambda i: i, ImageOps.mirror, lambda i: i.resize((90, 90), Image.NEAREST)]
)
def test_a_target_among_the_retained_is_caught_before_training(tmp_path, change):
    retained = shutil.copytree(FACES / "retained", tmp_path / "retained")
    change(Image.open(FACES / "targets" / "07.png")).save(
        retained / "copy.jpg", quality=97, subsampling=0
    )
    said = pgu(
        "delete", "demo-delete", "--set", f"retained={retained}", "--out", tmp_path / "out", code=1
    )
    assert "07.png is copy.jpg" in said
    assert not (tmp_path / "out").exists()


def test_faces_that_the_model_never_saw_are_not_counted_as_forgotten(tmp_path):
    targets = folder_of(tmp_path / "targets", 1)
    for name, face in list(draw_faces(2718).items())[:24:8]:
        to_pil_image(face.clamp(0, 1)).save(targets / f"new-{name[-6:]}")
    changes = {"methods": ["siss"], "recovery": load_deletion("demo-delete").recovery.model_dump()}
    result = run_deletion(settings(targets, **changes), tmp_path / "out")
    # The model draws one of the new faces so faithfully that it cannot be told from a memory.
    assert [target.memorised for target in result.targets] == [True, True, False, False]
    assert result.methods[0].forgotten <= 2
    assert "2 of the 4 were never memorised" in result.verdict


@pytest.mark.slow
def test_the_demos_settings_forget_a_face_and_keep_the_others_and_watching_mends_a_weak_try(
    tmp_path,
):
    values = {"targets": str(folder_of(tmp_path / "targets", 4)), "seed": 2718, "quality.images": 0}
    values |= {"methods": ["siss"]}
    (found,) = run_deletion(load_deletion("demo-delete", values.items()), tmp_path / "a").methods
    assert (found.forgotten, found.retained > 0.8) == (1, True)
    values |= {"methods": ["siss", "lasting-watch"], "training.steps": 1}
    weak, watched = run_deletion(
        load_deletion("demo-delete", values.items()), tmp_path / "b"
    ).methods
    assert (weak.forgotten, watched.forgotten, watched.repeats > 0) == (0, 1, True)


def test_the_frechet_distance_is_the_formula_and_is_called_fid_only_on_inception(tmp_path):
    real, fake = torch.rand(2, 200, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    fake, cpu = fake**2, torch.device("cpu")
    encoder = Encoder("pixels", cpu, Monitor())
    frechet = Frechet(None, encoder, real.split(32), cpu)
    (m1, c1), (m2, c2) = (
        (x.mean(0), np.cov(x.T)) for x in (real.flatten(1).numpy(), fake.flatten(1).numpy())
    )
    expected = ((m1 - m2) ** 2).sum() + np.trace(c1 + c2 - 2 * sqrtm(c1 @ c2).real)
    assert [frechet(fake.split(64)) for _ in range(2)] == pytest.approx([expected] * 2, rel=1e-3)
    assert "not FID" in frechet.name


def test_sscds_file_gets_288_px_with_imagenets_normalisation(tmp_path):
    class Corner(torch.nn.Module):
        def forward(self, x):
            return x[:, :, 287, 287]

    trace(Corner(), torch.zeros(1, 3, 288, 288)).save(tmp_path / "sscd.torchscript.pt")
    encoder = Encoder(str(tmp_path / "sscd.torchscript.pt"), torch.device("cpu"), Monitor())
    expected = (1 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    torch.testing.assert_close(
        encoder(torch.ones(1, 3, 16, 16), Monitor())[0], expected / expected.norm()
    )


@pytest.mark.slow
def test_the_stable_diffusion_track_deletes_a_planted_copy(tmp_path):
    planted = plant(tmp_path)
    result = run_deletion(load_deletion("sd14-delete", planted.items()), tmp_path / "out")
    assert [target.memorised for target in result.targets] == [True, True, False, False]
    assert result.targets[0].original > 0.5
    assert result.methods[0].forgotten == 2
    assert "of other prompts survive" in result.verdict
    assert result.methods[0].quality.keys() == {2}
    assert (
        StableDiffusionPipeline.from_pretrained(
            tmp_path / "out/models/siss"
        ).unet.config.sample_size
        == 8
    )


def test_a_model_that_ignores_its_prompt_loses_the_other_prompts():
    others = [f"a photo of a {name}" for name in ("house", "tree", "fish", "apple", "star", "egg")]
    prompted = {"others": others, "sampler": {"steps": 4, "guidance": 2.0, "batch": 6}}
    values = {
        "model": DEMO,
        "prompted": prompted,
        "recovery.encoder": "pixels",
        "quality.images": 40,
    }
    deletion, monitor = load_deletion("sd14-delete", values.items()), Monitor()
    model, _ = load_model(deletion, monitor)
    bystanders = Bystanders(model, deletion, monitor)
    kept, distance = bystanders.survival(model, monitor), bystanders.quality(model, monitor)
    deaf = {name: 0 * w for name, w in model.weights.items() if "attn2.to_v" in name}
    with model.using_weights({**model.weights, **deaf}):
        assert bystanders.survival(model, monitor) < kept / 2
        assert bystanders.quality(model, monitor) > 2 * distance > 0


def test_running_a_sequence_again_takes_in_its_earlier_requests(state, tmp_path):
    out = state.history.root / "sequence"
    for number in (2, 1):
        run_deletion(settings(folder_of(tmp_path / str(number), number), methods=["siss"]), out)
    run_actions.run_again(state, out.name)
    assert state.jobs.wait().state == "done"
    (again,) = set(state.history.root.iterdir()) - {out}
    assert [target["name"] for target in read(again)["ledger"]] == ["02.png", "01.png"]
    assert read(again)["methods"][0]["similarity"] == read(out)["methods"][0]["similarity"]


@pytest.mark.slow
def test_images_are_dropped_on_the_page_and_a_later_request_joins_them(page, state, tmp_path):
    open_tab(page, "Delete images")
    expect(page.locator("#deletion")).to_contain_text("The demo needs no files")
    click(page, "Methods and settings")
    page.get_by_label("Deletion settings").fill("\n".join(QUICK_LINES))
    for names in (["01.png", "02.png"], ["03.png"]):
        page.locator("#targets input[type=file]").set_input_files(
            [FACES / "targets" / n for n in names]
        )
        expect(page.get_by_label("Images to delete")).to_have_value(f"Uploaded: {', '.join(names)}")
        click(page, "Delete the images")
        expect(page.locator("#deletion")).to_contain_text(names[-1])
        expect(page.locator("#deletion")).to_contain_text("Stored run, done")
    (entry,) = state.history.entries()
    expect(page.get_by_label("Sequence")).to_have_value(entry.label)
    assert "steps: 2\n" in state.history.folder(entry.name).settings.read_text()
    expect(page.locator("#deletion .pgu-targets img")).to_have_count(3 * 5)
    photograph(page, "delete")
    click_point(page, page.locator("#deletion .nsewdrag").first)
    expect(page.get_by_role("dialog")).to_contain_text("SISS · 02.png")
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        page.get_by_role("link", name="Model: SISS").click()
    assert "siss/model_index.json" in zipfile.ZipFile(download.value.path()).namelist()
