import ast
import subprocess
import sys

from pgu_app.sources import ROOT

LAYERS = [
    {"errors", "erasers", "startup"},
    {"events", "files", "sources", "hardware", "estimate"},
    {"settings", "room"},
    {"cache", "vocabulary", "deletion"},
    {"models", "terminal"},
    {"train"},
    {"erase", "harden", "attack", "judge", "demo", "delete"},
    {"study"},
    {"ui"},
    {"cli"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
OWNERS = {
    "gradio": "ui/",
    "plotly": (
        "study/charts.py",
        "study/sweep_charts.py",
        "study/retain_charts.py",
        "study/deletion_charts.py",
        "study/report.py",
        "ui/view.py",
    ),
}


def imports():
    for path in (ROOT / "pgu_app").rglob("*.py"):
        file = path.relative_to(ROOT / "pgu_app").as_posix()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield file, node.module.split(".")


def test_imports_run_one_way():
    for file, module in imports():
        part = file.split("/")[0].removesuffix(".py")
        assert file.startswith(OWNERS.get(module[0], "")), (file, module)
        # The demo's build script is a command, above everything.
        if module[0] == "pgu_app" and module[1:2] not in ([], [part]) and file != "demo/build.py":
            assert RANK[module[1]] < RANK[part], (file, module)


def test_the_page_is_built_without_torch_and_writes_no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("PGU_DATA", str(tmp_path))
    script = (
        "import sys; from pgu_app.ui.page import Studio, build_page; build_page(Studio());"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
    assert not any(tmp_path.iterdir())
