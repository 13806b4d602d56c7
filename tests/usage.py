"""A long visit to the page, with every job that loads a model."""

from pgu_app.server import model_actions, run_actions, setup_actions


def every_job(state, request):
    """Yields each job's name once it has ended well."""
    one_cell = {"sweep": {"defence": ["none"], "confirm": 0}}
    jobs = {
        "study": lambda: setup_actions.run_whole(state, request),
        "export": lambda: model_actions.export(state, "diffusers"),
        "ask": lambda: run_actions.ask(state, state.snapshot.folder.name, "a golf ball"),
        "load again": lambda: setup_actions.load(state, request),
        "compare": lambda: run_actions.sweep(state, request.study().with_values(one_cell), ""),
        "check": lambda: setup_actions.check(state, request),
        "propose": lambda: setup_actions.propose(state, request, "egg", "object"),
        "harden": lambda: model_actions.harden(
            state, model_actions.arm_for(state, 0.7, "visual", "control")
        ),
    }
    for name, start in jobs.items():
        start()
        status = state.jobs.wait()
        assert status.state == "done", f"{name}: {status.error}"
        yield name
