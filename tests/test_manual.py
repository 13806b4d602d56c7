"""The manual is held to the product."""

import re
import shlex

import pytest
from typer.main import get_group

from pgu_app.cli import app
from pgu_app.sources import ROOT
from pgu_app.study.presets import load_settings, parse_override
from tools import reference

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
LINKS = [
    (page, (page.parent / file).resolve() if file else page, anchor)
    for page, text in TEXTS.items()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text)
]


def anchors(text):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", text, flags=re.S), re.M)
    names = [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]
    counted = ((name, names[:at].count(name)) for at, name in enumerate(names))
    return {f"{name}-{count}" if count else name for name, count in counted}


def test_the_reference_is_what_the_help_text_gives():
    for path, text in reference.pages().items():
        assert text == TEXTS[path], "Run python -m tools.reference"


def test_every_link_leads_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page, target, anchor in LINKS
        if not target.exists() or (anchor and anchor not in anchors(TEXTS[target]))
    ]
    assert not broken


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert {*PAGES[2:]} <= {target for page, target, _ in LINKS if page == PAGES[0]}
    assert {*(ROOT / "docs/images").iterdir()} <= {target for _, target, _ in LINKS}


def shown_commands():
    blocks = (b for text in TEXTS.values() for b in re.findall(r"```sh\n(.*?)```", text, re.S))
    lines = (line for block in blocks for line in block.replace("\\\n", "").splitlines())
    return [line for line in lines if line.startswith("pgu ") and "amplify" not in line]


@pytest.mark.parametrize("line", shown_commands())
def test_each_command_that_is_shown_has_real_options_and_settings(line):
    _, name, *words = shlex.split(line)
    given = get_group(app).commands[name].make_context(name, words).params
    if given.get("preset", "").startswith(("demo", "sd14", "cifar")):
        assert load_settings(given["preset"], map(parse_override, given["overrides"] or []))
