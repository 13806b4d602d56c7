"""A long visit to the page, with every job that loads a model."""

from pgu_app.server import run_actions


def every_job(studio, request):
    """Yields each job's name once it has ended well."""
    one_cell = {"sweep": {"defence": ["none"], "confirm": 0}}
    jobs = {
        "study": lambda: studio.load(request, then_run=True),
        "export": lambda: studio.export("diffusers"),
        "ask": lambda: run_actions.ask(studio, studio.snapshot.folder.name, "a golf ball"),
        "load again": lambda: studio.load(request),
        "compare": lambda: run_actions.sweep(studio, request.study().with_values(one_cell), ""),
        "check": lambda: studio.check(request),
        "propose": lambda: studio.propose(request, "egg", "object"),
        "harden": lambda: studio.harden(studio.arm(0.7, "visual", "control")),
    }
    for name, start in jobs.items():
        start()
        status = studio.jobs.wait()
        assert status.state == "done", f"{name}: {status.error}"
        yield name
