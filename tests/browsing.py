"""Driving the page in Chromium. PGU_SCREENSHOTS names a folder to keep pictures in."""

import os

from playwright.sync_api import expect

from tests.studies import QUICK_LINES

PATIENCE = 1000 * int(os.environ.get("PGU_PATIENCE", "120"))
expect.set_options(timeout=PATIENCE)


def settle(page):
    """Two frames after a tab or an accordion first opens, Gradio resets the fields in it.

    A person cannot type in that time, but Playwright can.
    """
    for _ in range(4):
        page.evaluate("new Promise(requestAnimationFrame)")


def click(page, name):
    button = page.get_by_role("button", name=name).first
    expect(button).to_be_visible()
    settle(page)
    button.click(timeout=PATIENCE)
    settle(page)


def type_settings(page, *lines):
    click(page, "Other settings")
    page.get_by_label("One KEY=VALUE a line").fill("\n".join([*QUICK_LINES, *lines]))


def finished(page, title):
    expect(page.locator("#strip")).to_contain_text(f"{title}: done")


def photograph(page, name):
    if folder := os.environ.get("PGU_SCREENSHOTS"):
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def plotted(page, chart, mode):
    traces = page.locator(f"#{chart} .js-plotly-plot").evaluate("plot => plot.data")
    return [trace["y"] for trace in traces if trace["mode"] == mode]


def upload(page, button, file):
    with page.expect_file_chooser() as chooser:
        click(page, button)
    chooser.value.set_files(file)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    settle(page)


def click_point(page, point):
    """plotly takes a click to be on the point that it has seen the mouse hover over."""
    point.evaluate("point => point.scrollIntoView({block: 'center'})")
    point.hover(force=True)
    expect(page.locator(".hovertext").first).to_be_visible()
    page.mouse.down()
    page.mouse.up()
