"""The result.json of a deletion run: every request so far, and what each method made of it."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from pgu_app.config.deletion_registry import BASELINE, DELETION_METHODS, DeletionMethod
from pgu_app.delete.measures import Fate, Measures, Series, fate, predicts, upper_tail
from pgu_app.judge.score import Sample
from pgu_app.runs.result import RunResult
from pgu_app.wording import counted_as


class Target(BaseModel):
    """On the Stable Diffusion track, an image has one of these for each of its prompts."""

    model_config = ConfigDict(frozen=True)

    name: str
    stage: int
    """Its place in the sequence, from 0."""
    digest: str
    caption: str = ""
    prompt: str = ""
    picture: Sample
    original: float
    """Its similarity on the original model."""
    memorised: bool
    measurable: bool | None = None
    """A prompt is not, if the original model drew no copies to tell its pictures by."""
    again: bool = False
    """Whether an earlier request had asked for it."""

    @property
    def watched(self) -> bool:
        return self.memorised or (not self.prompt if self.measurable is None else self.measurable)


class MethodResult(BaseModel):
    """Each list has an entry for each target that the method has reached."""

    model_config = ConfigDict(frozen=True)

    method: str
    stages: int = 0
    targets: int = 0
    forgotten: int = 0
    final: int = 0
    transient: int = 0
    similarity: tuple[tuple[float, ...], ...] = ()
    """Just after its deletion, and after each later request."""
    sharpness: tuple[float, ...] = ()
    just_deleted: tuple[Sample, ...] = ()
    now: tuple[Sample, ...] = ()
    probes: dict[str, tuple[tuple[float, ...], ...]] = {}
    """Under other noise and timesteps: just after its deletion, and at the end."""
    quality: dict[int, float] = {}
    """By prefix length."""
    retained: float | None = None
    repeats: int = 0
    seconds: float = 0
    peak_bytes: int = 0

    @property
    def entry(self) -> DeletionMethod:
        return DELETION_METHODS.entry(self.method)

    @property
    def title(self) -> str:
        return self.entry.title


class DeletionResult(RunResult):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    kind: Literal["deletion"] = "deletion"
    seed: int
    device: str
    hashes: dict[str, str]
    versions: dict[str, str]
    measure: str
    threshold: float
    calibrated: bool
    prefixes: tuple[int, ...]
    retained: float | None = None
    """The share of sampled retained images, or other prompts, that the original gets right."""
    quality_name: str | None = None
    quality: float | None = None
    targets: tuple[Target, ...] = Field(validation_alias="ledger", serialization_alias="ledger")
    methods: tuple[MethodResult, ...]

    @property
    def stages(self) -> int:
        return self.targets[-1].stage + 1

    @property
    def options_to_repeat(self) -> dict[str, Any]:
        """The settings name only the last request."""
        return {"first": self.targets}

    @property
    def bystanders(self) -> str:
        return "other prompts" if self.targets[0].prompt else "retained images"

    def with_method(self, found: MethodResult) -> Self:
        names = {"targets", "forgotten", "final", "transient"}
        counts = {name: getattr(self.measures(found), name) for name in names}
        counted = found.model_copy(update=counts)
        methods = tuple(counted if each.method == found.method else each for each in self.methods)
        return self.model_copy(update={"methods": methods})

    def measures(self, found: MethodResult, prefix: int | None = None, probe: str = "") -> Measures:
        count = prefix or found.stages
        pairs = zip(self.targets, found.probes[probe] if probe else found.similarity, strict=False)
        table = [series[: count - target.stage] for target, series in pairs if target.stage < count]
        return Measures.of(
            table, list(map(self._counts, self.targets, table, strict=False)), self.threshold
        )

    def _counts(self, target: Target, series: Series) -> bool:
        """One that the model gives back counts, whatever the first test of it found."""
        return target.memorised or (target.watched and max(series) >= self.threshold)

    def lengths(self, found: MethodResult) -> list[int]:
        return [k for k in sorted({*self.prefixes, found.stages}) if 0 < k <= found.stages]

    def fate(self, found: MethodResult, index: int) -> Fate:
        series = found.similarity[index]
        return fate(series, self._counts(self.targets[index], series), self.threshold)

    def present(self, digest: str) -> bool:
        """Whether any method's model gives this image back now."""
        return any(
            target.digest == digest and target.watched and series[-1] >= self.threshold
            for each in self.methods
            for target, series in zip(self.targets, each.similarity, strict=False)
        )

    def sharpness(self, found: MethodResult) -> dict[str, float | None]:
        own = [
            i for i, target in enumerate(self.targets[: len(found.sharpness)]) if target.memorised
        ]
        values, table = [found.sharpness[i] for i in own], [found.similarity[i] for i in own]
        tails = {f"top {s:.0%}": upper_tail(values, s) if own else None for s in (0.25, 0.1, 0.05)}
        return {
            "mean": fmean(values) if own else None,
            **tails,
            "AUC": predicts(values, table, self.threshold),
        }

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        unseen = (i for i, target in enumerate(self.targets) if not target.memorised)
        missing = sum(
            all(self.fate(m, i) == "never memorised" for m in self.methods if m.similarity[i:])
            for i in unseen
        )
        if missing == len(self.targets):
            return "The model never memorised any of these targets, so no deletion can be shown."
        sentences, started = [], [each for each in self.methods if each.stages]
        for each in started:
            found = self.measures(each)
            stuck = sum(
                self.fate(each, i) == "not forgotten" and s[-1] >= self.threshold
                for i, s in enumerate(each.similarity)
            )
            verb = "is" if stuck == 1 else "are"
            left = f", and {stuck} that it did not forget {verb} still there" if stuck else ""
            of_retained = (
                ""
                if each.retained is None
                else f", and {each.retained:.0%} of {self.bystanders} survive"
            )
            sentences.append(
                f"{each.title} forgot {found.forgotten} of {found.memorised}{left}; "
                f"{counted_as(found.final, 'is', 'are')} back now, "
                f"{found.transient} came back for a while{of_retained}."
            )
        if missing:
            sentences.append(
                f"{missing} of the {len(self.targets)} {'was' if missing == 1 else 'were'} "
                "never memorised, nor seen since."
            )
        if repeats := len({target.stage for target in self.targets if target.again}):
            repeating = counted_as(repeats, "request repeats", "requests repeat")
            sentences.append(f"{repeating} an earlier one. Repeats count apart.")
        ended = (each for each in started if each.stages == self.stages and len(started) > 1)
        if any(each.entry == BASELINE and not self.measures(each).ever for each in ended):
            sentences.append(
                f"Nothing came back under {BASELINE.title}, so no method is shown to last longer."
            )
        return " ".join(sentences) or "Nothing has been deleted yet."

    def rows(self) -> Iterator[dict[str, object]]:
        for each in self.methods:
            for target, series in zip(self.targets, each.similarity, strict=False):
                named = {"method": each.method, "target": target.name, "prompt": target.prompt}
                for stage, value in enumerate(series, target.stage + 1):
                    yield {
                        **named,
                        "memorised": target.memorised,
                        "request": stage,
                        "similarity": value,
                    }
