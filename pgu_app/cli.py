"""The `pgu` command. Each command imports what it needs, so that help and refusals are quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from pgu_app.errors import Refusal
from pgu_app.files import replacing, require_unused
from pgu_app.hardware import HARDWARE, named
from pgu_app.startup import load_engine

if TYPE_CHECKING:
    from pgu_app.checkpoints.opening import Opened
    from pgu_app.config.study_settings import Study
    from pgu_app.events import Monitor
    from pgu_app.study.result import StudyResult

app = typer.Typer(add_completion=False)


def path(text: str) -> Path:
    """A shell leaves the ~ of --out=~/runs as it is."""
    return Path(text).expanduser()


Preset = Annotated[str, typer.Argument(help="A preset's name, such as demo-golf-ball, or path.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. The value is YAML."),
]
RunOut = Annotated[
    Path, typer.Option(parser=path, help="A new or empty folder, or this run's own to resume it.")
]
Gate = Annotated[
    bool,
    typer.Option("--fail-on-revival", help="Exit with 3 unless the chosen arm may be released."),
]
GammaOption = Annotated[
    float, typer.Option(help="γ: the share of the retain set's activation energy to protect.")
]
RetainOption = Annotated[
    str, typer.Option(help="The retain set: visual, semantic, or a list such as a,b,c.")
]
FileOut = Annotated[Path, typer.Option(parser=path, help="A new .safetensors file.")]
ModelSource = Annotated[str, typer.Argument(help="A file, folder, zip or hub name.")]
BaseSource = Annotated[
    str | None,
    typer.Option(help="The pipeline before erasure. Default: the one the file names, or SD v1.4."),
]


def _choices(command: str | None, option: str | None) -> list[str]:
    """Of the options that name a registered method."""
    from pgu_app.config.defence_registry import DEFENCES
    from pgu_app.config.eraser_registry import ERASERS

    if option == "defence":
        return [name for name, each in DEFENCES.items() if each.run]
    if option == "eraser":
        return [name for name, each in ERASERS.items() if each.run or command != "erase"]
    return []


def registered(context: typer.Context, option: typer.CallbackParam, name: str | None) -> str | None:
    if name is not None and name not in (choices := _choices(context.command.name, option.name)):
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(choices)}.")
    return name


class NamingMethods(TyperCommand):
    """Its help lists the registered methods. Other commands start without loading the plug-ins."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for option in self.params:
            if choices := _choices(self.name, option.name):
                vars(option)["help"] += f" One of {', '.join(choices)}."
        super().format_help(ctx, formatter)


ErasedWith = Annotated[
    str | None, typer.Option(callback=registered, help="What erased it, if the file does not say.")
]


@app.callback(invoke_without_command=True)
def main(context: typer.Context) -> None:
    """Harden concept erasure and measure whether it holds. With no command, start the app."""
    if context.invoked_subcommand is None:
        from pgu_app.ui.page import launch

        launch()


def _study(preset: str, overrides: list[str] | None) -> "Study":
    from pgu_app.study.presets import load_preset, parse_override

    return load_preset(preset, map(parse_override, overrides or []))


def _open(model: str, base: str | None, eraser: str | None, monitor: "Monitor") -> "Opened":
    from pgu_app.checkpoints.opening import open_checkpoint
    from pgu_app.study.presets import usual_bases

    return open_checkpoint(model, base, eraser, monitor, usual_bases())


def _close(result: "StudyResult", gate: bool) -> None:
    from pgu_app.study.decision import decide

    if gate and not (release := decide(result)).passes:
        codes = ", ".join(release.codes)
        typer.echo(f"Not fit for release: {release.arm} ({codes}).", err=True)
        raise typer.Exit(3)


@app.command()
def run(preset: Preset, out: RunOut, overrides: Overrides = None, gate: Gate = False) -> None:
    """Run a study: defend and attack each arm, and write result.json and report.html."""
    from pgu_app.report.printing import print_scores, print_verdict
    from pgu_app.runs.folder import RunFolder
    from pgu_app.runs.resuming import earlier_result
    from pgu_app.runs.run_types import STUDY
    from pgu_app.terminal import watched

    with watched() as monitor:
        study = _study(preset, overrides)
        earlier_result(RunFolder(out), study, STUDY)
        load_engine()
        from pgu_app.study.runner import run_study

        result = run_study(study, out, monitor, print_scores())
    print_verdict(result, out)
    _close(result, gate)


@app.command()
def plan(
    preset: Preset,
    hardware: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(HARDWARE)}. Default: this machine.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Say what each step needs, and what to change if it does not fit. Nothing is downloaded."""
    from pgu_app.report.printing import print_plan
    from pgu_app.study.presets import load_settings, parse_override
    from pgu_app.terminal import watched

    with watched():
        settings = load_settings(preset, map(parse_override, overrides or []))
        if hardware:
            named(hardware)
        load_engine()
        from pgu_app.plan import planner

        found = planner.plan(settings, hardware)
    print_plan(found)


@app.command()
def sweep(
    preset: Preset,
    out: RunOut,
    overrides: Overrides = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
) -> None:
    """Run the grid in a study's or a deletion's sweep section, and confirm its best setting."""
    from pgu_app.report.printing import print_cells, print_sweep
    from pgu_app.study.presets import load_settings, parse_override
    from pgu_app.terminal import watched

    with watched() as monitor:
        settings = load_settings(preset, map(parse_override, overrides or []))
        load_engine()
        from pgu_app.sweep.runner import run_sweep

        result = run_sweep(settings, out, monitor, print_cells(), scheduler)
        print_sweep(result, out)
        if failed := [cell for cell in result.cells if cell.error]:
            raise Refusal(
                f"{len(failed)} cells failed, and run again on resuming. {failed[0].error}"
            )


@app.command()
def delete(preset: Preset, out: RunOut, overrides: Overrides = None) -> None:
    """Delete single images in sequence. The same folder takes later requests."""
    from pgu_app.report.printing import print_requests
    from pgu_app.study.presets import load_deletion, parse_override
    from pgu_app.terminal import watched

    with watched() as monitor:
        settings = load_deletion(preset, map(parse_override, overrides or []))
        load_engine()
        from pgu_app.sequence.runner import run_deletion

        result = run_deletion(settings, out, monitor, print_requests())
    print(f"\n{result.model}", result.verdict, f"Models: {out / 'models'}", sep="\n")
    print(f"Report: {out / 'report.html'}")


@app.command()
def advise(
    preset: Preset,
    words: Annotated[str, typer.Option(help="Your own candidates: a,b,c.")] = "",
    gamma: GammaOption = 0.7,
    retain: RetainOption = "visual",
    overrides: Overrides = None,
) -> None:
    """Rank concepts to retain, and say how much of the erased one a retain set covers."""
    from pgu_app.config.study_settings import Arm
    from pgu_app.report.printing import print_advice
    from pgu_app.terminal import watched

    with watched() as monitor:
        arm = Arm.parse({"defence": "pgu", "gamma": gamma, "retain": _concepts(retain)})
        study = _study(preset, overrides).with_arms(arm)
        load_engine()
        from pgu_app.study.advisor import ranking, retain_sets
        from pgu_app.study.preparing import prepare_study

        prepared = prepare_study(study, monitor)
        advice = ranking.advise(prepared, words.split(","), monitor)
        print_advice(advice, retain_sets.coverage_of(prepared, arm, monitor))


def _concepts(retain: str) -> str | list[str]:
    return retain if retain in ("visual", "semantic") else retain.split(",")


def _step(preset: str, overrides: list[str], arm: object, out: Path) -> None:
    from pgu_app.config.study_settings import Arm
    from pgu_app.report.printing import describe_score
    from pgu_app.terminal import watched

    with watched() as monitor:
        study, parsed = _study(preset, overrides), Arm.parse(arm)
        load_engine()
        from pgu_app.study.single_step import save_step

        scores = save_step(study, parsed, out, monitor)
    for name, score in scores.items():
        print(f"{name}: {describe_score(score)}")
    print(f"Wrote {out}")


@app.command(cls=NamingMethods)
def erase(
    preset: Preset,
    out: FileOut,
    eraser: Annotated[str, typer.Option(callback=registered, help="What to erase with.")] = "esd-u",
    overrides: Overrides = None,
) -> None:
    """Erase the preset's concept from its base model."""
    lines = ["model.erased=null", f"model.eraser={eraser}", *(overrides or [])]
    _step(preset, lines, {"defence": "none"}, out)


@app.command(cls=NamingMethods)
def harden(
    preset: Preset,
    out: FileOut,
    defence: Annotated[
        str,
        typer.Option(
            callback=registered,
            help="What to harden with. guarded writes a subspace for your optimiser, not a model.",
        ),
    ] = "redirect",
    gamma: GammaOption = 0.7,
    retain: RetainOption = "visual",
    substitute: Annotated[str | None, typer.Option(help="What redirect draws instead.")] = None,
    overrides: Overrides = None,
) -> None:
    """Harden the preset's erased model with one defence."""
    arm = {
        "defence": defence,
        "gamma": gamma,
        "retain": _concepts(retain),
        "substitute": substitute,
    }
    _step(preset, overrides or [], arm, out)


@app.command()
def attack(preset: Preset, out: RunOut, overrides: Overrides = None, gate: Gate = False) -> None:
    """Attack the preset's erased model as it is, which may be one that you hardened."""
    run(preset, out, [*(overrides or []), "defences=[none]", "release.arm=null"], gate)


@app.command("top-up")
def top_up(
    earlier: Annotated[
        Path, typer.Argument(metavar="RUN", parser=path, help="The folder of an earlier run.")
    ],
    out: RunOut,
    images: Annotated[int, typer.Option(help="Images a checkpoint.")] = 100,
    gate: Gate = False,
) -> None:
    """Score a quick run on more images, using its erased and hardened models again."""
    from pgu_app.report.printing import print_scores, print_verdict
    from pgu_app.terminal import watched

    with watched() as monitor:
        load_engine()
        from pgu_app.study import runner

        result = runner.top_up(earlier, images, out, monitor, print_scores())
    print_verdict(result, out)
    _close(result, gate)


@app.command(cls=NamingMethods)
def inspect(
    model: ModelSource,
    base: BaseSource = None,
    eraser: ErasedWith = None,
    tensors: Annotated[
        bool, typer.Option("--tensors", help="List each tensor that differs.")
    ] = False,
) -> None:
    """Say what a checkpoint is, and what differs from its base."""
    from pgu_app.report.printing import print_inspection
    from pgu_app.terminal import watched

    with watched() as monitor:
        from pgu_app.checkpoints.weights import digest

        opened = _open(model, base, eraser, monitor)
    print_inspection(opened.inspection, digest(opened.weights), tensors)


@app.command(cls=NamingMethods)
def export(
    model: ModelSource,
    form: Annotated[
        Literal["diffusers", "unet", "delta", "single-file"],
        typer.Option("--format", help="diffusers, unet, delta or single-file."),
    ],
    out: Annotated[Path, typer.Option(parser=path, help="A path that is not in use.")],
    base: BaseSource = None,
    eraser: ErasedWith = None,
    card: Annotated[
        Path | None, typer.Option(parser=path, help="A new file for its model card's section.")
    ] = None,
    also: Annotated[
        list[str] | None,
        typer.Option("--also-erased", help="A concept that the file does not list."),
    ] = None,
    all_listed: Annotated[
        bool, typer.Option("--all-listed", help="It has lost no others.")
    ] = False,
) -> None:
    """Write a model as a diffusers folder, a U-Net .pt, a delta or a single file."""
    from pgu_app.terminal import watched

    with watched() as monitor:
        from pgu_app.checkpoints import export as exporting
        from pgu_app.checkpoints.weights import digest
        from pgu_app.config.study_settings import ErasedConcept
        from pgu_app.report.documents import model_card, run_around

        exporting.check_destination(form, out)
        if card:
            require_unused(card, folder=False)
        opened = _open(model, base, eraser, monitor)
        known = opened.inspection.erased.adding(
            (ErasedConcept.parse(n) for n in also or []), all_listed
        )
        provenance = opened.provenance | known.provenance
        text = model_card(provenance, digest(opened.weights), run_around(model))
        notes = exporting.export(opened.base, opened.weights, form, out, provenance, monitor, text)
        if card:
            with replacing(card.absolute()) as draft:
                draft.write_text(text, encoding="utf-8")
    print(f"Base: {opened.inspection.base}", *opened.inspection.notes, *notes, sep="\n")
    print(f"Wrote {out}")


@app.command()
def propose(
    concept: Annotated[str, typer.Argument(help="The concept to erase, in a word or two.")],
    kind: Annotated[Literal["object", "style"], typer.Option(help="object or style.")],
    out: Annotated[Path, typer.Option(parser=path, help="A new YAML file.")],
    preset: Annotated[str, typer.Option(help="The preset to start from.")] = "sd14-golf-ball",
    overrides: Overrides = None,
) -> None:
    """Write a preset for your own concept, with prompts, retain sets and a curriculum to edit."""
    from pgu_app.config.yaml_files import dump_preset
    from pgu_app.terminal import watched

    with watched() as monitor:
        study = _study(preset, overrides)
        require_unused(out, folder=False)
        load_engine()
        from pgu_app.study.advisor.proposal import propose, without_its_model

        values = propose(study, concept, kind, monitor)
        values |= without_its_model(study, _study(preset, None), values["concept.name"])
        study = study.with_values(values)
        with replacing(out) as draft:
            draft.write_text(dump_preset(study), encoding="utf-8")
    for key in ("retain.visual", "retain.semantic", "attack.curriculum"):
        print(f"{key}: {', '.join(values[key])}")
    print(f"Edit {out}, then: pgu run {out} --out DIR")


@app.command()
def methods() -> None:
    """List the methods that a preset can name, those of installed plug-ins among them."""
    from pgu_app.report.printing import print_methods

    print_methods()


@app.command()
def check(preset: Preset = "sd14-golf-ball", overrides: Overrides = None) -> None:
    """Confirm on this machine that the model, the judges, hardening and the attack work."""
    from pgu_app.terminal import watched

    failed = False
    with watched() as monitor:
        study = _study(preset, overrides)
        load_engine()
        from pgu_app.study.check import run_checks

        for each in run_checks(study, monitor):
            failed |= not each.passed
            mark = "ok" if each.passed else "FAILED"
            print(f"{mark:<6} {each.title} ({each.seconds:.0f} s). {each.detail}", flush=True)
    raise typer.Exit(failed)
