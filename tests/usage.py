"""Using the server's state as the page does."""

from pgu_app.server import model_actions, run_actions, setup_actions


def fill_in(state, values=None, **arm):
    state.edit(lambda draft: draft.with_values(values or {}))
    if arm:
        state.edit(lambda draft: draft.with_arm(**arm))
    return state


def finish(state):
    status = state.jobs.wait()
    assert status.state == "done", f"{status.title}: {status.error}"


def every_job(state):
    """A long visit, with every job that loads a model. Yields each job's name once it has ended."""
    one_cell, draft = {"sweep": {"defence": ["none"], "confirm": 0}}, state.snapshot.draft
    jobs = {
        "study": lambda: setup_actions.run_whole(state),
        "export": lambda: model_actions.export(state, "diffusers"),
        "ask": lambda: run_actions.ask(state, state.snapshot.charted, "a golf ball"),
        "load again": lambda: setup_actions.load(state),
        "compare": lambda: run_actions.sweep(state, state.study().with_values(one_cell), ""),
        "check": lambda: setup_actions.check(state),
        "propose": lambda: setup_actions.propose(fill_in(state, {"concept.name": "egg"})),
        "harden": lambda: model_actions.harden(fill_in(state, defence="control")),
    }
    for name, start in jobs.items():
        state.show(draft=draft)
        start()
        finish(state)
        yield name
