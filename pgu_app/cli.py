"""The `pgu` command. Its imports are lazy, so that help and refusals are quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from pgu_app.errors import Refusal
from pgu_app.files import replacing, require_unused
from pgu_app.hardware import HARDWARE, named
from pgu_app.startup import load_engine
from pgu_app.wording import counted
lazy from pgu_app.checkpoints import export as exporting
lazy from pgu_app.checkpoints.opening import Opened, open_checkpoint
lazy from pgu_app.checkpoints.weights import digest
lazy from pgu_app.config.defence_registry import DEFENCES
lazy from pgu_app.config.eraser_registry import ERASERS
lazy from pgu_app.config.study_settings import Arm, ErasedConcept, Study
lazy from pgu_app.config.yaml_files import dump_preset
lazy from pgu_app.events import Monitor
lazy from pgu_app.plan import planner
lazy from pgu_app.report.documents import model_card, run_around
lazy from pgu_app.report.printing import (
    describe_score,
    print_advice,
    print_cells,
    print_inspection,
    print_methods,
    print_plan,
    print_requests,
    print_scores,
    print_sweep,
    print_verdict,
)
lazy from pgu_app.runs.folder import RunFolder
lazy from pgu_app.runs.resuming import earlier_result
lazy from pgu_app.runs.run_types import STUDY
lazy from pgu_app.sequence.runner import run_deletion
lazy from pgu_app.study import runner
lazy from pgu_app.study.advisor import proposal, ranking, retain_sets
lazy from pgu_app.study.check import run_checks
lazy from pgu_app.study.decision import decide
lazy from pgu_app.study.preparing import prepare_study
lazy from pgu_app.study.presets import (
    load_deletion,
    load_preset,
    load_settings,
    parse_override,
    usual_bases,
)
lazy from pgu_app.study.result import StudyResult
lazy from pgu_app.study.single_step import save_step
lazy from pgu_app.sweep.runner import run_sweep
lazy from pgu_app.terminal import watched
lazy from pgu_app.ui.page import launch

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
        launch()


def _study(preset: str, overrides: list[str] | None) -> Study:
    return load_preset(preset, map(parse_override, overrides or []))


def _open(model: str, base: str | None, eraser: str | None, monitor: Monitor) -> Opened:
    return open_checkpoint(model, base, eraser, monitor, usual_bases())


def _close(result: StudyResult, gate: bool) -> None:
    if gate and not (release := decide(result)).passes:
        codes = ", ".join(release.codes)
        typer.echo(f"Not fit for release: {release.arm} ({codes}).", err=True)
        raise typer.Exit(3)


@app.command()
def run(preset: Preset, out: RunOut, overrides: Overrides = None, gate: Gate = False) -> None:
    """Run a study: defend and attack each arm, and write result.json and report.html."""
    with watched() as monitor:
        study = _study(preset, overrides)
        earlier_result(RunFolder(out), study, STUDY)
        load_engine()
        result = runner.run_study(study, out, monitor, print_scores())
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
    with watched():
        settings = load_settings(preset, map(parse_override, overrides or []))
        if hardware:
            named(hardware)
        load_engine()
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
    with watched() as monitor:
        settings = load_settings(preset, map(parse_override, overrides or []))
        load_engine()
        result = run_sweep(settings, out, monitor, print_cells(), scheduler)
        print_sweep(result, out)
        if failed := [cell for cell in result.cells if cell.error]:
            raise Refusal(
                f"{counted(len(failed), 'cell')} failed, and will run again on resuming. "
                f"{failed[0].error}"
            )


@app.command()
def delete(preset: Preset, out: RunOut, overrides: Overrides = None) -> None:
    """Delete single images in sequence. The same folder takes later requests."""
    with watched() as monitor:
        settings = load_deletion(preset, map(parse_override, overrides or []))
        load_engine()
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
    with watched() as monitor:
        arm = Arm.parse({"defence": "pgu", "gamma": gamma, "retain": _concepts(retain)})
        study = _study(preset, overrides).with_arms(arm)
        load_engine()
        prepared = prepare_study(study, monitor)
        advice = ranking.advise(prepared, words.split(","), monitor)
        print_advice(advice, retain_sets.coverage_of(prepared, arm, monitor))


def _concepts(retain: str) -> str | list[str]:
    return retain if retain in ("visual", "semantic") else retain.split(",")


def _step(preset: str, overrides: list[str], arm: object, out: Path) -> None:
    with watched() as monitor:
        study, parsed = _study(preset, overrides), Arm.parse(arm)
        load_engine()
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
    with watched() as monitor:
        load_engine()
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
    with watched() as monitor:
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
    with watched() as monitor:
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
    with watched() as monitor:
        study = _study(preset, overrides)
        require_unused(out, folder=False)
        load_engine()
        values = proposal.propose(study, concept, kind, monitor)
        values |= proposal.without_its_model(study, _study(preset, None), values["concept.name"])
        study = study.with_values(values)
        with replacing(out) as draft:
            draft.write_text(dump_preset(study), encoding="utf-8")
    for key in ("retain.visual", "retain.semantic", "attack.curriculum"):
        print(f"{key}: {', '.join(values[key])}")
    print(f"Edit {out}, then: pgu run {out} --out DIR")


@app.command()
def methods() -> None:
    """List the methods that a preset can name, those of installed plug-ins among them."""
    print_methods()


@app.command()
def check(preset: Preset = "sd14-golf-ball", overrides: Overrides = None) -> None:
    """Confirm on this machine that the model, the judges, hardening and the attack work."""
    failed = False
    with watched() as monitor:
        study = _study(preset, overrides)
        load_engine()
        for each in run_checks(study, monitor):
            failed |= not each.passed
            mark = "ok" if each.passed else "FAILED"
            print(f"{mark:<6} {each.title} ({each.seconds:.0f} s). {each.detail}", flush=True)
    raise typer.Exit(failed)
