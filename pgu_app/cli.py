"""The `pgu` command. Each command imports what it needs, so that help and refusals are quick."""

from pathlib import Path
from typing import Annotated

import typer

from pgu_app.startup import load_engine

app = typer.Typer(add_completion=False)


@app.callback(invoke_without_command=True)
def main(context: typer.Context) -> None:
    """Harden concept erasure and measure whether it holds. With no command, start the app."""
    if context.invoked_subcommand is None:
        from pgu_app.ui.page import launch

        launch()


@app.command()
def run(
    preset: Annotated[
        str, typer.Argument(help="A preset's name, such as demo-golf-ball, or path.")
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the run.")],
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. The value is YAML."),
    ] = None,
) -> None:
    """Run a study: defend and attack each arm, and write result.json and report.html."""
    from pgu_app.study.presets import load_preset, parse_override
    from pgu_app.study.result import Result
    from pgu_app.study.store import require_unused
    from pgu_app.terminal import watched

    def show(result: Result) -> None:
        if result.status == "running" and result.arms:
            arm = result.arms[-1]
            score = arm.checkpoints[-1]
            print(
                f"{arm.name} {score.stage:>6}: {score.hits:>3} of {score.images}, "
                f"CLIP {score.clip:.3f}, utility {score.utility:.0%}",
                flush=True,
            )

    with watched() as monitor:
        study = load_preset(preset, map(parse_override, overrides or []))
        require_unused(out)
        load_engine()
        from pgu_app.study.runner import run_study

        result = run_study(study, out, monitor, show)
    print(f"\n{result.model}\n{result.verdict}\nReport: {out / 'report.html'}")
