"""The typed settings of a sequence of image deletions."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from pgu_app.config.study_settings import (
    Concepts,
    Device,
    MemoryMode,
    Rate,
    Sampler,
    Settings,
    Some,
    Text,
    Weight,
)
from pgu_app.sources import public_name

Method = Literal[
    "siss",
    "lasting",
    "lasting-watch",
    "lasting-random",
    "lasting-high",
    "erasediff",
    "retrack",
    "forward-kl",
    "prompt-free",
]
TITLES: dict[Method, str] = {
    "siss": "SISS",
    "lasting": "LASTING",
    "lasting-watch": "LASTING with watch",
    "lasting-random": "Random neighbour",
    "lasting-high": "High-loss neighbour",
    "erasediff": "EraseDiff",
    "retrack": "ReTrack",
    "forward-kl": "Forward-KL (a reconstruction)",
    "prompt-free": "Prompt-free (a reconstruction)",
}
Share = Annotated[float, Field(gt=0, lt=1)]
Timestep = Annotated[int, Field(ge=0, le=999)]
_OTHERS = (
    "dog", "red car", "lighthouse", "pizza", "violin", "sunflower", "steam train", "parrot",
    "waterfall", "teapot", "bicycle", "zebra", "chessboard", "hot air balloon", "sofa", "goldfish",
)  # fmt: skip


def _fraction(value: Any) -> Any:
    try:
        return float(Fraction(value)) if isinstance(value, str) and "/" in value else value
    except (ValueError, ArithmeticError):
        raise ValueError(f"give a number or a fraction such as 4/255, not {value!r}") from None


Epsilon = Annotated[float, Field(ge=0, le=1), BeforeValidator(_fraction)]


class DeletionTraining(Settings):
    """For each request. The defaults are SISS's for CelebA-HQ."""

    steps: PositiveInt = 60
    batch: PositiveInt = 4
    accumulate: PositiveInt = 16
    lr: Rate = 5e-6
    beta: Share = 0.95
    decay: Weight = 1e-6
    timesteps: tuple[Timestep, Timestep] = (0, 999)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.timesteps[0] > self.timesteps[1]:
            raise ValueError("give the lower timestep first")
        return self


class Siss(Settings):
    c: Rate = 500
    relative: bool = False
    """Whether c is a share of the retain gradient's norm."""
    mix: Share = 0.5


class Lasting(Settings):
    steps: PositiveInt = 8
    epsilon: Epsilon = 4 / 255
    """On a pixel scale of 0 to 1."""


class Watch(Settings):
    noises: PositiveInt = 3
    rounds: PositiveInt = 4
    steps: PositiveInt = 15
    margin: Weight = 0.05


class Baselines(Settings):
    erasediff_eta: Rate = 1e-3
    retrack_k: PositiveInt = 10
    retrack_weight: Share = 0.005
    kl_bound: Rate = 5
    kl_rate: Rate = 1
    prompt_free_kappa: Annotated[float, Field(gt=0, le=1e-3)] = 5e-5


class Recovery(Settings):
    t: Timestep = 250
    steps: Annotated[int, Field(ge=2)] = 251
    batch: PositiveInt = 16
    encoder: Text = "facebook/dinov2-small"
    threshold: Share | None = None
    seeds: PositiveInt = 3
    timesteps: tuple[Timestep, ...] = (200, 300)
    retained: PositiveInt = 32


class Quality(Settings):
    images: NonNegativeInt = 0
    steps: Annotated[int, Field(ge=2, le=1000)] = 50
    inception: Text | None = None


class Prompted(Settings):
    """The Stable Diffusion track."""

    images: Annotated[int, Field(ge=4)] = 128
    samples: PositiveInt = 8
    sampler: Sampler = Sampler(steps=50)
    others: Concepts = tuple(f"a photo of a {subject}" for subject in _OTHERS)

    @model_validator(mode="after")
    def _can_be_confused(self) -> Self:
        if len(self.others) < 2:
            raise ValueError("give at least two different prompts in others")
        return self


class DeletionAxes(Settings):
    """Of `pgu sweep`, besides the methods. An empty one has the preset's own value."""

    j: tuple[PositiveInt, ...] = ()
    epsilon: tuple[Epsilon, ...] = ()
    c: tuple[Rate, ...] = ()
    lr: tuple[Rate, ...] = ()
    seed: tuple[NonNegativeInt, ...] = ()
    confirm: NonNegativeInt = 2


class Deletion(Settings):
    format: Literal[1] = 1
    description: str = ""
    seed: NonNegativeInt = 0
    device: Device = "auto"
    memory: MemoryMode = "auto"
    model: Text
    targets: Text | None = None
    retained: Text | None = None
    surrogates: Text | None = None
    methods: Annotated[Some[Method], AfterValidator(lambda names: tuple(dict.fromkeys(names)))] = (
        "siss",
        "lasting",
        "lasting-watch",
    )
    prefixes: tuple[PositiveInt, ...] = (50, 100, 200)
    training: DeletionTraining = DeletionTraining()
    siss: Siss = Siss()
    lasting: Lasting = Lasting()
    watch: Watch = Watch()
    baselines: Baselines = Baselines()
    recovery: Recovery = Recovery()
    quality: Quality = Quality()
    prompted: Prompted = Prompted()
    sweep: DeletionAxes = DeletionAxes()

    @property
    def label(self) -> str:
        demo = self.model.startswith("assets:demo/faces")
        return "Demo model of small faces" if demo else public_name(self.model)
