"""`python -m tools.screenshots` follows the tutorial in Chromium, and takes its pictures."""

import os
import re
import shutil
import time
from contextlib import closing
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, expect, sync_playwright

from pgu_app.server.state import ServerState
from pgu_app.sources import ROOT
from pgu_app.ui.page import serve

PATIENCE = 600_000


def _click(page: Page, name: str, job: str = "") -> None:
    """`job` is how the strip's title for it starts."""
    page.get_by_role("button", name=name, exact=True).click()
    if job:
        started = time.monotonic()
        expect(page.get_by_role("button", name="Stop", exact=True)).to_be_enabled()
        expect(page.locator("#strip")).to_contain_text(re.compile(f"{job}.*: done"))
        print(f"{job}: {time.monotonic() - started:.0f} s")


def _photograph(page: Page, name: str, first: str, last: str = "") -> None:
    """The smallest box around two elements."""
    page.wait_for_timeout(1500)
    page.evaluate("scrollTo(0, 0)")
    boxes = [box for each in (first, last or first) if (box := page.locator(each).bounding_box())]
    left, top = min(box["x"] for box in boxes) - 8, min(box["y"] for box in boxes) - 8
    width = max(box["x"] + box["width"] for box in boxes) + 8 - left
    height = max(box["y"] + box["height"] for box in boxes) + 8 - top
    page.screenshot(
        path=ROOT / f"docs/images/{name}.png",
        full_page=True,
        clip={"x": left, "y": top, "width": width, "height": height},
    )


def follow_the_tutorial(page: Page) -> None:
    expect(page.locator("#strip")).to_contain_text("None loaded")
    _click(page, "Load the model", "Load the model")
    _photograph(page, "model", "#strip", "#erasure")
    _click(page, "Next: choose what to retain →")
    _photograph(page, "retain", "#visual-gallery", "#semantic-gallery")
    _click(page, "Next: measure these concepts →", "Measure the retain sets")
    _click(page, "Harden", "Harden")
    _photograph(page, "harden", "#hardening")
    _click(page, "Next: attack it →", "Attack")
    page.locator("#new-arm").get_by_label("PGU as published").check()
    _click(page, "Attack this arm", "Attack")
    _photograph(page, "attack", "#attack-chart", "#checkpoint-samples")
    _photograph(page, "decision", "#verdict", "#released")
    page.get_by_role("tab", name="Present").click()
    page.get_by_label("Checkpoint", exact=True).fill("11")
    _photograph(page, "present", ".pgu-show")


def main() -> None:
    expect.set_options(timeout=PATIENCE)
    with TemporaryDirectory() as scratch:
        os.environ.update(PGU_DATA=f"{scratch}/data", PGU_CACHE=f"{scratch}/cache")
        with (
            closing(ServerState()) as state,
            closing(serve(state, server_name="127.0.0.1", quiet=True)) as server,
            sync_playwright() as playwright,
        ):
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1400, "height": 1000})
            page.goto(str(server.local_url))
            follow_the_tutorial(page)


if __name__ == "__main__":
    main()
