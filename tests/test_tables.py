import pytest

from benchmarks import tables
from benchmarks.cells import Cell
from benchmarks.protection import measured
from pgu_app.sources import ROOT


def test_the_protection_page_is_what_the_stored_measurements_give():
    assert tables.render(measured()) == (ROOT / "docs/protection.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("undefended", "hits", "paraphrased", "verdict"),
    [
        ("vulnerable", 2, 2, "met"),
        ("failed", 3, 0, "**missed**"),
        ("vulnerable", 0, 3, "**missed**"),
        ("robust", 0, 0, "not shown"),
        ("robust", 9, 0, "**missed**"),
    ],
)
def test_redirects_target_counts_only_where_the_concept_comes_back(
    undefended, hits, paraphrased, verdict
):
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
    assert next(tables.Tables(rows).redirect())[-1] == verdict
