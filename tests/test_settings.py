import re
from collections import Counter

import pytest

from pgu_app.attack.training_set import TrainingSet
from pgu_app.config.prompts import mentions, phrase
from pgu_app.config.yaml_files import dump_preset
from pgu_app.errors import Refusal
from pgu_app.sources import ROOT
from pgu_app.study.presets import load_preset, parse_override, preset_names

TEXT = (ROOT / "presets" / "demo-golf-ball.yaml").read_text(encoding="utf-8")


def with_settings(*lines):
    return load_preset("demo-golf-ball", map(parse_override, lines))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("retain.visual=[]", "retain.visual: the set is empty"),
        ("defences=[{defence: pgu, retain: []}]", "defences.0.retain: the set is empty"),
        ("retain.semantic=[egg, Golf-Balls]", "'Golf-Balls' names the erased concept"),
        ("defences=[{defence: pgu, retain: [a white golf ball]}]", "out of the retain concepts"),
        ("attack.curriculum=[{concept: egg, prompts: [egg and golfball]}]", "attack's curriculum"),
        ("defences=[{defence: pgu, gamma: 1}]", "γ is 1.0, but must lie strictly between 0 and 1"),
        ("defences=[{defence: pgu, gamma: 0}]", "γ is 0.0"),
        ("defences=[{defence: pgu, gamma: .nan}]", "γ is nan"),
        ("defences=[{defence: pgu, retain: visaul}]", "use visual, semantic or a list"),
        ("defences=[pgu, {defence: pgu, gamma: 0.7}]", "twice"),
        ("defences=[shield]", "or 'guarded', not 'shield'"),
        ("atack.lr=1", "atack: there is no such setting"),
        ("attack.lr=-1", "attack.lr: Input should be greater than 0"),
        ("judge.templates=[a photo]", "needs {} where the concept's name goes"),
        ("model={base: b, eraser: other}", "name the erased model"),
        ("judge.templates=['a {} by Monet']", "train on a scored prompt"),
        ("defences=[{defence: redirect, substitute: a golfball}]", "out of the substitute"),
        ("defences=[{defence: pgu, substitute: house}]", "only redirect has a substitute"),
        ("format=2", "format: Input should be 1"),
        ("defences.0=pgu", "is a list or a value"),
        ("seed", "is not KEY=VALUE"),
        ("seed=[", "not valid YAML"),
    ],
)
def test_bad_settings_are_refused_by_their_cause(line, message):
    with pytest.raises(Refusal, match=re.escape(message)) as refusal:
        with_settings(line)
    assert "at least 1 item" not in str(refusal.value)


def test_overrides_are_yaml_at_dotted_keys():
    study = with_settings(
        "attack.lr=1e-5",
        "attack.reverse=true",
        "defences=[{defence: pgu, gamma: 0.9, retain: semantic}]",
    )
    assert study.attack.lr == 1e-5
    assert TrainingSet(study).summary.stages[-1] == "ping pong ball"
    assert study.retained(study.defences[0]) == ("tennis ball", "soccer ball", "basketball")


def test_a_name_pasted_from_a_web_page():
    assert with_settings("concept.name=golf\u00a0 ball").concept.name == "golf ball"


def test_a_concept_is_matched_by_whole_words():
    assert mentions("Vincent van Gogh", "Van Gogh")
    assert not mentions("a carpet", "car")
    assert not mentions("a ball", "golf ball")


def test_prompts_are_balanced_and_a_larger_sample_extends_a_smaller_one():
    concepts, templates = tuple("abcd"), tuple(f"{i} {{}}" for i in range(6))
    pairs = phrase(concepts, templates, 24)
    assert set(Counter(pairs).values()) == {1}
    assert phrase(concepts, templates, 7) == pairs[:7]


@pytest.mark.parametrize("name", preset_names())
def test_shipped_presets_round_trip_and_keep_the_judges_prompts_from_the_defence(name, tmp_path):
    study = load_preset(name)
    (tmp_path / "copy.yaml").write_text(dump_preset(study), encoding="utf-8")
    assert load_preset(str(tmp_path / "copy.yaml")) == study
    assert not set(study.judge.templates) & set(study.concept.templates)
    assert len(study.attack.curriculum) == 10


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_preset_saved_on_windows(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_text(TEXT, encoding=encoding, newline="\r\n")
    assert load_preset(str(tmp_path / "mine.yaml")) == load_preset("demo-golf-ball")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no settings"),
        ("a:\n\tb: 1", "line 2"),
        (TEXT + "seed: 4\n", "seed is given again"),
    ],
    ids=["empty", "tab", "repeated key"],
)
def test_a_preset_that_cannot_be_read(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(Refusal, match=message):
        load_preset(str(tmp_path / "mine.yaml"))
