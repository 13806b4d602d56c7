"""A run's folder. Every file appears whole, and one process at a time writes to it."""

import json
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from glob import escape
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel

from pgu_app.config.file_settings import absolute, with_paths
from pgu_app.config.study_settings import Settings, Study
from pgu_app.errors import Refusal, Stopped, describe, refusing
from pgu_app.files import is_litter, replacing, require_unused, slug, sweep_up
from pgu_app.judge.score import Sample, Score
from pgu_app.study.presets import dump_yaml, load_preset, read_preset
from pgu_app.study.result import StudyResult

M = TypeVar("M", bound=BaseModel)
FORMAT = 1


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

    def write_result(self, result: BaseModel) -> None:
        self.write(self.result, result.model_dump_json(indent=1, context=self.pictures))

    def read_result(self, kind: type[M]) -> M:
        """A run that was killed comes back with the status `interrupted`."""
        with refusing(f"{self.path} is not a run folder: its result.json could not be read."):
            data = self.result.read_bytes()
            if (found := _Versioned.model_validate_json(data).format) > FORMAT:
                raise Refusal(f"{self.path} has format {found}. Upgrade PGU Studio to open it.")
            result = kind.model_validate_json(data, context=self.pictures)
        killed = result.status == "running" and not self.busy  # type: ignore[attr-defined]
        return result.model_copy(update={"status": "interrupted"}) if killed else result

    def drop_pictures(self, older_than: float = 0) -> None:
        """Remove those that the result no longer shows, from so many seconds ago or more."""
        shown = set(re.findall(rb"\w{20}\.png", self.result.read_bytes()))
        for file in self.pictures.glob("*.png"):
            if file.name.encode() not in shown and file.stat().st_mtime <= time.time() - older_than:
                file.unlink()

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


class _Versioned(BaseModel):
    format: int


@contextmanager
def ending(record: Callable[[dict[str, str]], None]) -> Iterator[None]:
    """However the block ends, `record` gets the run's status, and a failure's cause."""
    try:
        yield
    except (Stopped, KeyboardInterrupt):
        record({"status": "stopped"})
        raise
    except Exception as error:
        # On a full disk this fails too, and the run is left to show as interrupted.
        with suppress(OSError):
            record({"status": "failed", "error": describe(error)})
        raise
    record({"status": "done"})


def _stored_result(folder: RunFolder) -> dict[str, Any] | None:
    """Only the result says what the weights beside it were made from, so they need it."""
    lost = "so the run can be neither read nor resumed. Restore it, or name a new folder."
    if folder.result.exists():
        with refusing(f"{folder.result} is damaged or cut short, {lost}"):
            return dict(json.loads(folder.result.read_bytes()))
    if any(any(folder.path.glob(f"{part}/[!.]*")) for part in ("weights", "attacked", "cells")):
        raise Refusal(f"{folder.result} is missing, {lost}")
    return None


def _unplaced(source: str) -> str:
    return "a file" if Path(absolute(source)).is_absolute() else source


def _as_loaded(asked: Study, stored: Study) -> Study:
    """With what loading filled in from the model's file."""
    others = stored.model.also_erased
    named = (c for c in asked.model.also_erased if not c.is_named(asked.concept.name))
    if all(any(each.is_named(concept.name) for each in others) for concept in named):
        asked = asked.having_lost(others)
    return asked.with_values({"model.eraser": asked.model.eraser or stored.model.eraser})


def require_own(folder: RunFolder, asked: Settings, key: str, free: Collection[str] = ()) -> None:
    """Refuse a folder that holds anything but a run of these settings, whose result has `key`.

    The memory mode, reuse and the `free` settings may differ. So may the paths of a run that
    knows its inputs by their contents.
    """
    if not folder.begun:
        folder.require_unused()
        return
    other = f"{folder.path} is already in use by another run. It is never overwritten"
    result = _stored_result(folder)
    try:
        stored = type(asked).model_validate(read_preset(str(folder.settings)))
    except ValueError:
        stored = None
    if not stored or (result and key not in result):
        raise Refusal(f"{other}: name a new or empty folder.")
    if isinstance(asked, Study) and isinstance(stored, Study):
        asked = _as_loaded(asked, stored)
    placed = _unplaced if result and result.get("inputs") else absolute
    old, new = (with_paths(each, placed) for each in (stored, asked))
    compared = (name for name in new if name not in ("description", "memory", "reuse", *free))
    if different := [name for name in compared if new[name] != old[name]]:
        raise Refusal(f"{other}: name a new folder. The two differ in {', '.join(different)}.")


def earlier_result(folder: RunFolder, study: Study) -> StudyResult | None:
    """What this same study has left in the folder. Anything else there is refused."""
    require_own(folder, study, "arms", ["release"])
    return read_run(folder.path)[1] if folder.result.exists() else None


def read_run(run: Path) -> tuple[Study, StudyResult]:
    folder = RunFolder(run)
    result = folder.read_result(StudyResult)
    changes = {"base": folder.with_samples("base", result.base)}
    for index, arm in enumerate(result.arms):
        scores = tuple(folder.with_samples(group_name(index, arm.name), s) for s in arm.checkpoints)
        result = result.with_arm(arm.model_copy(update={"checkpoints": scores}))
    return load_preset(str(folder.settings)), result.model_copy(update=changes)
