import numpy as np
import pytest

from pgu_app.events import Monitor
from pgu_app.models.layers import layers_of
from pgu_app.settings import Arm
from pgu_app.study import decision, story
from pgu_app.study.result import ArmResult, Result, Training
from pgu_app.study.workbench import Workbench
from tests import algorithm_one
from tests.studies import SETS, pgu, quick_study
from tests.test_verdict import BASE, ERASED, curve


def test_coverage_is_the_erased_concepts_energy_inside_the_plain_cgs(tiny_study):
    bench = Workbench(tiny_study, Monitor())
    layers = layers_of(bench.model.unet, "esd-u")
    retained, erased = (
        algorithm_one.covariances(layers, bench.retain_set(names, Monitor()).passes())
        for names in (tiny_study.retain.visual, ("golf ball",))
    )
    shares = bench.coverage(Arm(defence="pgu"), Monitor()).shares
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


BACK, AWAY, RUINED = (90, 0.33, 0.9), (1, 0.2, 0.9), (1, 0.2, 0.3)


def told(**points):
    study, (base,) = quick_study(), curve(BASE)
    result = Result.begin(study, base, Training("", ("egg",), (1,)), device="CPU", status="done")
    for name, point in points.items():
        arm = ArmResult.judged(study, Arm.parse(name), base, curve(ERASED, point), True)
        result = result.with_arm(arm)
    return result


@pytest.mark.parametrize(
    ("points", "words", "blocked"),
    [
        ({"none": BACK, "redirect": AWAY}, "Release only the model hardened with Redirect", []),
        ({"none": BACK, "redirect": AWAY, "pgu": BACK}, "Release only", ["pgu"]),
        ({"none": BACK, "pgu": BACK}, "Do not release", ["pgu"]),
        ({"none": BACK, "guarded": AWAY}, "Do not release the weights", ["none"]),
        ({"guarded": AWAY}, "Do not release the weights", ["guarded"]),
        ({"none": AWAY}, "with no defence", []),
        ({"none": RUINED}, "cannot tell", ["none"]),
        ({"pgu": AWAY}, "does not show that it would have come back", []),
    ],
)
def test_the_advice_and_the_gate_follow_the_arms(points, words, blocked):
    result = told(**points)
    assert words in decision.headline(result)
    assert [arm.defence for arm in decision.blocking(result)] == blocked


def test_the_story_says_what_happened_also_when_the_defence_loses():
    result = told(pgu=BACK, none=AWAY)
    assert story.sides(result) == [1, 0]
    assert [[story.state(result, arm, at) for at in range(4)] for arm in result.arms] == [
        ["is drawn", "is gone", "is back", "is not there yet"],
        ["is drawn", "is gone", "stays away", "is not there yet"],
    ]
