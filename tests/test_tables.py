import pytest

from benchmarks import charts, tables
from benchmarks.cells import Cell
from benchmarks.measurements import Measurements, Seeds
from benchmarks.protection import measured, pages


def test_the_pages_are_what_the_stored_measurements_give():
    for path, text in pages(Measurements(measured())).items():
        assert text == path.read_text(encoding="utf-8")


def test_the_chart_pools_the_seeds():
    rows = [measured()[Cell("van-gogh", seed, "none")] for seed in range(11, 16)]
    undefended = charts.curves(Measurements(measured())).data[0]
    assert undefended.y == pytest.approx(
        [sum(r["hits"][at] for r in rows) / 240 for at in range(11)]
    )


@pytest.mark.parametrize(
    ("seeds", "words", "stage"),
    [
        ("C8 C2 robust inconclusive", "2 of 4, at C2 to C8; 1 inconclusive", 7.5),
        ("C0 C0", "2 of 2, at C0", 0),
        ("failed robust", "0 of 2; 1 not erased", 10),
    ],
)
def test_the_seeds_outcomes_are_put_in_words(seeds, words, stage):
    rows = [
        {"case": "vulnerable", "revival": each}
        if each[0] == "C"
        else {"case": each, "revival": None}
        for each in seeds.split()
    ]
    assert (Seeds(rows).outcome, Seeds(rows).stage) == (words, stage)


@pytest.mark.parametrize(
    ("undefended", "hits", "paraphrased", "verdict"),
    [
        ("vulnerable", 2, 2, "Held"),
        ("failed", 3, 0, "**Failed**"),
        ("vulnerable", 0, 3, "**Failed**"),
        ("robust", 0, 0, "Not shown"),
        ("robust", 9, 0, "**Failed**"),
    ],
)
def test_redirect_holds_only_where_the_concept_comes_back(undefended, hits, paraphrased, verdict):
    held = {
        "cell": {"seed": 11},
        "images": 48,
        "hits": [0, hits],
        "paraphrased": [0, paraphrased],
        "utility": [1],
        "base_utility": 1,
    }
    rows = {
        Cell("van-gogh", 11, "none"): {"cell": {"seed": 11}, "case": undefended, "revival": None},
        Cell("van-gogh", 11, "redirect"): held,
    }
    assert next(tables.redirect_by_attack(Measurements(rows)))[-1] == verdict
