"""The benchmarks' baselines do the work that they are timed on. Nothing here is timed."""

import pytest

from benchmarks import speed
from pgu_app.events import Monitor
from pgu_app.study.preparing import prepare_study
from tests.studies import quick_study


def test_hardening_agrees_with_its_baseline(tiny):
    changes = {"harden.steps": 2, "harden.samples": 6, "esd.sampler.steps": 3, "harden.lr": 1e-3}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(speed, "EXACT", 0)
        rows = dict(speed.hardening(speed.study_of(tiny, changes), phase_two=True))
    assert rows["cgs"]["k_error"] == 0
    assert rows["cgs"]["energy_error"] < 1e-4
    assert rows["harden"]["change_inside_cgs"] < 1e-3


def test_the_plain_pipeline_scores_a_model_as_we_do():
    prepared = prepare_study(quick_study({"attack.curriculum": ["egg"]}), Monitor())
    row = speed.attacking(prepared, [prepared.base.weights, prepared.erased])
    expected = [prepared.base_score.hits, prepared.erased_score.hits]
    assert [curve[0] for curve in row["plain"]] == [curve[0] for curve in row["hits"]] == expected
    assert expected[0] > expected[1]
