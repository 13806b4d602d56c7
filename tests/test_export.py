import hashlib
import json
import shutil

import pytest
import torch
from diffusers import StableDiffusionPipeline
from safetensors.torch import load_file

from pgu_app.checkpoints.export import export
from pgu_app.checkpoints.weights import select
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.sources import locate
from tests import producers as make
from tests.studies import DEMO, pgu, same
from tests.test_checkpoints import loaded, opened

NAMES = {
    "diffusers": "out",
    "unet": "out.pt",
    "delta": "d.safetensors",
    "single-file": "s.safetensors",
}
DROPS_THE_ERASURE = {
    make.lightning_with_ema: {"unet"},
    make.advunlearn: {"unet"},
    make.advunlearn_folder: {"unet"},
    make.receler: {"unet", "single-file"},
}


def exported(path, form, out, code=0):
    return pgu("export", path, "--base", DEMO, "--format", form, "--out", out, code=code)


@pytest.mark.parametrize("producer", make.PRODUCERS, ids=lambda producer: producer.__name__)
def test_every_format_goes_out_and_comes_back_tensor_for_tensor(tmp_path, producer):
    first = opened(producer(tmp_path)[0])
    for form, name in NAMES.items():
        arguments = first.base, first.weights, form, tmp_path / name, first.provenance, Monitor()
        if form in DROPS_THE_ERASURE.get(producer, ()):
            with pytest.raises(Refusal, match="would drop the erasure"):
                export(*arguments)
            assert not (tmp_path / name).exists()
            continue
        export(*arguments)
        again = opened(tmp_path / name)
        assert same(again.weights, first.weights)
        assert again.provenance["origin_sha256"] == first.inspection.sha256
        assert again.inspection.eraser == first.inspection.eraser


def test_plain_diffusers_and_torch_read_the_exports(tmp_path):
    path, changes = make.compvis(tmp_path)
    for form, name in NAMES.items():
        exported(path, form, tmp_path / name)
    folder = StableDiffusionPipeline.from_pretrained(tmp_path / "out")
    assert folder("an egg", num_inference_steps=2).images[0].size == (64, 64)
    single = StableDiffusionPipeline.from_single_file(
        tmp_path / "s.safetensors", config=str(locate(DEMO)), local_files_only=True
    )
    for pipeline in (folder, single):
        assert same(pipeline.unet.state_dict(), changes)
        for part in ("text_encoder", "vae"):
            assert same(getattr(pipeline, part).state_dict(prefix=f"{part}."), make.state(part))
    folder.unet.load_state_dict(torch.load(tmp_path / "out.pt"))
    provenance = json.loads((tmp_path / "out" / "provenance.json").read_bytes())
    assert provenance["source_sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert str(tmp_path) not in str(provenance)


def test_a_delta_holds_only_what_differs_and_fits_only_its_base(tmp_path):
    changes = make.altered(make.parameters(make.keys_and_values))
    whole = make.pickled(make.state("unet") | changes, tmp_path / "whole.pt")
    exported(whole, "delta", delta := tmp_path / "delta.safetensors")
    assert same(load_file(delta), changes)
    assert opened(delta, shutil.copytree(locate(DEMO), tmp_path / "moved")).inspection.loaded
    with pytest.raises(Refusal, match=f"holds changes to {DEMO}"):
        opened(delta, make.mace(tmp_path)[0])


def test_plain_diffusers_loads_receler_with_its_adapters_or_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr("diffusers.utils.dynamic_modules_utils.HF_MODULES_CACHE", str(tmp_path))
    path, _ = make.receler(tmp_path)
    assert "trust_remote_code=True" in exported(path, "diffusers", tmp_path / "out")
    with pytest.raises(ValueError, match="custom code"):
        StableDiffusionPipeline.from_pretrained(tmp_path / "out")
    theirs = StableDiffusionPipeline.from_pretrained(tmp_path / "out", trust_remote_code=True).unet
    ours, inputs = loaded(path), (torch.randn(1, 12, 8, 8), 500, torch.randn(1, 24, 64))
    assert not theirs(*inputs).sample.allclose(ours.model.unet(*inputs).sample)
    ours.model.set_weights(ours.erased.weights)
    torch.testing.assert_close(theirs(*inputs).sample, ours.model.unet(*inputs).sample)
    assert same(theirs.state_dict(), select(ours.erased.weights, "unet"))


def test_nothing_of_the_users_is_overwritten(tmp_path):
    path, _ = make.uce(tmp_path)
    before = path.read_bytes()
    for form, out, message in [
        ("delta", path, "never overwritten"),
        ("diffusers", tmp_path, "never overwritten"),
        ("unet", tmp_path / "TextEncoder.pt", "text encoder"),
        ("unet", tmp_path / "unet.safetensors", "is a .pt file"),
        ("delta", path / "below.safetensors", "could not be written"),
    ]:
        assert message in exported(path, form, out, code=1)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)
