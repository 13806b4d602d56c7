"""Opening any erased checkpoint over its base. No network is built here."""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pgu_app.checkpoints import differences
from pgu_app.checkpoints.adapters import is_adapter
from pgu_app.checkpoints.erased_concepts import ErasedConcepts, erased_from
from pgu_app.checkpoints.families import require_stable_diffusion
from pgu_app.checkpoints.folders import Source, prediction_type, read_source, unpacked
from pgu_app.checkpoints.formats import recognise, unwrap
from pgu_app.checkpoints.hub import CHECKER, fetch
from pgu_app.checkpoints.inspection import Inspection
from pgu_app.checkpoints.weights import TITLES, Weights, fingerprint, part_of
from pgu_app.errors import Refusal
from pgu_app.events import Monitor
from pgu_app.sources import locate, public_name

_REPOSITORY = r"(assets:)?\w[\w.-]*/\w[\w.-]*"


@dataclass(frozen=True)
class Base:
    source: str
    folder: Path
    weights: Weights
    erased: ErasedConcepts = field(default_factory=ErasedConcepts)
    """An export can serve as the base of a later erasure."""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint({k: w for k, w in self.weights.items() if not is_adapter(k)})

    @property
    def provenance(self) -> dict[str, str]:
        return {"base": public_name(self.source), "base_fingerprint": self.fingerprint}


@dataclass(frozen=True)
class Opened:
    base: Base
    weights: Weights
    inspection: Inspection
    provenance: dict[str, str]
    """What an export of these weights says of them."""


def _read(path: Path, name: str) -> tuple[Source, Weights]:
    source = read_source(path, name)
    tensors = unwrap(source.contents.tensors, name)
    require_stable_diffusion(tensors, name)
    return source, tensors


def open_base(name: str, monitor: Monitor, without: Collection[str] = CHECKER) -> Base:
    path = fetch(name, monitor, without)
    monitor.say("Reading the base model")
    source, tensors = _read(path, name)
    if not source.pipeline:
        raise Refusal(f"The base {name} has no model_index.json. Give a diffusers pipeline.")
    if any(map(is_adapter, tensors)):
        raise Refusal(f"The base {name} has Receler's adapters. Give the model before erasure.")
    weights = {key: tensor.float() for key, tensor in tensors.items()}
    return Base(name, source.pipeline, weights, ErasedConcepts.read(source.contents.metadata, name))


def open_checkpoint(
    model: str,
    base: str | None,
    eraser: str | None,
    monitor: Monitor,
    usual_bases: Sequence[str] = (),
) -> Opened:
    """With no base given, take the one that the file names, or the first usual one that fits.

    The file is read first, so a wrong one is refused before its base is downloaded.
    """
    name = public_name(model)
    with unpacked(fetch(model, monitor)) as path, ThreadPoolExecutor(1) as pool:
        monitor.say(f"Reading {name}")
        source, tensors = _read(path, name)
        sha256 = pool.submit(_hash, source.files)
        differences.require_finite(
            {k: w for k, w in tensors.items() if not k.startswith("model_ema.") and "." in k}, name
        )

        def over(candidate: str) -> Opened:
            opened = open_base(candidate, monitor)
            return _over_base(name, source, tensors, opened, eraser, sha256.result)

        named = _named_base(source.contents.metadata) or ""
        given = base or (named if re.fullmatch(_REPOSITORY, named) else None)
        *others, last = [given] if given else usual_bases
        for candidate in others:
            with suppress(Refusal):
                return over(candidate)
        return over(last)


def _named_base(metadata: Mapping[str, str]) -> str | None:
    return metadata.get("base") or metadata.get("base_model_id")


def _hash(files: Sequence[Path]) -> str:
    """A file's SHA-256, or that of a folder's weight files one after another."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _check_base(name: str, source: Source, base: Base, partial: bool) -> str:
    """Say on what grounds this is the file's base, and refuse to fill it in from another."""
    metadata, ours = source.contents.metadata, public_name(base.source)
    theirs, mark = _named_base(metadata), metadata.get("base_fingerprint")
    if source.pipeline and prediction_type(source.pipeline) != prediction_type(base.folder):
        raise Refusal(f"{name} and the base differ in prediction type. Check model.base.")
    if mark == base.fingerprint:
        return f"{ours}, whose weights match the file's record of them"
    # A repository keeps its name when it moves to another owner.
    if not mark and theirs and theirs.split("/")[-1] == ours.split("/")[-1]:
        return f"{ours}, which the file names"
    if not theirs:
        return f"{ours}, assumed: the file names none, and SD 1.4 and 1.5 have the same shapes"
    on_the_hub = re.fullmatch(_REPOSITORY, theirs) and isinstance(locate(base.source), str)
    if partial and (mark or on_the_hub):
        raise Refusal(
            f"{name} holds changes to {theirs}, and {ours} has other weights. "
            "Give the base that it was made from."
        )
    return f"{ours}, assumed: the file names {theirs}"


def _over_base(
    name: str,
    source: Source,
    tensors: Weights,
    base: Base,
    eraser: str | None,
    sha256: Callable[[], str],
) -> Opened:
    checkpoint = recognise(source, tensors, base.weights, name)
    idle = differences.idle_adapters(checkpoint.tensors, base.weights)
    base = replace(base, weights={**base.weights, **idle})
    differences.require_fit(checkpoint, base.weights, name)
    partial = any(part_of(k) == "unet" for k in base.weights.keys() - checkpoint.tensors.keys())
    grounds = _check_base(name, source, base, partial)
    if eraser and checkpoint.eraser not in (None, eraser):
        raise Refusal(
            f"{name} was erased with {checkpoint.eraser}, not {eraser}. "
            f"Set the eraser to {checkpoint.eraser}, or leave it to the file."
        )
    different = differences.differing(checkpoint.tensors, base.weights)
    if eraser and not checkpoint.eraser:
        differences.require_made_by(eraser, different, base.weights, name)
    weights = differences.overlay(base.weights, checkpoint.tensors, different)
    notes, parts = checkpoint.notes, set(map(part_of, different))
    if not different:
        notes.append("No tensor differs from the base, so nothing has been erased from it.")
    if len(different) > len(base.weights) / 2 and not partial:
        notes.append(
            "Most tensors differ, which does not tell the method: SD v1.4 has EMA and non-EMA "
            "weights, and many erasers start from the other set."
        )
    if not partial:
        notes += [
            f"Its {TITLES[part]} differs from the base's, and is used."
            for part in sorted(parts - {"unet"})
        ]
    metadata, dtypes = source.contents.metadata, {w.dtype for w in checkpoint.tensors.values()}
    if where := erased_from(metadata):
        notes.append(
            f"It erased “{checkpoint.concept}” only from pictures of “{where}” (erase_from). "
            "A study asks for the concept by name, which that erasure was not meant to stop."
        )
    own = ErasedConcepts.read(metadata, name)
    erased = ErasedConcepts(base.erased.concepts).adding(
        own.concepts, own.complete or not different
    )
    inspection = Inspection(
        source=name,
        kind=checkpoint.kind,
        base=grounds,
        loaded=len(checkpoint.tensors),
        dtypes=tuple(sorted(str(dtype).removeprefix("torch.") for dtype in dtypes)),
        blocks=differences.by_block(weights, base.weights, different),
        eraser=checkpoint.eraser or eraser,
        named=checkpoint.eraser is not None,
        fitting=checkpoint.fitting,
        concept=checkpoint.concept,
        erased=erased,
        defence=metadata.get("defence"),
        notes=tuple(notes),
        sha256=sha256(),
    )
    provenance = {
        **base.provenance,
        "source": name,
        "source_sha256": inspection.sha256,
        "origin_sha256": metadata.get("origin_sha256") or metadata.get("source_sha256"),
        "eraser": inspection.eraser,
        "concept": inspection.concept,
        **erased.provenance,
        "defence": inspection.defence or "none",
        "settings": metadata.get("settings", "{}"),
    }
    return Opened(base, weights, inspection, {k: v for k, v in provenance.items() if v})
