"""Random actions on the page. In any order, the study that runs is the one on the screen."""

import logging
import random
import re
from functools import partial

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from playwright.sync_api import expect

from pgu_app.server import model_work
from pgu_app.server.state import ServerState
from pgu_app.study.presets import load_preset
from pgu_app.ui.page import build_page
from tests.browsing import click, open_tab
from tests.screens import BAD_EDITS, EDITS, LINES, LINES_BOX, TABS, assert_shows
from tests.simulated_page import SimulatedPage

JOBS = ["Load the model", "Harden", "Attack this arm", "Next: measure", "Run the whole"]
OF_THE_ATTACK = {"attack", "seed", "retain", "judge", "concept"}


def one_of(edits):
    return st.sampled_from([(label, value) for label in edits for value in edits[label]])


@pytest.fixture
def received(monkeypatch):
    """The studies that reach the jobs."""
    studies = []

    def spy(real, state, study, *rest):
        studies.append(study)
        return real(state, study, *rest)

    for name in ("load", "make_ready"):
        monkeypatch.setattr(model_work, name, partial(spy, getattr(model_work, name)))
    return studies


def faults(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno >= logging.ERROR]


@pytest.mark.slow
def test_on_the_server(tmp_path_factory, received, caplog):
    done = []

    class Visit(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.state = ServerState(tmp_path_factory.mktemp("runs"))
            self.blocks = build_page(self.state)
            self.page = SimulatedPage(self.blocks)
            self.page.type(LINES_BOX, LINES)

        def teardown(self):
            self.state.close()

        @rule(edit=one_of(EDITS))
        def type(self, edit):
            self.page.type(*edit)

        @rule(
            label=st.sampled_from(["Defence", "Add an arm", "Its retain set", "It fine-tunes"]),
            at=st.integers(0, 9),
        )
        def pick(self, label, at):
            choices = self.page.choices(label)
            self.page.type(label, choices[at % len(choices)])

        @rule(
            label=st.sampled_from(["From the visual set", "From the semantic set", "Its arms"]),
            at=st.integers(0, 9),
        )
        def tick(self, label, at):
            choices = self.page.choices(label)
            ticked = {*self.page[label]} ^ {choices[at % len(choices)]}
            self.page.type(label, [each for each in choices if each in ticked])

        @rule(name=st.sampled_from(["Use the semantic set", "Use the visual set"]))
        def use_a_set(self, name):
            assert not self.page.press(name)

        @rule(edit=one_of(BAD_EDITS), job=st.sampled_from(JOBS))
        def make_a_mistake(self, edit, job):
            (label, value), jobs = edit, len(received)
            draft = self.state.snapshot.draft
            self.page.type(label, value, reported=False)
            assert self.page.press(job)
            assert len(received) == jobs
            self.page.refresh()
            assert self.page[label] == value
            self.state.show(draft=draft)

        @rule(name=st.sampled_from(TABS))
        def switch_tab(self, name):
            self.page.open_tab(name)

        @rule()
        def reload(self):
            self.page = SimulatedPage(self.blocks)

        @rule(job=st.sampled_from(JOBS), edit=st.none() | one_of(EDITS), stop=st.integers(0, 40))
        def run(self, job, edit, stop):
            """The job is stopped at one of its first reports, or else runs to its end."""
            if edit:
                self.page.type(*edit, reported=False)
            reports = iter(range(stop if stop % 2 else 10**9))
            self.state.jobs._report = lambda _: next(reports, None) is None and self.state.stop()
            received.clear()
            if refusal := self.page.press(job):
                assert (
                    not self.state.snapshot.draft.valid
                    or "Pick a defence" in refusal
                    or "empty" in refusal
                )
                return
            status, arm = self.state.jobs.wait(), self.state.snapshot.draft.arm
            assert status.state != "failed" or "already on the chart" in status.error
            self.page.refresh()
            shown = self.state.snapshot.draft.settings()
            assert received[0].with_arms(*shown.defences) == shown
            done.append((job, status.state))
            if status.state == "done" and job == "Harden":
                assert self.state.snapshot.hardened.arm == arm
            if status.state == "done" and job in ("Attack this arm", "Run the whole"):
                chart = self.state.chart
                assert chart.settings.model_dump(include=OF_THE_ATTACK) == shown.model_dump(
                    include=OF_THE_ATTACK
                )
                assert chart.result.has_finished(arm) or arm.role == "undefended"
                assert "moved on" not in self.page["standing"]

        @rule()
        def resume(self):
            self.state.jobs._report = lambda _: None
            if (chart := self.state.chart) and not chart.result.complete:
                assert not self.page.press("Resume this run")
                assert self.state.jobs.wait().state == "done"
                assert self.state.chart.result.complete

        @rule()
        def delete_a_run(self):
            self.page.open_tab("History")
            if name := self.page["Open"]:
                self.page.type("Yes, delete this run, its weights and its uploads for good", True)
                assert not self.page.press("Delete the run")
                self.page.refresh()
                assert name not in [self.page["Open"], *self.page.choices("Open")]

        @invariant()
        def the_screen_is_the_draft_and_the_saved_preset(self):
            self.page.refresh()
            assert not faults(caplog)
            refusal, draft = self.page.press("Save a preset file"), self.state.snapshot.draft
            assert bool(refusal) == bool(draft.problems)
            if not refusal:
                assert_shows(self.page, load_preset(self.page["These settings"]), draft.arm)
            if (chart := self.state.chart) and chart.result.arms:
                assert chart.result.verdict.replace("'", "&#39;") in self.page["verdict"]

    steps = settings(
        max_examples=8,
        stateful_step_count=30,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Visit, settings=steps)
    assert {("Harden", "done"), ("Attack this arm", "done")} <= {*done}
    assert any(ending == "stopped" for _, ending in done)


class Browser:
    """Reads and fills widgets by label, wherever they are folded away."""

    def __init__(self, page):
        self._page = page
        for tab in ("Compare", "4. Attack", "3. Harden", "2. Retain", "1. Model"):
            open_tab(page, tab)
        for accordion in ("Your own model", "Your own concept", "Other settings"):
            click(page, accordion)

    def _block(self, label):
        title = self._page.get_by_test_id("block-info").get_by_text(label, exact=True)
        return self._page.locator(".block", has=title).last

    def __getitem__(self, label):
        boxes = (
            self._block(label)
            .locator("input, textarea")
            .evaluate_all(
                "all => all.map(each => [each.type, each.checked, each.name, each.value])"
            )
        )
        match boxes[0][0]:
            case "radio":
                return next((value for _, checked, _, value in boxes if checked), None)
            case "checkbox":
                return [name for _, checked, name, _ in boxes if checked]
            case "number":
                return float(boxes[0][3])
        return boxes[0][3]

    def reach(self, widget):
        tab = widget.evaluate(
            "each => [...document.querySelectorAll('[role=tabpanel]')]"
            ".indexOf(each.closest('[role=tabpanel]'))"
        )
        open_tab(self._page, TABS[tab])
        return widget

    def type(self, label, value):
        box = self.reach(self._block(label)).locator("input, textarea")
        if box.is_visible():
            box.fill(str(value))

    def pick(self, label, rng):
        rng.choice(self.reach(self._block(label)).get_by_role("radio").all()).check()

    def press(self, name):
        self.reach(self._page.locator("button", has_text=re.compile(rf"^\s*{name}\s*$"))).click()


@pytest.mark.slow
def test_in_chromium(page, state, received, caplog):
    """Each job is started straight after an edit, with no wait for the server."""
    rng, screen = random.Random(0), Browser(page)
    screen.type(LINES_BOX, LINES)
    for job in ["Harden", "Attack this arm", "Load the model"]:
        if job == "Attack this arm":
            page.reload()
            expect(page.locator("#strip")).to_contain_text("Running")
            screen = Browser(page)
        for _ in range(2):
            screen.pick(rng.choice(["Defence", "Its retain set", "It fine-tunes"]), rng)
            label = rng.choice(list(EDITS))
            screen.type(label, rng.choice(EDITS[label]))
        before = state.jobs.status
        received.clear()
        screen.press(job)
        while state.jobs.status is before:
            page.wait_for_timeout(50)
        assert state.jobs.wait().state == "done"
        expect(page.locator("#strip")).to_contain_text(": done")
        draft = state.snapshot.draft
        assert received[0].with_arms(*draft.arms) == draft.settings()
        assert_shows(screen, draft.settings(), draft.arm)
    assert not faults(caplog)
