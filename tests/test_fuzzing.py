"""Damaged checkpoints, presets and caption tables are read or refused, and nothing else."""

import io
from contextlib import suppress

import pytest
import torch
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.torch import save

from pgu_app.checkpoints.opening import open_checkpoint
from pgu_app.checkpoints.tensor_files import read_file
from pgu_app.config.yaml_files import dump_preset
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.images.caption_tables import read_table
from pgu_app.sources import ROOT
from pgu_app.study.presets import load_deletion, load_preset

many = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
PIECES = [
    b"",
    b"\0",
    b"\xff",
    b'"',
    b"\n",
    b": ",
    b"{",
    b"[",
    b"&a ",
    b"*a",
    b"!!x ",
    b"? ",
    b"9" * 30,
    b"-",
    b",",
]
edits = st.lists(
    st.tuples(
        st.integers(0, 10**4), st.integers(0, 4), st.sampled_from(PIECES) | st.binary(max_size=2)
    ),
    min_size=1,
    max_size=3,
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.text(max_size=3) | st.integers(), inner, max_size=2)
    ),
    max_leaves=3,
)


def damaged(data, changes):
    for at, length, piece in changes:
        at = at * len(data) // 10**4
        data = data[:at] + piece + data[at + length :]
    return data


def pickled(tensors, **options):
    torch.save(tensors, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@many
@given(
    edits,
    st.sampled_from([save, pickled, lambda t: pickled(t, _use_new_zipfile_serialization=False)]),
)
def test_checkpoints(tiny, tmp_path_factory, changes, write):
    path = tmp_path_factory.mktemp("fuzz") / "model.pt"
    path.write_bytes(damaged(write({"conv_out.bias": torch.ones(4)}), changes))
    with suppress(Refusal):
        read_file(path)
        weights = open_checkpoint(str(path), str(tiny), "other", Monitor()).weights
        assert all(each.isfinite().all() for each in weights.values())


@many
@given(edits, st.sampled_from([("demo-golf-ball", load_preset), ("demo-delete", load_deletion)]))
def test_presets(tmp_path, changes, kind):
    (name, load), path = kind, tmp_path / "preset.yaml"
    path.write_bytes(damaged((ROOT / "presets" / f"{name}.yaml").read_bytes(), changes))
    try:
        found = load(str(path))
    except Refusal:
        return
    path.write_text(dump_preset(found), encoding="utf-8")
    assert load(str(path)) == found


@many
@given(
    st.sampled_from(["extends", "format", "model", "concept", "defences", "sweep", "attack"]),
    values,
)
def test_any_value_in_a_presets_section(tmp_path, key, value):
    (path := tmp_path / "preset.yaml").write_text(
        yaml.safe_dump({"extends": "demo-van-gogh", key: value})
    )
    with suppress(Refusal):
        assert load_preset(str(path)).concept.name == "Van Gogh"


@many
@given(edits, st.booleans())
def test_caption_tables(changes, is_csv):
    table = (
        b'file_name,text\na.png,"a, b"\n' if is_csv else b'{"file_name": "a.png", "text": ["a"]}\n'
    )
    with suppress(Refusal):
        for _, file, caption in read_table(
            damaged(2 * table, changes), "m.csv" if is_csv else "m.jsonl"
        ):
            assert file.strip() and caption.strip()


def test_a_preset_that_is_huge_or_unfolds_to_be_is_refused_at_once(tmp_path):
    levels = "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]\n" for n in range(12))
    for text in (f"l0: &l0 x\n{levels}description: *l12\n", "#" * 2 * 10**6, "a: &a [*a]"):
        (path := tmp_path / "preset.yaml").write_text(text)
        with pytest.raises(Refusal, match="too large"):
            load_preset(str(path))
