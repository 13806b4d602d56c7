import numpy as np
import pytest

from pgu_app.config.layer_sets import OUTSIDE_CROSS_ATTENTION
from pgu_app.config.study_settings import Arm
from pgu_app.events import Monitor
from pgu_app.models.layers import layers_of
from pgu_app.study.advisor.retain_sets import coverage_of, retain_set
from pgu_app.study.preparing import prepare_study
from tests import algorithm_one
from tests.studies import SETS, pgu


def test_coverage_is_the_erased_concepts_energy_inside_the_plain_cgs(tiny_study):
    prepared = prepare_study(tiny_study, Monitor())
    layers = layers_of(prepared.model.unet, OUTSIDE_CROSS_ATTENTION)
    retained, erased = (
        algorithm_one.covariances(layers, retain_set(prepared, names, Monitor()).passes())
        for names in (tiny_study.retain.visual, ("golf ball",))
    )
    shares = coverage_of(prepared, Arm(defence="pgu"), Monitor()).shares
    for name, covariance in erased.items():
        m = algorithm_one.basis(retained[name], 0.7)
        assert shares[name] == pytest.approx(
            np.trace(m.T @ covariance @ m) / np.trace(covariance), abs=1e-3
        )


def test_the_advisor_puts_an_alias_first_and_refuses_the_concept_itself():
    lines = pgu("advise", "demo-golf-ball", *SETS, "--words", "dimpled  ball,").splitlines()
    first = lines[lines.index("Visual  Semantic  Concept") + 1].split(maxsplit=2)
    assert first[2] == "dimpled ball"
    assert min(map(float, first[:2])) > 0.9
    assert "names the erased" in pgu(
        "advise", "demo-golf-ball", *SETS, "--words", "Golf-balls", code=1
    )
