"""The full architectures at their own resolutions, on a card that counts sizes alone."""

import shutil
import tempfile
import threading
from contextlib import closing, contextmanager

import pytest
import torch
from diffusers import DDPMPipeline, DDPMScheduler

from benchmarks import gpu
from pgu_app.config.deletion_registry import DELETION_METHODS
from pgu_app.delete.deleting import delete
from pgu_app.delete.lasting import sharpness
from pgu_app.delete.request import DeletionRequest
from pgu_app.events import Monitor
from pgu_app.files import size_of
from pgu_app.hardware import HARDWARE
from pgu_app.models.architecture import KNOWN
from pgu_app.models.runtime import generator
from pgu_app.plan import planner
from pgu_app.plan.machine import PROGRAM
from pgu_app.room import own_ram
from pgu_app.sequence.requests import load_model
from pgu_app.server.draft import StudyDraft
from pgu_app.server.state import ServerState
from pgu_app.study.presets import load_deletion
from tests.stand_in.device import hollow
from tests.usage import every_job

T4, L4 = HARDWARE["t4-small"], HARDWARE["l4"]


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    """One folder for all that a Space's disk would hold, with the models as if fetched."""
    folder = tmp_path_factory.mktemp("space")
    if shutil.disk_usage(folder).free < 42e9:
        pytest.skip("These need 42 GB of free disk.")
    yield folder, gpu.save_models(folder)
    shutil.rmtree(folder)


@pytest.fixture
def models(space, monkeypatch):
    (scratch := space[0] / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(space[0]))
    monkeypatch.setenv("PGU_CACHE", str(scratch / "cache"))
    monkeypatch.setenv("PGU_DATA", str(scratch / "data"))
    yield space[1]
    shutil.rmtree(scratch)


@contextmanager
def watching(**gauges):
    """The highest reading of each."""
    peaks, ended = dict.fromkeys(gauges, 0), threading.Event()

    def watch():
        while not ended.wait(0.2):
            peaks.update({name: max(peaks[name], read()) for name, read in gauges.items()})

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        ended.set()


@pytest.mark.large
def test_a_whole_visit_to_the_quick_study_fits_a_t4_space(space, models, monkeypatch):
    monkeypatch.setenv("SPACE_ID", "someone/pgu")
    monkeypatch.setenv("ACCELERATOR", "t4-small")
    monkeypatch.setattr("pgu_app.room.hub_folder", lambda: space[0])
    # What this process holds from other tests is not the Space's, and a GPU's libraries are.
    others = own_ram() - PROGRAM
    monkeypatch.setattr("pgu_app.room.own_ram", lambda: own_ram() - others)
    sizes = {"attack.curriculum": ["pearl", "apple"], "attack.epochs": 1, "reuse": True}
    sizes |= {"harden.samples": 16, "concept.vocabulary": "assets:vocabulary/demo.yaml"}
    draft = StudyDraft.open("sd14-golf-ball-quick").with_values(gpu.FEW | models | sizes)
    with (
        hollow("fp16", T4.card.memory) as card,
        closing(ServerState()) as state,
        watching(ram=lambda: own_ram() - others, disk=lambda: size_of(space[0])) as peaks,
    ):
        state.show(draft=draft)
        for job in every_job(state):
            print(job, card.live, card.peak, peaks)
            assert card.live < 4.4e9, f"More than one model is on the device after {job}."
        assert all(check.passed for check in state.snapshot.checks[2:])
    assert peaks["ram"] < T4.ram
    assert peaks["disk"] < T4.disk


@pytest.mark.large
def test_every_step_of_the_gpu_benchmark_fits_an_l4_and_peaks_near_its_plan(models):
    study = gpu.study_of(models | {"harden.samples": 8})
    with hollow("bf16", L4.card.memory):
        parts = gpu.studying, gpu.adapting, gpu.deleting
        rows = [row for part in parts for row in gpu.measure(part(study), "full")]
    assert [str(row) for row in rows if row.error] == []
    planned = [row for row in rows if row.planned_peak]
    assert len(planned) > 20
    assert [str(r) for r in planned if not 0.8 < r.peak / r.planned_peak < 1.03] == []


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["sd14-delete", "celebahq-delete"])
def test_a_deletion_and_its_sharpness_fit_a_t4(models, tmp_path, preset):
    folder = models["model.base"]
    if preset == "celebahq-delete":
        unet = KNOWN["google/ddpm-celebahq-256"].networks()["unet"]
        DDPMPipeline(unet, DDPMScheduler()).save_pretrained(folder := tmp_path)
    values = gpu.FEW_DELETING | {"model": str(folder), "training.accumulate": 2}
    settings = load_deletion(preset, values.items())
    with hollow("fp16", T4.card.memory) as card:
        model, _ = load_model(settings, Monitor())
        images = torch.rand(3, *model.latent_shape, generator=generator(0))
        request = DeletionRequest(model, settings, images[:1], images[1:], generator(1))
        delete(DELETION_METHODS["lasting"], request, Monitor())
        sharpness(request, 0)
    planned = planner.plan(settings, "t4-small").total.device.likely
    assert 0.75 * planned < card.peak < planned < T4.card.memory
