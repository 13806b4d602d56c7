"""Fetching models from the Hugging Face hub: only configuration and weights, and never code."""

import io
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import HfApi, hf_hub_download, snapshot_download
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError
from tqdm import tqdm

from pgu_app.errors import Refusal, refusing
from pgu_app.events import Monitor, Progress
from pgu_app.models.layout import INDEX, model_root, weight_files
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


def _listing(repo: str) -> list[PurePosixPath]:
    """The repository's files, or with no network the ones fetched before."""
    try:
        return [PurePosixPath(file.rfilename) for file in HfApi().model_info(repo).siblings or ()]
    except Exception as error:
        try:
            cached = Path(snapshot_download(repo, local_files_only=True))
        except OSError:
            raise error from None
        files = (path for path in cached.rglob("*") if path.is_file())
        return [PurePosixPath(path.relative_to(cached).as_posix()) for path in files]


def _download(
    repo: str, start: PurePosixPath, without: Collection[str], prefix: str, monitor: Monitor
) -> Path:
    monitor.say(f"Asking the hub for {repo}")
    files = _listing(repo)
    if start in files:
        return _download_file(repo, start, monitor)
    root = model_root(files, start, repo)
    folders = {root}
    if pipeline := root / INDEX in files:
        folders |= {file.parent for file in files if file.parent.parent == root}
        folders -= {root / part for part in without}
    wanted, flat = [], len(folders) == 1
    for folder in sorted(folders):
        names = [file.name for file in files if file.parent == folder]
        wanted += [folder / name for name in names if name.endswith((".json", ".txt", ".model"))]
        # Beside its parts, a pipeline's repository often has the same model as single files.
        if not pipeline or (folder / "config.json" in files and (folder != root or flat)):
            weights = (name for name in names if name.startswith(prefix))
            wanted += [folder / name for name in weight_files(weights, str(repo / folder))]
    *_, last = (_download_file(repo, file, monitor) for file in wanted)
    return last.parents[len(wanted[-1].relative_to(root).parts) - 1]


def _download_file(repo: str, file: PurePosixPath, monitor: Monitor) -> Path:
    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            total, rate = self.total or 0, self.format_dict["rate"]
            left = (total - self.n) / rate if rate and total else None
            amount = f"{file}: {self.n / 1e6:,.0f} of {total / 1e6:,.0f} MB"
            monitor.check()
            monitor.listen(Progress(f"Downloading {repo}", int(self.n), int(total), left, amount))

    monitor.check()
    return Path(hf_hub_download(repo, str(file), tqdm_class=Bar))
