"""The Present view as an animated GIF for slides."""

from pathlib import Path
from textwrap import shorten

from PIL import Image, ImageDraw, ImageFont

from pgu_app.errors import Refusal
from pgu_app.report.curve import Curve, Line, PlacedCurve
from pgu_app.report.frames import captions, sides, state
from pgu_app.study.decision import decide
from pgu_app.study.result import StudyResult
from pgu_app.wording import counted

SIZE, TILE, TOP = (1280, 720), 190, 170
LEFTS, PLOT = (30, 864), (490, 190, 830, 556)
INK, GREY = "#1f2937", "#6b7280"


def _write(
    draw: ImageDraw.ImageDraw,
    at: tuple[float, float],
    text: str,
    size: int,
    fill: str = INK,
    anchor: str = "mm",
) -> None:
    # Pillow's own font has no Greek.
    draw.text(at, text.replace("γ", "gamma"), fill, ImageFont.load_default(size), anchor)


def _draw_curve(draw: ImageDraw.ImageDraw, placed: PlacedCurve, lines: list[Line], at: int) -> None:
    for label, y in placed.rules:
        draw.line([(placed.left, y), (placed.right, y)], "#d1d5db")
        _write(draw, (placed.left - 10, y), label, 16, GREY, "rm")
    _write(draw, (placed.x(at), placed.bottom + 24), placed.curve.ticks[at], 18, GREY)
    for line in lines:
        path = placed.path(line)[: at + 1]
        draw.line(path, line.colour, 5, "curve")
        draw.circle(path[-1], 8, line.colour)


def _draw_side(image: Image.Image, left: int, result: StudyResult, line: Line, at: int) -> None:
    draw, middle = ImageDraw.Draw(image), left + TILE + 3
    _write(draw, (middle, 135), shorten(line.arm.name, 28, placeholder="..."), 26, line.colour)
    _write(draw, (middle, 640), f"It {state(result, line.arm, at)}", 26)
    if point := line.at(at):
        count = f"{point.share:.0%} of {counted(point.score.images, 'image')}"
        _write(draw, (middle, 595), count, 32, line.colour)
        for n, sample in enumerate(point.score.samples[:4]):
            tile = sample.image.resize((TILE, TILE), Image.Resampling.BICUBIC)
            image.paste(tile, (left + n % 2 * (TILE + 6), TOP + n // 2 * (TILE + 6)))


def _frame(
    result: StudyResult, curve: Curve, lines: list[Line], at: int, caption: str
) -> Image.Image:
    image = Image.new("RGB", SIZE, "white")
    draw = ImageDraw.Draw(image)
    _write(draw, (640, 60), shorten(caption, 70, placeholder="..."), 36)
    _write(
        draw, (640, 696), f"Replay of a measured run. {result.model}, seed {result.seed}", 17, GREY
    )
    if at == curve.steps - 1:
        release = decide(result)
        _write(draw, (640, 100), shorten(release.headline, 120, placeholder="..."), 20)
        firsts = " ".join(caveat.partition(". ")[0].rstrip(".") + "." for caveat in release.caveats)
        _write(draw, (640, 672), shorten(firsts, 180, placeholder="..."), 15)
    _draw_curve(draw, curve.inside(*PLOT), lines, at)
    for line, left in zip(lines, LEFTS, strict=False):
        _draw_side(image, left, result, line, at)
    return image


def write_animation(result: StudyResult, path: Path, picked: str | None = None) -> None:
    """`picked` names the arm to show beside the undefended one."""
    if not (curve := Curve.of(result, from_base=True)).steps:
        raise Refusal("This run has no checkpoint to show yet.")
    lines = [curve.lines[index] for index in sides(result, picked)]
    first, *rest = (_frame(result, curve, lines, *each) for each in enumerate(captions(result)))
    durations = [*(2200 if at < 2 else 1100 for at in range(len(rest))), 4000]
    first.save(path, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
