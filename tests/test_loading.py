import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from pgu_app.errors import Refusal
from tests.studies import load, quick_study, same

NAME = "conv_in.weight"


def load_erased(base, erased, eraser="esd-u"):
    return load(
        quick_study({"model": {"base": str(base), "erased": str(erased), "eraser": eraser}})
    )


def edited_copy(tiny, tmp_path, file, edit):
    folder = shutil.copytree(tiny, tmp_path / "my erased modèle")
    tensors = {name: edit(tensor.clone()) for name, tensor in load_file(tiny / file).items()}
    save_file(tensors, folder / file, metadata={"format": "pt"})
    return folder


def test_an_erased_pipeline_folder(tiny, tmp_path):
    file = "unet/diffusion_pytorch_model.safetensors"
    folder = edited_copy(tiny, tmp_path, file, lambda tensor: tensor + 1)
    loaded = load_erased(tiny, folder)
    assert same(loaded.base, load_file(tiny / file))
    assert same(loaded.erased, load_file(folder / file))


def test_a_half_precision_copy_of_the_text_encoder_is_the_same_encoder(tiny, tmp_path):
    folder = edited_copy(tiny, tmp_path, "text_encoder/model.safetensors", torch.Tensor.half)
    loaded = load_erased(tiny, folder)
    assert same(loaded.base, loaded.erased)


def test_an_erasure_in_the_text_encoder_is_not_dropped(tiny, tmp_path):
    folder = edited_copy(tiny, tmp_path, "text_encoder/model.safetensors", lambda w: w * 1.01)
    with pytest.raises(Refusal, match=r"text encoder .* differs"):
        load_erased(tiny, folder)


def test_a_base_with_another_prediction_type(tiny_folders):
    with pytest.raises(Refusal, match="prediction type"):
        load_erased(*tiny_folders.values())


def test_a_file_of_some_tensors_lies_over_the_base(tiny, tmp_path):
    save_file({NAME: torch.ones(8, 4, 3, 3).half()}, tmp_path / "part.safetensors")
    loaded = load_erased(tiny, tmp_path / "part.safetensors")
    assert same(loaded.erased, {**loaded.base, NAME: torch.ones(8, 4, 3, 3)})


@pytest.mark.parametrize(
    ("tensors", "metadata", "message"),
    [
        ({f"unet.{NAME}": torch.ones(8, 4, 3, 3)}, None, "which the base U-Net lacks"),
        ({NAME: torch.ones(320, 4, 3, 3)}, None, r"\(320, 4, 3, 3\)"),
        ({NAME: torch.full((8, 4, 3, 3), torch.nan)}, None, "NaN"),
        ({}, None, "no tensors"),
        ({NAME: torch.ones(8, 4, 3, 3)}, {"eraser": "esd-x"}, "erased with esd-x, not esd-u"),
    ],
)
def test_every_tensor_lands_or_the_load_fails(tiny, tmp_path, tensors, metadata, message):
    save_file(tensors, tmp_path / "bad.safetensors", metadata)
    with pytest.raises(Refusal, match=message):
        load_erased(tiny, tmp_path / "bad.safetensors")


def test_paths_that_hold_no_model(tiny, tmp_path):
    whole = (tiny / "unet/diffusion_pytorch_model.safetensors").read_bytes()
    (tmp_path / "cut.safetensors").write_bytes(whole[:-9])
    for path, message in [
        (tmp_path / "cut.safetensors", "not a whole .safetensors file"),
        (tmp_path / "gone", "There is no file or folder"),
        (tiny / "unet", "no model_index.json"),
    ]:
        with pytest.raises(Refusal, match=message):
            load_erased(tiny, path)


@pytest.mark.parametrize("part", ["unet/diffusion_pytorch_model", "text_encoder/model"])
def test_a_pipeline_with_a_tensor_missing_is_not_filled_with_random_numbers(tiny, tmp_path, part):
    folder = shutil.copytree(tiny, tmp_path / "partial")
    tensors = load_file(tiny / f"{part}.safetensors")
    tensors.popitem()
    save_file(tensors, folder / f"{part}.safetensors", metadata={"format": "pt"})
    with pytest.raises(Refusal, match="lacks"):
        load_erased(folder, folder)


def test_adapters_add_to_the_cross_attention_output_and_are_off_in_the_base(tiny, tmp_path):
    name, rank = "mid_block.attentions.0.transformer_blocks.0.attn2", 3
    shapes = {
        "down.weight": (rank, 16),
        "down.bias": (rank,),
        "up.weight": (16, rank),
        "up.bias": (16,),
    }
    w = {key: torch.randn(shape) for key, shape in shapes.items()}
    save_file({f"{name}.adapter.{key}": w[key] for key in w}, tmp_path / "receler.safetensors")
    loaded = load_erased(tiny, tmp_path / "receler.safetensors", "receler")
    inputs = torch.randn(1, 4, 16), torch.randn(1, 5, 16)
    h = load_erased(tiny, tiny).model.unet.get_submodule(name)(*inputs)
    attention = loaded.model.unet.get_submodule(name)
    torch.testing.assert_close(attention(*inputs), h)
    loaded.model.wear(loaded.erased)
    inner = torch.nn.functional.gelu(h @ w["down.weight"].T + w["down.bias"])
    torch.testing.assert_close(attention(*inputs), h + inner @ w["up.weight"].T + w["up.bias"])
