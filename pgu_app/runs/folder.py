"""A run's folder. Every file appears whole, and one process at a time writes to it."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path

from filelock import FileLock, Timeout

from pgu_app.config.file_settings import absolute, with_paths
from pgu_app.config.settings import Settings
from pgu_app.config.yaml_files import dump_yaml, read_mapping
from pgu_app.errors import Refusal, refusing
from pgu_app.files import is_litter, replacing, require_unused, slug, sweep_up
from pgu_app.judge.score import Sample, Score
from pgu_app.runs.result import RunResult


def group_name(index: int, name: str) -> str:
    """Of an arm's files. The number keeps apart names that differ in what a path cannot hold."""
    return f"{index + 1}-{slug(name)}"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.pictures = path, path / "pictures"
        self.settings, self.result = path / "settings.yaml", path / "result.json"
        self.report = path / "report.html"

    def weights(self, name: str) -> Path:
        return self.path / "weights" / f"{name}.safetensors"

    def attacked(self, name: str) -> Path:
        return self.path / "attacked" / f"{name}.pt"

    def model(self, method: str, outdated: bool = False) -> Path:
        """A deletion's."""
        return self.path / "models" / (f"{method}-before-the-last-request" if outdated else method)

    @property
    def begun(self) -> bool:
        return self.settings.is_file() and (self.result.is_file() or self.pictures.is_dir())

    def require_unused(self) -> None:
        """What a run leaves when it is killed before its first file does not count."""
        found = (file.relative_to(self.path) for file in self.path.rglob("*"))
        if not self.path.is_dir() or any(not is_litter(f) and f.name != "pictures" for f in found):
            require_unused(self.path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with refusing(f"{self.path} could not be made into a run folder. Name another."):
            self.pictures.mkdir(parents=True, exist_ok=True)
            try:
                # Listing the runs holds each lock for a moment.
                lock = FileLock(self.path / ".lock").acquire(timeout=1)
            except Timeout:
                raise Refusal(
                    f"{self.path} is already in use by a run that is under way. Wait for it to end."
                ) from None
        with lock:
            sweep_up(self.path)
            yield

    @property
    def busy(self) -> bool:
        """The system frees a lock when its process dies."""
        try:
            with FileLock(self.path / ".lock", timeout=0):
                return False
        except OSError as error:
            return isinstance(error, Timeout)

    def write(self, path: Path, text: str) -> None:
        with replacing(path) as draft:
            draft.write_bytes(text.encode())

    def write_result(self, result: RunResult) -> None:
        self.write(self.result, result.model_dump_json(indent=1, context=self.pictures))

    def read_result[R: RunResult](self, kind: type[R]) -> R:
        """A run that was killed comes back with the status `interrupted`."""
        with refusing(f"{self.path} is not a run folder: its result.json could not be read."):
            result = kind.model_validate_json(self.result.read_bytes(), context=self.pictures)
        killed = result.status == "running" and not self.busy
        return result.model_copy(update={"status": "interrupted"}) if killed else result

    def drop_pictures(self, older_than: float = 0) -> None:
        """Remove those that the result no longer shows, from so many seconds ago or more."""
        shown = set(re.findall(rb"\w{20}\.png", self.result.read_bytes()))
        for file in self.pictures.glob("*.png"):
            if file.name.encode() not in shown and file.stat().st_mtime <= time.time() - older_than:
                file.unlink()

    def read_settings[S: Settings](self, kind: type[S]) -> S:
        return kind.parse(read_mapping(self.settings, str(self.settings)), stored_in=self.path)

    def write_settings(self, settings: Settings) -> None:
        self.write(self.settings, dump_yaml(with_paths(settings, absolute)))

    def write_samples(self, group: str, score: Score) -> None:
        for index, sample in enumerate(score.samples):
            with replacing(self.path / "samples" / group / f"{score.stage}-{index}.png") as draft:
                draft.write_bytes(sample.png)

    def with_samples(self, group: str, score: Score) -> Score:
        """A result that does not list its samples still has their files, without prompts."""
        if score.samples:
            return score
        files = sorted((self.path / "samples" / group).glob(f"{escape(score.stage)}-*.png"))
        samples = tuple(Sample(prompt="", call="", png=file.read_bytes()) for file in files)
        return score.model_copy(update={"samples": samples}) if samples else score
