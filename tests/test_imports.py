"""The layout that docs/how-to/develop.md describes."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pkgutil import resolve_name

from pgu_app.sources import ROOT

PACKAGE = ROOT / "pgu_app"
LAYERS = [
    {"errors", "startup", "wording"},
    {"events", "files", "sources", "hardware", "estimate"},
    {"config", "room", "terminal"},
    {"cache"},
    {"checkpoints"},
    {"models", "images"},
    {"train"},
    {"erase", "harden", "judge", "demo"},
    {"attack", "delete"},
    {"runs"},
    {"plan"},
    {"study", "sequence"},
    {"sweep"},
    {"report"},
    {"server"},
    {"ui"},
    {"cli"},
    {"__init__", "__main__", "tethered"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
OWNERS = {"gradio": "ui/", "plotly": "report/"}


def nodes():
    for path in PACKAGE.rglob("*.py"):
        file = path.relative_to(PACKAGE).as_posix()
        yield from ((file, node) for node in ast.walk(ast.parse(path.read_bytes())))


def imports():
    for file, node in nodes():
        if isinstance(node, ast.Import):
            yield from ((file, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield file, node.module.split(".")


def test_imports_run_one_way():
    wrong = []
    for file, module in imports():
        part = file.split("/")[0].removesuffix(".py")
        assert file.startswith(OWNERS.get(module[0], "")), (file, module)
        # The demo's build script is a command, above everything.
        ours = module[0] == "pgu_app" and module[1:2] not in ([], [part])
        if ours and file != "demo/build.py" and RANK[module[1]] >= RANK[part]:
            wrong.append((file, ".".join(module)))
    assert not wrong


def test_no_package_has_over_twenty_files():
    sizes = Counter(path.parent for path in PACKAGE.rglob("*.py"))
    assert {folder.name: size for folder, size in sizes.items() if size > 20} == {}


def test_no_class_name_means_two_things():
    names = Counter(node.name for _, node in nodes() if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []


def test_code_that_is_named_in_a_string_exists():
    texts = (node.value for _, node in nodes() if isinstance(node, ast.Constant))
    named = {text for text in texts if re.fullmatch(r"pgu_app\.[\w.]+(:\w+)?", str(text))}
    assert "pgu_app.harden.redirect:harden" in named
    assert all(map(resolve_name, named))


def imported_by(script, module):
    script = f"import sys; {script}; print({module!r} in sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"


def test_the_runners_import_no_plotly():
    runners = "import pgu_app.study.runner, pgu_app.sequence.runner, pgu_app.sweep.runner"
    assert not imported_by(runners, "plotly")


def test_the_page_is_built_without_torch_and_writes_no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("PGU_DATA", str(tmp_path))
    script = "from pgu_app.ui.page import ServerState, build_page; build_page(ServerState())"
    assert not imported_by(script, "torch")
    assert not any(tmp_path.iterdir())
