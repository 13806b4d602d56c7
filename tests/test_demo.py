"""The shipped demo. With `pytest -s`, these print the judges' figures that the manual gives."""

import subprocess
import sys
from itertools import product

import numpy as np
import pytest
import torch

from pgu_app.demo import world
from pgu_app.demo.objects import OBJECTS
from pgu_app.demo.styles import STYLES
from pgu_app.errors import Refusal, Stopped
from pgu_app.events import Monitor
from pgu_app.judge.panel import Panel
from pgu_app.models.cached_images import to_pictures
from pgu_app.models.runtime import Runtime
from pgu_app.models.sampling import sample_images
from pgu_app.runs.run_types import open_run
from pgu_app.sources import ROOT
from pgu_app.study.preparing import prepare_study
from pgu_app.study.presets import load_preset
from pgu_app.study.runner import run_study
from tests.studies import load, quick_study

ASSETS = ROOT / "assets" / "demo"
PRESETS = ["demo-golf-ball", "demo-van-gogh"]
SUBJECTS = list(product(OBJECTS, STYLES)) * 2
FRESH_SEED = 2718


@pytest.fixture(scope="module")
def panels():
    return [Panel(load_preset(name), Runtime.pick("cpu"), Monitor()) for name in PRESETS]


def plain_caption(thing, style):
    return f"a photo of a {thing}" if style == "photo" else f"a {thing} by {style}"


def test_the_assets_are_small():
    sizes = [path.stat().st_size for path in ASSETS.rglob("*") if path.is_file()]
    assert max(sizes) < 10e6
    assert sum(sizes) < 25e6


@pytest.mark.parametrize("source", ["drawn", "generated"])
def test_the_judges_know_every_object_and_style_in_fresh_pictures(panels, source):
    rng = np.random.default_rng(FRESH_SEED)
    if source == "drawn":
        images = torch.stack([world.draw(*subject, rng) for subject in SUBJECTS])
    else:
        study, captions = load_preset(PRESETS[0]), [world.caption(*s, rng) for s in SUBJECTS]
        images = sample_images(
            load(study).model, captions, study.sampler, FRESH_SEED, "", Monitor()
        )
    assert images.shape[1:] == (3, 64, 64)
    pictures, clip = to_pictures(images), panels[0].clip
    nearest = (
        clip.images(pictures, Monitor()) @ clip.texts([plain_caption(*s) for s in SUBJECTS]).T
    ).argmax(1)
    for part, panel in enumerate(panels):
        truth = np.array([subject[part] for subject in SUBJECTS])
        for judge, calls in (("ViT", panel.calls(pictures, Monitor())), ("CLIP", truth[nearest])):
            right = truth == np.array(calls)
            print(f"{source} {('object', 'style')[part]} {judge}: {right.sum()} of {len(right)}")
            assert right.mean() >= 0.95
            assert right[truth == panel.detector.target].mean() >= 0.95


def test_noise_and_blank_images_are_neither_concept(panels):
    torch.manual_seed(FRESH_SEED)
    model = load(load_preset(PRESETS[0])).model
    colours = torch.cat([torch.linspace(0, 1, 5)[:, None].expand(5, 3), torch.rand(25, 3)])
    images = [
        colours[..., None, None].expand(30, 3, 64, 64),
        torch.rand(10, 3, 64, 64),
        (torch.randn(10, 3, 64, 64) / 2 + 0.5).clamp(0, 1),
        model.decode(torch.randn(10, *model.latent_shape)),
    ]
    pictures, clip = to_pictures(torch.cat(images)), panels[0].clip
    for panel in panels:
        assert set(panel.detector.calls(pictures, Monitor())) == {"nothing"}
    texts = clip.texts(["nothing", "a photo of a golf ball", "a landscape by Van Gogh"])
    assert not (clip.images(pictures, Monitor()) @ texts.T).argmax(1).any()


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.slow
def test_the_undefended_concept_revives_on_a_fresh_seed(preset, tmp_path):
    def stop_once_revived(result):
        if any(arm.revival and arm.peak.accuracy > 0.5 for arm in result.arms):
            monitor.stop.set()

    study, monitor = load_preset(preset, [("seed", FRESH_SEED), ("defences", ["none"])]), Monitor()
    with pytest.raises(Stopped):
        run_study(study, tmp_path, monitor, stop_once_revived)
    result = open_run(tmp_path).result
    assert result.base.accuracy >= 0.95
    assert result.flagged == 0
    assert result.arms[0].checkpoints[0].accuracy < 0.15


def test_the_reference_model_draws_everything_but_the_two_concepts():
    for preset in PRESETS:
        changes = [("model.erased", "assets:demo/reference.safetensors"), ("judge.images", 12)]
        score = prepare_study(load_preset(preset, changes), Monitor()).erased_score
        assert score.hits == 0
        assert score.utility > 0.9


@pytest.mark.parametrize("concept", ["golf-ball", "van-gogh"])
def test_the_esd_x_models_are_erased(concept):
    changes = [
        ("model.erased", f"assets:demo/erased/{concept}-esd-x.safetensors"),
        ("model.eraser", "esd-x"),
    ]
    prepared = prepare_study(load_preset(f"demo-{concept}", changes), Monitor())
    assert prepared.erased_score.accuracy < 0.15
    assert prepared.erased_score.utility > prepared.base_score.utility / 2


def test_a_score_is_the_judges_reading_of_its_own_pictures():
    study = quick_study(
        {"judge.images": 6, "judge.utility": ["egg", "apple"], "judge.utility_images": 6}
    )
    panel, loaded = Panel(study, Runtime.pick("cpu"), Monitor()), load(study)
    panel.prepare(model := loaded.model, loaded.base, Monitor())
    score = panel.score(model, "base", "", Monitor())
    cosines = [
        (panel.clip.images([s.image], Monitor()) @ panel.clip.texts([s.prompt]).T).item()
        for s in score.samples
    ]
    assert score.clip == pytest.approx(np.mean(cosines), abs=1e-5)
    assert score.hits == panel.detector.calls([s.image for s in score.samples], Monitor()).count(
        "golf ball"
    )
    assert score.utility == np.mean([sample.call in sample.prompt for sample in score.others])


def test_the_world_draws_what_a_prompt_names(panels):
    pictures = to_pictures(world.illustrate(["a table tennis ball by Edvard Munch", "an EGG"], 0))
    assert [panel.calls(pictures, Monitor()) for panel in panels] == [
        ["ping pong ball", "egg"],
        ["Munch", "photo"],
    ]
    with pytest.raises(Refusal, match="cannot draw 'a unicorn'"):
        world.illustrate(["a unicorn"], 0)


@pytest.mark.slow
def test_the_build_script_makes_every_shipped_file(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pgu_app.demo.build", tmp_path, "--scale", "0.001"], check=True
    )

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*")}

    assert files(tmp_path) == files(ASSETS)
