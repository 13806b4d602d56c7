"""The Present view as an animated GIF for slides."""

from pathlib import Path
from textwrap import shorten

from PIL import Image, ImageDraw, ImageFont

from pgu_app.errors import Refusal
from pgu_app.report.charts import COLOURS
from pgu_app.report.frames import Frame, frames, sides, state
from pgu_app.study.decision import decide
from pgu_app.study.result import StudyResult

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


def _draw(result: StudyResult, told: list[Frame], at: int) -> Image.Image:
    image = Image.new("RGB", SIZE, "white")
    draw, (left, top, right, bottom) = ImageDraw.Draw(image), PLOT
    _write(draw, (640, 60), shorten(told[at].caption, 70, placeholder="..."), 36)
    _write(
        draw, (640, 696), f"Replay of a measured run. {result.model}, seed {result.seed}", 17, GREY
    )

    if at == len(told) - 1:
        release = decide(result)
        _write(draw, (640, 100), shorten(release.headline, 120, placeholder="..."), 20)
        firsts = " ".join(caveat.partition(". ")[0].rstrip(".") + "." for caveat in release.caveats)
        _write(draw, (640, 672), shorten(firsts, 180, placeholder="..."), 15)

    def point(frame: int, share: float) -> tuple[float, float]:
        return left + (right - left) * frame / (len(result.stages) + 1), bottom - (
            bottom - top
        ) * share

    for share in (0, result.threshold, 1):
        draw.line([point(0, share), (right, point(0, share)[1])], "#d1d5db")
        _write(draw, (left - 10, point(0, share)[1]), f"{share:.0%}", 16, GREY, "rm")
    _write(draw, (point(at, 0)[0], bottom + 24), told[at].tick, 18, GREY)
    for index, x in zip(sides(result), LEFTS, strict=False):
        arm, score = result.arms[index], told[at].scores[index]
        colour, middle = COLOURS[arm.defence], x + TILE + 3
        scores = [frame.scores[index] for frame in told[: at + 1]]
        points = [point(i, each.accuracy) for i, each in enumerate(scores) if each]
        draw.line(points, colour, 5, "curve")
        draw.circle(points[-1], 8, colour)
        _write(draw, (middle, 135), shorten(arm.name, 28, placeholder="..."), 26, colour)
        _write(draw, (middle, 640), f"It {state(result, arm, at)}", 26)
        if score:
            _write(
                draw, (middle, 595), f"{score.accuracy:.0%} of {score.images} images", 32, colour
            )
            for n, sample in enumerate(score.samples[:4]):
                tile = sample.image.resize((TILE, TILE), Image.Resampling.BICUBIC)
                image.paste(tile, (x + n % 2 * (TILE + 6), TOP + n // 2 * (TILE + 6)))
    return image


def write_animation(result: StudyResult, path: Path) -> None:
    if not (told := frames(result)):
        raise Refusal("This run has no checkpoint to show yet.")
    first, *rest = (_draw(result, told, at) for at in range(len(told)))
    durations = [*(2200 if at < 2 else 1100 for at in range(len(rest))), 4000]
    first.save(path, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
