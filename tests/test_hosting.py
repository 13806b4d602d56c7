"""The commands that the manual gives for a Space."""

import re
import subprocess

from pgu_app.sources import ROOT


def commands(page, word):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    return [line.split() for line in next(b for b in blocks if word in b).splitlines()]


def test_the_folder_that_is_uploaded_holds_only_tracked_files(tmp_path):
    for name in ("app.py", "pgu_app/cli.py", ".venv/secret", "runs/first/result.json", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    *preparing, upload = commands("how-to/host.md", "hf upload")
    for command in (["git", "init"], ["git", "add", "app.py", "pgu_app"], *preparing):
        subprocess.run(command, cwd=tmp_path, check=True)
    folder = tmp_path / upload[3]
    sent = {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}
    assert sent == {"app.py", "pgu_app/cli.py"}
