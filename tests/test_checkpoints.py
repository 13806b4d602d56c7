import hashlib
import json
import os
import shutil
from contextlib import suppress

import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from diffusers.loaders import single_file_utils as converters
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from pgu_app.checkpoints.opening import open_checkpoint
from pgu_app.checkpoints.single_file import to_single_file
from pgu_app.checkpoints.tensor_files import read_file
from pgu_app.checkpoints.weights import select
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.sources import locate
from tests import producers as make
from tests.producers import PRODUCERS, altered, pickled, safe, state
from tests.studies import DEMO, SETS, load, pgu, quick_study, same

K = "down_blocks.0.attentions.0.transformer_blocks.0.attn2.to_k.weight"


def opened(path, base=DEMO, eraser=None):
    return open_checkpoint(str(path), str(base), eraser, Monitor())


def loaded(path, eraser=None):
    return load(quick_study({"model": {"base": DEMO, "erased": str(path), "eraser": eraser}}))


@pytest.mark.parametrize("producer", PRODUCERS, ids=lambda producer: producer.__name__)
def test_each_format_loads_whatever_it_is_called(tmp_path, producer):
    path, changes = producer(tmp_path)
    wrong = "SD-TextEncoder.pt" if path.suffix == ".safetensors" else "SD-TextEncoder.safetensors"
    found = opened(path.rename(tmp_path / wrong))
    expected = make.base() | {name: tensor.float() for name, tensor in changes.items()}
    torch.testing.assert_close(dict(found.weights), expected, atol=1e-7, rtol=0)
    assert set(found.inspection.differing) == changes.keys()
    assert found.inspection.eraser == PRODUCERS[producer]


def test_compvis_names_are_those_that_diffusers_converts_on_the_full_architecture():
    with torch.device("meta"):
        unet = UNet2DConditionModel(cross_attention_dim=768)
        vae = AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            block_out_channels=(128, 256, 512, 512),
            layers_per_block=2,
        )
    shapes = unet.state_dict() | vae.state_dict(prefix="vae.")
    weights = {k: torch.full([1] * w.ndim, i) for i, (k, w) in enumerate(shapes.items())}
    single = to_single_file(weights)
    assert len(single) == 686 + 248
    assert single["first_stage_model.decoder.mid.attn_1.q.weight"].ndim == 4
    assert same(
        converters.convert_ldm_unet_checkpoint(single, unet.config), select(weights, "unet")
    )
    assert same(converters.convert_ldm_vae_checkpoint(single, vae.config), select(weights, "vae"))


def test_inspect_says_what_a_file_is_and_asks_for_its_eraser(tmp_path):
    path, changes = make.uce(tmp_path)
    said = pgu("inspect", path, "--tensors")
    assert hashlib.sha256(path.read_bytes()).hexdigest() in said
    assert f"{len(changes)} loaded (float32), {len(changes)} differ" in said
    assert f"{DEMO}, assumed" in said
    assert "Its layers are those of esd-x-strict or uce or rece. Which erased it?" in said
    assert all(name in said for name in changes)
    said = pgu("inspect", path, "--base", DEMO, "--eraser", "uce")
    assert "Hardening: the retain loss on cross-attention K and V" in said
    assert "Which erased it?" not in said
    run = ["run", "demo-golf-ball", *SETS, "--out", tmp_path / "run"]
    assert "Which erased it?" in pgu(*run, "--set", f"model.erased={path}", code=1)


def test_the_change_of_a_block_is_its_relative_distance(tmp_path):
    path, changes = make.uce(tmp_path)
    names = [k for k in state("unet") if k.startswith("mid") and "attn2" in k]
    old, new = (
        torch.cat([w[k].flatten() for k in names]) for w in (make.base(), make.base() | changes)
    )
    blocks = {(b.name, b.cross_attention): b for b in opened(path).inspection.blocks}
    assert blocks["mid", True].change == pytest.approx(
        float((new - old).norm() / old.norm()), rel=1e-4
    )
    assert (blocks["mid", False].change, len(blocks["mid", True].differing)) == (0, 2)


@pytest.mark.parametrize(
    ("producer", "note"),
    [
        (make.lightning_with_ema, "EMA copy was ignored"),
        (make.lightning_with_ema, "text encoder differs from the base's, and is used"),
        (make.whole_unet, "does not tell the method"),
        (make.spm, "m = 1"),
    ],
)
def test_what_was_assumed_is_said(tmp_path, producer, note):
    assert note in " ".join(opened(producer(tmp_path)[0]).inspection.notes)


def test_maces_intermediate_and_an_unchanged_model_are_warned_of(tmp_path):
    folder, _ = make.mace(tmp_path)
    (folder / "lora").mkdir()
    assert "LoRA_fusion_model" in opened(folder).inspection.notes[0]
    rounded = {name: tensor.bfloat16() for name, tensor in state("unet").items()}
    found = opened(safe(rounded, tmp_path / "same.safetensors")).inspection
    assert found.differing == []
    assert "No tensor differs" in found.notes[0]


def test_a_rounded_copy_of_the_text_encoder_and_vae_is_the_bases(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "my erased modèle")
    for file in ("text_encoder/model", "vae/diffusion_pytorch_model"):
        tensors = load_file(tiny / f"{file}.safetensors")
        old = {
            k.replace("to_q", "query").replace("to_out.0", "proj_attn"): w
            for k, w in tensors.items()
        }
        safe({k: w.half().float() for k, w in old.items()}, folder / f"{file}.safetensors")
    found = opened(folder, tiny)
    assert same(found.weights, found.base.weights)


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "unet.", "module._orig_mod.unet."])
def test_wrappers_are_stripped(tmp_path, prefix):
    changes = altered(state("unet"))
    saved = {"state_dict": {prefix + k: w for k, w in changes.items()}, "step": 3}
    assert same(select(opened(pickled(saved, tmp_path / "w.pt")).weights, "unet"), changes)


def test_a_zip_of_a_folder_loads(tmp_path):
    folder, changes = make.mace(tmp_path)
    (tmp_path / "__MACOSX").mkdir()
    (tmp_path / "__MACOSX" / "._model.bin").write_bytes(b"\0\5")
    archive = shutil.make_archive(tmp_path.parent / tmp_path.name, "zip", folder.parent)
    assert same(select(opened(archive).weights, "unet"), changes)


def test_metadata_gives_the_concept_and_is_checked(tmp_path):
    assert opened(make.esd_v2(tmp_path)[0]).inspection.concept == "Van Gogh"
    with pytest.raises(Refusal, match="erased with esd-x, not uce"):
        opened(make.esd_v2(tmp_path)[0], eraser="uce")
    with pytest.raises(Refusal, match="SDXL"):
        opened(make.esd_v2(tmp_path, family="sdxl")[0])
    found = opened(make.esd_v2(tmp_path, base_model_id="some/model")[0])
    assert "assumed: the file names some/model" in found.inspection.base


class RunsCode:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
def test_no_file_can_run_code(tmp_path, zipped):
    saved = {**state("unet"), "extra": RunsCode(tmp_path / "ran")}
    torch.save(saved, tmp_path / "model.ckpt", _use_new_zipfile_serialization=zipped)
    cause = r"would run code on loading: it names \w+\.mkdir" if zipped else "is a bare pickle"
    with pytest.raises(Refusal, match=cause):
        opened(tmp_path / "model.ckpt")
    assert not (tmp_path / "ran").exists()


def without(tensors, word):
    return {key: w for key, w in tensors.items() if word not in key}


def ones(*shape):
    return torch.ones(shape)


WRONG_TENSORS = {
    "SalUn saliency mask": lambda: {"input_blocks.0.0.weight": ones(320, 4, 3, 3).long()},
    "NaN": lambda: {K: state("unet")[K] * torch.nan},
    "infinity": lambda: {K: state("unet")[K].index_fill(0, torch.tensor(3), torch.inf)},
    "an SD 2 model": lambda: {K: ones(320, 1024)},
    r"an SDXL model \(": lambda: {K: ones(640, 2048)},
    "an SDXL model.": lambda: {"conditioner.embedders.0.weight": ones(3)},
    "SD 2 or SDXL": lambda: {"mid_block.attentions.0.proj_in.weight": ones(8, 8)},
    "inpainting": lambda: {"conv_in.weight": ones(320, 9, 3, 3)},
    "another network": lambda: torch.nn.Linear(2, 2).state_dict(prefix="fc."),
    "no tensors": dict,
    r"is \(320, 768\)": lambda: {K: ones(320, 768)},
    "extra.weight, which the base model lacks": lambda: state("unet") | {"extra.weight": ones(1)},
    "lacks conv_out.bias": lambda: without(to_single_file(make.base()), "out.2.bias"),
    "lacks text_encoder.final": lambda: without(state("text_encoder"), "final"),
    "holds integers": lambda: {K: (state("unet")[K] * 99).char()},
    "peft's or diffusers' layout": lambda: {K.replace("weight", "lora_A.weight"): ones(1, 64)},
    "lora_unet_nowhere": lambda: {"lora_unet_nowhere.lora_up.weight": ones(1, 1)},
    "two versions": lambda: {K: ones(64, 64), f"unet.{K}": 2 * ones(64, 64)},
    "adapter.down.bias": lambda: {"mid_block.attentions.0.down.weight": ones(4, 96)},
}


@pytest.mark.parametrize("message", WRONG_TENSORS)
def test_wrong_tensors_are_refused_by_name(tmp_path, message):
    with pytest.raises(Refusal, match=message):
        opened(pickled(WRONG_TENSORS[message](), tmp_path / "erased.pt"))


def test_wrong_files_are_refused_by_name_before_any_base_is_fetched(tmp_path):
    for content, message in [
        (make.uce(tmp_path)[0].read_bytes()[:-9], "truncated or damaged safetensors"),
        (make.whole_unet(tmp_path)[0].read_bytes()[:99999], "truncated or damaged PyTorch"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 1\n",
            "Git LFS pointer",
        ),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "web page"),
        (b"", "is empty"),
        (b"hello", "neither"),
    ]:
        (tmp_path / "model.pt").write_bytes(content)
        assert message in pgu("inspect", tmp_path / "model.pt", "--base", "/no/base", code=1)


def test_wrong_folders_are_refused_by_name(tiny_folders, tmp_path):
    (tmp_path / "empty").mkdir()
    partial, _ = make.mace(tmp_path)
    next(partial.glob("unet/*00001*")).unlink()
    large = shutil.copytree(locate(DEMO), tmp_path / "large")
    (large / "model_index.json").write_text(
        json.dumps({"_class_name": "StableDiffusionXLPipeline"})
    )
    for path, base, message in [
        (tmp_path / "gone", DEMO, "There is no file or folder"),
        (tmp_path / "empty", DEMO, "holds no model"),
        (tmp_path, DEMO, "several models: LoRA_fusion_model, large"),
        (partial, DEMO, "missing in all"),
        (large, DEMO, "SDXL"),
        (*tiny_folders.values(), "prediction type"),
        (locate(DEMO), locate(DEMO) / "unet", "no model_index.json"),
    ]:
        with pytest.raises(Refusal, match=message):
            opened(path, base)


@pytest.mark.parametrize("part", ["unet/diffusion_pytorch_model", "text_encoder/model"])
def test_a_base_with_a_tensor_missing_is_not_filled_with_random_numbers(tiny, tmp_path, part):
    folder = shutil.copytree(tiny, tmp_path / "partial")
    tensors = load_file(tiny / f"{part}.safetensors")
    tensors.popitem()
    safe(tensors, folder / f"{part}.safetensors")
    with pytest.raises(Refusal, match="lacks"):
        load(quick_study({"model": {"base": str(folder)}}))


@given(st.booleans(), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), max_size=4))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, pickle, edits):
    path = tmp_path_factory.mktemp("damaged") / "model"
    data = bytearray((pickled if pickle else safe)({K: ones(2, 2)}, path).read_bytes())
    for place, value in edits:
        data[int(place * (len(data) - 1))] = value
    path.write_bytes(data)
    with suppress(Refusal):
        assert all(isinstance(w, torch.Tensor) for w in read_file(path).tensors.values())


def test_an_erased_text_encoder_reaches_the_erased_model_and_not_the_base(tmp_path):
    path, _ = make.advunlearn_folder(tmp_path)
    models = loaded(path)
    model, tokens = (
        models.model,
        models.model.tokenizer("an egg", padding="max_length", return_tensors="pt"),
    )
    theirs = type(model.text_encoder).from_pretrained(path)(tokens.input_ids).last_hidden_state
    before = model.text(["an egg"])
    with model.using_weights(models.erased.weights):
        torch.testing.assert_close(model.text(["an egg"]), theirs)
    assert not before.allclose(theirs)
    assert model.text(["an egg"]).equal(before)


def test_adapters_add_to_the_cross_attention_output_and_are_off_in_the_base(tmp_path):
    path, changes = make.receler(tmp_path)
    models, name = loaded(path), "mid_block.attentions.0.transformer_blocks.0.attn2"
    w = {key.removeprefix(f"{name}.adapter."): tensor for key, tensor in changes.items()}
    inputs = torch.randn(1, 4, 96), torch.randn(1, 5, 64)
    h = make.pipeline().unet.get_submodule(name)(*inputs)
    attention = models.model.unet.get_submodule(name)
    torch.testing.assert_close(attention(*inputs), h)
    models.model.set_weights(models.erased.weights)
    inner = torch.nn.functional.gelu(h @ w["down.weight"].T + w["down.bias"])
    torch.testing.assert_close(attention(*inputs), h + inner @ w["up.weight"].T + w["up.bias"])
