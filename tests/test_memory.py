"""What stays on the device over a whole sequence of use, and what grows with a study's size."""

import gc

import pytest
import torch

from pgu_app.checkpoints.weights import size_in_bytes
from pgu_app.config.study_settings import Arm
from pgu_app.events import Monitor
from pgu_app.harden import redirect
from pgu_app.judge.panel import SHOWN, Panel
from pgu_app.models import sampling
from pgu_app.models.diffusion import Diffusion
from pgu_app.study.preparing import prepare_study
from pgu_app.train import spool
from tests.studies import QUICK, TINY, load, quick_study
from tests.usage import every_job, fill_in


@pytest.mark.slow
def test_one_model_is_on_the_device_whatever_the_page_does(plug_in, state, monkeypatch):
    card, found, original = plug_in("mps"), [], Diffusion.load

    def loading(model):
        if not model._parameters:
            model.runtime.backend.release()
            found.append(card.live / size_in_bytes(model.weights))
        original(model)

    monkeypatch.setattr(Diffusion, "load", loading)
    fields = QUICK | TINY | {"device": "auto", "defences": ["none"], "judge.images": 1}
    list(every_job(fill_in(state, fields)))
    assert len(found) >= 7
    assert max(found) < 0.5, "Another model was on the device."


def test_scored_images_are_held_some_at_a_time(monkeypatch):
    prepared, most = prepare_study(quick_study(TINY), Monitor()), []
    whole = prepared.panel.draw_and_judge(prepared.model, ("egg",), 60, "", Monitor())
    monkeypatch.setattr(sampling, "PIXELS", 24 * 64**2)
    monkeypatch.setattr(
        prepared.panel,
        "calls",
        lambda pictures, monitor: (
            most.append(len(pictures)) or Panel.calls(prepared.panel, pictures, monitor)
        ),
    )
    seen = prepared.panel.draw_and_judge(prepared.model, ("egg",), 60, "", Monitor())
    assert (most, len(seen.pictures)) == ([24, 24, 12], SHOWN)
    assert (seen.calls, seen.matches) == (whole.calls, whole.matches)
    assert seen.cosines == pytest.approx(whole.cosines, abs=1e-4)


def test_redirects_examples_wait_in_a_file(monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 10**5)
    model = load(quick_study()).model
    monkeypatch.setattr(model, "predict", lambda z, t, prompts: z / 2)

    study = quick_study(TINY | {"redirect.steps": 3000})
    before = tensor_bytes()
    _, anchors = redirect.examples(model, model.weights, study, Arm(defence="redirect"), Monitor())
    assert tensor_bytes() - before < 10**6 < 6000 * anchors.spool.row_bytes / 10
    assert anchors.spool._file._rolled
    last = anchors.read(range(5990, 6000))
    assert last.target.equal(last.z / 2)


def tensor_bytes():
    return sum(each.nbytes for each in gc.get_objects() if type(each) is torch.Tensor)
