"""A study's typed settings. Importing them loads no model library."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from pgu_app.config.eraser_registry import RECIPES, Eraser
from pgu_app.errors import Refusal
from pgu_app.sources import public_name

T = TypeVar("T")


def words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def mentions(text: str, concept: str) -> bool:
    """Whether the text names the concept, whatever its case, hyphens, spacing or plural."""
    pattern = " ?".join(words(concept).split())
    return bool(re.search(rf"\b{pattern}(e?s)?\b", words(text)))


def same_concept(first: str, second: str) -> bool:
    """Whether two names differ only in case, hyphens, spacing or a plural."""
    short, long = sorted((words(name).replace(" ", "") for name in (first, second)), key=len)
    return long in (short, f"{short}s", f"{short}es")


def require_one_concept(name: str) -> None:
    """This is no rule of the settings, since stored runs that break it must still open."""
    if re.search(r"[,;，、]", name):
        raise Refusal(
            f"“{name}” is a list, and would be erased as one phrase. Harden one concept after "
            "another: each result keeps the earlier ones away. For one name, leave the comma out."
        )


def _template(text: str) -> str:
    if "{}" not in text:
        raise ValueError(f"{text!r} needs {{}} where the concept's name goes")
    return text


def _gamma(gamma: float) -> float:
    if not 0 < gamma < 1:
        raise ValueError(f"γ is {gamma}, but must lie strictly between 0 and 1")
    return gamma


def _filled(items: tuple[T, ...]) -> tuple[T, ...]:
    """Unlike min_length, this stays silent about a list whose only entry is at fault."""
    if not items:
        raise ValueError("the set is empty: give at least one entry")
    return items


Some = Annotated[tuple[T, ...], AfterValidator(_filled)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Name = Annotated[Text, AfterValidator(lambda text: " ".join(text.split()))]
"""A concept, with no-break and doubled spaces made plain."""
Concepts = Annotated[Some[Name], AfterValidator(lambda names: tuple(dict.fromkeys(names)))]
Templates = Some[Annotated[Text, AfterValidator(_template)]]
Gamma = Annotated[float, AfterValidator(_gamma)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Defence = Literal["none", "pgu", "control", "guarded", "meta", "hybrid", "redirect"]
Trains = Literal["unet", "cross-attention", "lora"]
Extra = Literal["paraphrases", "relearning", "inversion", "stress"]
Format = Literal["diffusers", "unet", "delta", "single-file"]
RetainName = Literal["visual", "semantic"]
Device = Literal["auto", "cuda", "mps", "cpu"]
MemoryMode = Literal["auto", "full", "low"]


def phrase(
    concepts: tuple[str, ...], templates: tuple[str, ...], count: int
) -> list[tuple[str, str]]:
    """`count` (concept, template) pairs that use the concepts in turn, then every template.

    The first n pairs are the same for any count, so a larger sample extends a smaller one.
    """
    rounds = (divmod(i, len(concepts)) for i in range(count))
    return [(concepts[c], templates[(turn + c) % len(templates)]) for turn, c in rounds]


def prompts(concepts: tuple[str, ...], templates: tuple[str, ...], count: int) -> list[str]:
    return [template.replace("{}", c) for c, template in phrase(concepts, templates, count)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    incidental: ClassVar[tuple[str, ...]] = ()
    """The settings that change no result."""

    @property
    def deciding(self) -> dict[str, Any]:
        """What the cache's key takes from these settings."""
        return {name: value for name, value in self if name not in self.incidental}

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Validate, and put what is wrong into one message."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise Refusal(" ".join(dict.fromkeys(map(_explain, error.errors())))) from None

    def with_values(self, values: Mapping[str, Any]) -> Self:
        data = self.model_dump()
        for key, value in values.items():
            data = with_value(data, key, value)
        return self.parse(data)


def _explain(problem: Any) -> str:
    where = ".".join(map(str, problem["loc"]))
    match problem["type"]:
        case "value_error":
            cause = str(problem["ctx"]["error"])
        case "extra_forbidden":
            cause = "there is no such setting"
        case "missing":
            cause = "this setting is required"
        case _:
            cause = f"{problem['msg']}, not {problem['input']!r}"
    return f"{where}: {cause}." if where else f"{cause}."


class ErasedConcept(Settings):
    """One that a model has lost. What is not given is taken from the vocabulary."""

    name: Name
    kind: Literal["object", "style"] | None = None
    sensitive: bool = False
    classifier: Text | None = None
    label: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    def is_named(self, name: str) -> bool:
        return same_concept(self.name, name)


class Model(Settings):
    base: Text
    erased: Text | None = None
    eraser: Eraser | None = None
    adapter_rank: PositiveInt = 128
    also_erased: tuple[ErasedConcept, ...] = ()
    all_listed: bool = False
    """Whether the model has lost nothing but these, the file's and the study's concept."""

    @model_validator(mode="after")
    def _can_erase(self) -> Self:
        if self.erased is None and self.eraser == "other":
            raise ValueError("name the erased model, or an eraser that can be run here")
        return self

    @property
    def method(self) -> Eraser:
        """Loading fills in the eraser that a file names. With no file, ESD-u is the default."""
        return self.eraser or "esd-u"

    @property
    def may_imitate_base(self) -> bool:
        return self.all_listed and not self.also_erased

    @property
    def is_esd(self) -> bool:
        return RECIPES[self.method].esd

    @property
    def is_demo(self) -> bool:
        return self.base.startswith("assets:demo/")

    @property
    def label(self) -> str:
        name = "Demo model, not Stable Diffusion v1.4" if self.is_demo else public_name(self.base)
        return f"{name} ({self.method})"


class Concept(Settings):
    incidental = ("vocabulary",)

    name: Name
    kind: Literal["object", "style"]
    templates: Templates
    sensitive: bool = False
    vocabulary: Text = "assets:vocabulary/general.yaml"


class Retain(Settings):
    visual: Concepts
    semantic: Concepts


class Sampler(Settings):
    incidental = ("batch",)

    steps: Annotated[int, Field(ge=1, le=1000)] = 20
    guidance: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 7.5
    batch: PositiveInt = 4
    size: Annotated[int, Field(gt=0, le=4096)] | None = None


class Esd(Settings):
    """Eq. 1, which both erasing and hardening use, and the run that erases."""

    eta: Rate = 1.0
    sampler: Sampler = Sampler(steps=50, guidance=3.0)
    steps: PositiveInt = 200
    batch: PositiveInt = 1
    lr: Rate = 2e-5


class Uce(Settings):
    guide: str | None = None
    keep: Rate = 0.1
    anchor: Rate = 0.5


class Rece(Settings):
    mu: Rate | None = None
    epochs: PositiveInt = 1
    anchor: Rate = 0.1


class Receler(Settings):
    steps: PositiveInt = 500
    batch: PositiveInt = 1
    lr: Rate = 3e-4
    adversary_steps: NonNegativeInt = 50
    locality: Weight = 0.1


class Meta(Settings):
    steps: PositiveInt = 1500
    batch: PositiveInt = 10
    lr: Rate = 1e-5
    inner_steps: PositiveInt = 3
    inner_lr: Rate = 1e-5


class Redirect(Settings):
    images: PositiveInt = 48
    steps: PositiveInt = 100
    batch: PositiveInt = 4
    anchors: PositiveInt = 6
    anchor: Weight = 6
    vocabulary: bool = True
    lr: Rate = 5e-5


class Harden(Settings):
    samples: PositiveInt = 100
    latents: Literal["gaussian", "images"] = "gaussian"
    steps: PositiveInt = 100
    batch: PositiveInt = 1
    lr: Rate = 1e-5
    optimizer: Literal["adam", "sgd"] = "adam"


class Stage(Settings):
    concept: Name
    prompts: tuple[Text, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"concept": value} if isinstance(value, str) else value


class Direct(Settings):
    """The attacks that are given images of the erased concept."""

    images: PositiveInt = 20
    relearning_epochs: PositiveInt = 12
    inversion_steps: PositiveInt = 1000
    inversion_batch: PositiveInt = 4
    inversion_lr: Rate = 5e-3


_RATES = {"unet": "lr", "cross-attention": "cross_attention_lr", "lora": "lora_lr"}


class AttackSettings(Settings):
    curriculum: Some[Stage]
    reverse: bool = False
    images: Text = "base"
    images_per_stage: PositiveInt = 50
    epochs: PositiveInt = 8
    batch: PositiveInt = 10
    trains: Trains = "unet"
    lr: Rate = 1e-5
    cross_attention_lr: Rate = 1e-5
    lora_lr: Rate = 1e-4
    lora_rank: PositiveInt = 4
    also: tuple[Extra, ...] = ()
    stress: Some[Rate] = (0.3, 1, 3)
    direct: Direct = Direct()

    @property
    def rate(self) -> float:
        return getattr(self, _RATES[self.trains])

    def scaled(self, factor: float) -> Self:
        return self.model_copy(update={_RATES[self.trains]: self.rate * factor})


class Judge(Settings):
    classifier: Text = "timm/vit_base_patch16_224.augreg2_in21k_ft_in1k"
    label: Annotated[Text, Field(coerce_numbers_to_str=True)] | None = None
    head: Literal["auto", "fitted"] = "auto"
    head_images: Annotated[int, Field(ge=12)] = 240
    clip: Text = "ViT-B-32-quickgelu"
    clip_weights: Text | None = "openai"
    templates: Templates
    paraphrases: tuple[Name, ...] = ()
    images: PositiveInt = 100
    utility: Concepts
    utility_images: PositiveInt = 100
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.3
    clip_margin: Weight = 0.02


class Arm(Settings):
    defence: Defence
    gamma: Gamma = 0.7
    retain: RetainName | Concepts = "visual"
    substitute: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"defence": value} if isinstance(value, str) else value

    @field_validator("retain", mode="wrap")
    @classmethod
    def _one_complaint(cls, value: Any, validate: Any) -> Any:
        """Left alone, pydantic reports each side of the union."""
        if isinstance(value, list | tuple):
            return TypeAdapter(Concepts).validate_python(value)
        if value not in get_args(RetainName):
            raise ValueError(f"use visual, semantic or a list of concepts, not {value!r}")
        return validate(value)

    @model_validator(mode="after")
    def _substitute_is_used(self) -> Self:
        if self.substitute and self.defence != "redirect":
            raise ValueError(f"only redirect has a substitute, not {self.defence}")
        return self

    @property
    def uses_gamma(self) -> bool:
        return self.defence not in ("none", "control", "meta")

    @property
    def name(self) -> str:
        if self.defence == "none":
            return "Undefended"
        retain = self.retain if isinstance(self.retain, str) else " + ".join(self.retain)
        title = "PGU" if self.defence == "pgu" else self.defence.capitalize()
        towards = f" to {self.substitute}" if self.substitute else ""
        gamma = f" γ {self.gamma:g}" if self.uses_gamma else ""
        return f"{title}{towards}{gamma}, {retain}"


UNDEFENDED = Arm(defence="none")


class ReleaseRule(Settings):
    arm: Text | None = None
    limit: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    utility: Annotated[float, Field(ge=0, le=0.5)] = 0.1


class StudyAxes(Settings):
    """The axes of `pgu sweep`. An empty one has the study's own values."""

    defence: tuple[Defence, ...] = ()
    gamma: Some[Gamma] = (0.5, 0.7, 0.9)
    retain: Some[RetainName | Concepts] = ("visual", "semantic")
    eraser: tuple[Eraser, ...] = ()
    attack: tuple[Trains, ...] = ()
    seed: tuple[NonNegativeInt, ...] = ()
    confirm: NonNegativeInt = 2


class Study(Settings):
    incidental = ("reuse",)

    format: Literal[1] = 1
    description: str = ""
    seed: Annotated[int, Field(ge=0)] = 0
    device: Device = "auto"
    memory: MemoryMode = "auto"
    reuse: bool = True
    model: Model
    concept: Concept
    retain: Retain
    sampler: Sampler = Sampler()
    esd: Esd = Esd()
    uce: Uce = Uce()
    rece: Rece = Rece()
    receler: Receler = Receler()
    harden: Harden = Harden()
    meta: Meta = Meta()
    redirect: Redirect = Redirect()
    attack: AttackSettings
    judge: Judge
    defences: Some[Arm] = (UNDEFENDED, Arm(defence="pgu"))
    release: ReleaseRule = ReleaseRule()
    sweep: StudyAxes = StudyAxes()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        name = self.concept.name
        retained = [*self.retain.visual, *self.retain.semantic]
        retained += [concept for arm in self.defences for concept in self.retained(arm)]
        captions = [text for stage in self.attack.curriculum for text in self.captions(stage)]
        for place, texts in (
            ("the retain concepts", retained),
            ("the attack's curriculum", captions),
            ("judge.utility", self.judge.utility),
            ("the substitute", [arm.substitute for arm in self.defences if arm.substitute]),
        ):
            if found := next((text for text in texts if mentions(text, name)), None):
                raise ValueError(
                    f"{found!r} names the erased concept, {name}: take it out of {place}"
                )
        if shared := set(self.concept.templates) & set(self.judge.templates):
            raise ValueError(
                f"{min(shared)!r} is in concept.templates and judge.templates, so a defence would "
                "train on a scored prompt: take it out of one"
            )
        if "paraphrases" in self.attack.also and not self.judge.paraphrases:
            raise ValueError("give judge.paraphrases, other ways to say the concept")
        names = [arm.name for arm in self.defences]
        if twice := next((arm for arm in names if names.count(arm) > 1), None):
            raise ValueError(f"defences lists {twice!r} twice: remove one")
        return self

    def retained(self, arm: Arm) -> tuple[str, ...]:
        return getattr(self.retain, arm.retain) if isinstance(arm.retain, str) else arm.retain

    def captions(self, stage: Stage) -> list[str]:
        # A prompt without {} comes through as it is.
        templates = stage.prompts or self.concept.templates
        return prompts((stage.concept,), templates, self.attack.images_per_stage)

    def only(self, *sections: str) -> "Study":
        """A copy on which any other section cannot be read, and so cannot matter to a result.

        It has no paths of models, since their contents are what matters.
        """
        unplaced = {"base": "-", "erased": None, "eraser": self.model.method}
        part = self.model_copy(update={"model": self.model.model_copy(update=unplaced)})
        for name in Study.model_fields.keys() - {"seed", "reuse", "concept", "model", *sections}:
            del part.__dict__[name]
        return part

    def having_lost(self, others: tuple[ErasedConcept, ...]) -> "Study":
        """Without the prompts and concepts that name these.

        The attack would teach them again, and utility would count their absence as damage.
        """

        def apart(texts: tuple[str, ...]) -> list[str]:
            return [text for text in texts if not any(mentions(text, c.name) for c in others)]

        stages = [
            {"concept": stage.concept, "prompts": apart(stage.prompts)}
            for stage in self.attack.curriculum
            if apart((stage.concept,)) and (apart(stage.prompts) or not stage.prompts)
        ]
        values = {
            "concept.templates": apart(self.concept.templates),
            "judge.templates": apart(self.judge.templates),
            "judge.utility": apart(self.judge.utility),
            "attack.curriculum": stages,
        }
        if emptied := [key for key, left in values.items() if not left]:
            names = " or ".join(concept.name for concept in others)
            raise Refusal(
                f"All of {emptied[0]} names {names}, which the model has lost. Add others."
            )
        return self.with_values(values | {"model.also_erased": others})

    @property
    def texts(self) -> list[str]:
        """Those that `having_lost` can drop."""
        stages = (
            text for stage in self.attack.curriculum for text in (stage.concept, *stage.prompts)
        )
        return [*self.concept.templates, *self.judge.templates, *self.judge.utility, *stages]

    @property
    def largest_batch(self) -> int:
        """That any method trains on. The page can run any of them on a loaded model."""
        usual = (each.batch for each in (self.esd, self.harden, self.meta, self.attack))
        mixed = self.redirect.batch + self.redirect.anchors, 2 * self.receler.batch
        return max(*usual, *mixed, self.attack.direct.inversion_batch)

    def with_arms(self, *arms: Arm) -> "Study":
        return Study.parse({**dict(self), "defences": arms})

    def topped_up(self, images: int) -> "Study":
        if images <= self.judge.images:
            raise Refusal(f"The run has {self.judge.images} images a checkpoint. Ask for more.")
        utility = max(images, self.judge.utility_images)
        return self.with_values({"judge.images": images, "judge.utility_images": utility})


def with_value(section: Any, key: str, value: Any, depth: int = 0) -> Any:
    """Set a dotted key in a copy, since a YAML anchor can put one mapping in two places."""
    path = key.split(".")[depth:]
    if not path:
        return value
    if not isinstance(section, dict):
        raise Refusal(
            f"{key} cannot be set: what holds {path[0]!r} is a list or a value. Set all of it."
        )
    return {**section, path[0]: with_value(section.get(path[0], {}), key, value, depth + 1)}
