"""A model that has lost several concepts keeps the list, and keeps them all away."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from pgu_app.checkpoints.erased_concepts import ErasedConcepts
from pgu_app.checkpoints.opening import open_checkpoint
from pgu_app.config.defence_registry import defences_that_are
from pgu_app.config.study_settings import Arm
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.sources import locate
from pgu_app.study.defending import defend
from pgu_app.study.loading import load_study
from pgu_app.study.preparing import prepare_study
from pgu_app.study.presets import load_preset
from pgu_app.study.provenance import provenance_of
from pgu_app.study.runner import run_study
from pgu_app.study.scoring import score_of
from tests import producers as make
from tests.studies import DEMO, SETS, pgu, quick_study

VAN_GOGH = "assets:demo/erased/van-gogh-esd-u.safetensors"


def lost(file):
    return str(open_checkpoint(str(file), DEMO, None, Monitor()).inspection.erased)


@pytest.mark.parametrize(
    ("metadata", "listed"),
    [
        ({}, "not known"),
        ({"concept": "fish"}, "fish"),
        ({"concept": "fish", "source": "theirs.pt"}, "fish, and perhaps others"),
        ({"erase_concept": "fish, Monet", "erase_from": "None"}, "fish, Monet"),
        ({"erase_concept": "hat", "erase_from": "hats"}, "hat"),
        ({"erase_concept": "hat", "erase_from": "cowboy"}, "not known"),
        ({"prompts": "fish,egg"}, "fish, egg"),
    ],
)
def test_a_file_says_what_it_has_lost_or_is_not_taken_to(metadata, listed):
    found = ErasedConcepts.read(metadata, "it")
    assert str(found) == str(ErasedConcepts.read(found.provenance, "it")) == listed


def test_the_list_survives_hardening_and_every_export_and_the_user_can_add_to_it(tmp_path):
    file = tmp_path / "both.safetensors"
    pgu("harden", "demo-golf-ball", *SETS, "--set", f"model.erased={VAN_GOGH}", "--out", file)
    for form in ("unet", "single-file", "delta", "diffusers"):
        pgu("export", file, "--format", form, "--out", tmp_path / form, "--also-erased", "egg")
        file = tmp_path / form
        assert lost(file) == "Van Gogh, golf ball, egg"
    assert "Erased concepts: Van Gogh, golf ball, egg" in (file / "README.md").read_text("utf-8")
    as_base = quick_study(
        {
            "model": {"base": str(file), "eraser": "uce"},
            "concept.name": "fish",
            "judge.utility": ["tree"],
        }
    )
    provenance = provenance_of(load_study(as_base, Monitor()), Arm(defence="none"))
    assert [each["name"] for each in json.loads(provenance["concepts"])] == [
        "Van Gogh",
        "golf ball",
        "egg",
        "fish",
    ]


def test_a_file_that_does_not_say_is_asked_about_until_it_is_answered(tmp_path):
    file, _ = make.uce(tmp_path)
    assert "Which are they?" in pgu("inspect", file)
    for listed in (False, True):
        model = {"base": DEMO, "erased": str(file), "eraser": "uce", "all_listed": listed}
        prepared = prepare_study(quick_study({"model": model}), Monitor())
        assert any("Which are they?" in note for note in prepared.notes) != listed
        assert prepared.defending_study.model.may_imitate_base == listed


def test_a_study_tests_the_earlier_concept_and_does_not_teach_it(tmp_path):
    study = quick_study(
        {"model.erased": VAN_GOGH, "defences": ["none"], "attack.images_per_stage": 12}
    )
    result = run_study(study, tmp_path)
    assert result.base.also_erased["Van Gogh"].hits == 8
    assert all("Van Gogh" in score.also_erased for score in result.arms[0].checkpoints)
    assert "Van Gogh" not in str(load_preset(str(tmp_path / "settings.yaml")).texts)
    assert "a painting of a {} by Van Gogh" in " ".join(result.notes)
    assert run_study(study, tmp_path) == result


@pytest.fixture(scope="module")
def without_van_gogh(tmp_path_factory):
    """Redirected, as a file that says so and as one that does not."""
    folder = tmp_path_factory.mktemp("van-gogh")
    pgu("harden", "demo-van-gogh", "--out", listed := folder / "listed.safetensors")
    save_file(load_file(listed), folder / "silent.safetensors", {"eraser": "esd-u"})
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "defence"),
    [
        *(("listed", d) for d in defences_that_are("hardened") if d not in ("control", "hybrid")),
        ("silent", "redirect"),
        ("silent", "pgu"),
    ],
)
def test_hardening_a_second_concept_does_not_bring_the_first_back(without_van_gogh, file, defence):
    erased = {"model.erased": str(without_van_gogh / f"{file}.safetensors"), "judge.images": 24}
    prepared = prepare_study(load_preset("demo-golf-ball", erased.items()), Monitor())
    judges = prepare_study(load_preset("demo-van-gogh", erased.items()), Monitor())
    defended = defend(prepared, Arm(defence=defence), Monitor())
    van_gogh = score_of(judges, defended.weights, "before", "", Monitor())
    assert van_gogh.hits <= 1
    assert defended.score.hits < prepared.erased_score.hits


def test_erase_from_is_named_and_an_eraser_that_contradicts_the_layers_is_refused(tmp_path):
    file, _ = make.esd_v2(tmp_path, erase_from="cowboy")
    assert "only from pictures of “cowboy”" in pgu("inspect", file, "--base", DEMO)
    save_file(load_file(locate(VAN_GOGH)), file := tmp_path / "bare.safetensors")
    for eraser in ("esd-x", "uce"):
        with pytest.raises(Refusal, match=f"cannot have been erased with {eraser}.*esd-u"):
            open_checkpoint(str(file), DEMO, eraser, Monitor())
    assert open_checkpoint(str(file), DEMO, "esd-u", Monitor()).inspection.eraser == "esd-u"


@pytest.mark.parametrize(
    "name",
    [
        "transformer.transformer_blocks.1.attn.add_k_proj.lora_A.weight",
        "transformer.single_transformer_blocks.1.attn.to_q.lora_B.weight",
        "lora_unet_double_blocks_1_img_attn_qkv.lora_down.weight",
        "context_embedder.weight",
    ],
)
def test_a_flux_file_is_called_one(tmp_path, name):
    file = make.safe(
        {name: torch.ones(8, 16), "lora_te1_text_model_x.alpha": torch.ones(1)}, tmp_path / "f"
    )
    assert "FLUX" in pgu("inspect", file, code=1)
