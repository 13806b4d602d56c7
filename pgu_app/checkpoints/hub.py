"""Fetching models from the Hugging Face hub: only configuration and weights, and never code."""

import io
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import HfApi, hf_hub_download, snapshot_download
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError
from huggingface_hub.utils._xet import abort_xet_session
from tqdm import tqdm

from pgu_app.cache import require_disk
from pgu_app.checkpoints.layout import model_files, model_root
from pgu_app.errors import Refusal, Stopped, refusing
from pgu_app.events import Monitor, Progress
from pgu_app.room import hub_folder
from pgu_app.sources import locate

CHECKER = ("safety_checker", "feature_extractor")
"""The parts of a pipeline that scoring leaves out, since a filtered image would pass as erased."""


def fetch(
    source: str, monitor: Monitor, without: Collection[str] = CHECKER, prefix: str = ""
) -> Path:
    """The local file or folder of a path or hub name.

    `without` names pipeline parts to skip, and `prefix` picks one library's weights among several.
    """
    place = locate(source)
    if isinstance(place, Path):
        return place
    owner, name, *inner = place.split("/")
    repo, start = f"{owner}/{name}", PurePosixPath(*inner)
    with refusing(
        f"There is no file or folder {source}, and the hub did not serve it. "
        "Check the name and the network."
    ):
        try:
            return _download(repo, start, without, prefix, monitor)
        except HfHubHTTPError as error:
            if not isinstance(error, GatedRepoError) and error.response.status_code not in (
                401,
                403,
            ):
                raise
            raise Refusal(
                f"The hub refused {repo}: it is gated, private or misspelt. For a gated model, "
                f"accept its terms at https://huggingface.co/{repo}, then set HF_TOKEN to a token "
                "of that account or run `hf auth login`."
            ) from error


def fetched(source: str) -> Path | None:
    """A path itself, or what is here of a hub name. It never uses the network."""
    if isinstance(place := locate(source), Path):
        return place
    owner, name, *inner = place.split("/")
    with suppress(OSError):
        path = Path(snapshot_download(f"{owner}/{name}", local_files_only=True), *inner)
        return path if path.exists() else None
    return None


def _listing(repo: str) -> dict[PurePosixPath, int]:
    """The repository's files with their sizes, or with no network the ones fetched before."""
    try:
        files = HfApi().model_info(repo, files_metadata=True).siblings or ()
        return {PurePosixPath(file.rfilename): file.size or 0 for file in files}
    except Exception:
        if not (cached := fetched(repo)):
            raise
        paths = (path.relative_to(cached) for path in cached.rglob("*") if path.is_file())
        return {PurePosixPath(path.as_posix()): 0 for path in paths}


def _download(
    repo: str, start: PurePosixPath, without: Collection[str], prefix: str, monitor: Monitor
) -> Path:
    monitor.say(f"Asking the hub for {repo}")
    files = monitor.awaiting(partial(_listing, repo))
    root = start if start in files else model_root(files, start, repo)
    wanted = [start] if start in files else model_files(files, root, without, prefix, repo)
    here = fetched(repo)
    if missing := sum(files[file] for file in wanted if not (here and (here / file).exists())):
        require_disk(hub_folder() / repo, missing)
    *_, last = (_download_file(repo, file, monitor) for file in wanted)
    return [last, *last.parents][len(wanted[-1].relative_to(root).parts)]


def _download_file(repo: str, file: PurePosixPath, monitor: Monitor) -> Path:
    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            # This ends a plain download. Xet calls it from its own threads, which drop the error.
            monitor.check()
            total, rate = self.total or 0, self.format_dict["rate"]
            left = (total - self.n) / rate if rate and total else None
            amount = f"{file}: {self.n / 1e6:,.0f} of {total / 1e6:,.0f} MB"
            monitor.listen(Progress(f"Downloading {repo}", int(self.n), int(total), left, amount))

    try:
        return Path(monitor.awaiting(partial(hf_hub_download, repo, str(file), tqdm_class=Bar)))
    except Stopped, KeyboardInterrupt:
        monitor.stop.set()
        abort_xet_session()
        raise
