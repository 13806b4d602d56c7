"""Which files of a folder or hub repository make up a model."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from pgu_app.checkpoints.adapters import WEIGHTS_FILE
from pgu_app.errors import Refusal
from pgu_app.sources import WEIGHT_SUFFIXES

INDEX = "model_index.json"
_SHARD = r"-\d+-of-\d+"
_STANDARD = r"(diffusion_pytorch_|pytorch_|open_clip_(pytorch_)?)?model(\.fp16)?\.(safetensors|bin)"


def _several(where: str, choices: Iterable[object]) -> Refusal:
    names = sorted(map(str, choices))
    listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
    return Refusal(f"{where} holds several models: {listed}. Add one of these to the path.")


def model_root(files: Collection[PurePosixPath], start: PurePosixPath, where: str) -> PurePosixPath:
    """`start` if it holds a model, or else the one folder below it that does."""
    marks = (f for f in files if f.name == INDEX or f.suffix.lower() in WEIGHT_SUFFIXES)
    holders = {file.parent for file in marks if file.is_relative_to(start)}
    roots = {folder for folder in holders if holders.isdisjoint(folder.parents)}
    if len(roots) > 1:
        raise _several(where, (root.relative_to(start) for root in roots))
    if not roots:
        raise Refusal(
            f"{where} holds no model{f' at {start}' if start.parts else ''}: no {INDEX} and no "
            "weights file. Check the path."
        )
    return roots.pop()


def weight_files(names: Iterable[str], where: str) -> list[str]:
    """Receler's adapters may lie beside a U-Net, and must not be passed over for it."""
    names = set(names)
    return _network_files(names - {WEIGHTS_FILE}, where) + sorted(names & {WEIGHTS_FILE})


def _network_files(names: Iterable[str], where: str) -> list[str]:
    """One network's file, or its shards. Among copies, full precision and safetensors win."""
    groups: dict[str, list[str]] = {}
    for name in sorted(names):
        if name.lower().endswith(WEIGHT_SUFFIXES):
            groups.setdefault(re.sub(_SHARD, "", name), []).append(name)
    if standard := [name for name in groups if re.fullmatch(_STANDARD, name)]:
        return groups[min(standard, key=lambda n: ("clip" in n, "fp16" in n, n.endswith(".bin")))]
    if len(groups) > 1:
        raise _several(where, groups)
    return next(iter(groups.values()), [])


def model_files(
    files: Collection[PurePosixPath],
    root: PurePosixPath,
    without: Collection[str],
    prefix: str,
    repo: str,
) -> list[PurePosixPath]:
    """Those that loading reads. `without` and `prefix` are as for `hub.fetch`."""
    folders, holders = {root}, {root}
    if root / INDEX in files:
        folders |= {file.parent for file in files if file.parent.parent == root}
        holders = {folder for folder in folders if folder / "config.json" in files}
        # Beside its parts, a pipeline's repository often has the same model as single files.
        # The earliest have no parts' folders, though they may have one of pictures.
        holders = holders - {root} or holders
    wanted = []
    for folder in sorted(folders - {root / part for part in without}):
        names = [file.name for file in files if file.parent == folder]
        wanted += [folder / name for name in names if name.endswith((".json", ".txt", ".model"))]
        if folder in holders:
            weights = (name for name in names if name.startswith(prefix))
            wanted += [folder / name for name in weight_files(weights, str(repo / folder))]
    return wanted
