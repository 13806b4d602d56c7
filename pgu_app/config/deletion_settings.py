"""The typed settings of a sequence of image deletions."""

from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from pgu_app.config.deletion_registry import DeletionMethodName
from pgu_app.config.method_settings import Sampler
from pgu_app.config.settings import (
    Concepts,
    Rate,
    RunSettings,
    Settings,
    Some,
    Text,
    Weight,
)
from pgu_app.sources import public_name

Share = Annotated[float, Field(gt=0, lt=1)]
Timestep = Annotated[int, Field(ge=0, le=999)]
_OTHERS = (
    "dog", "red car", "lighthouse", "pizza", "violin", "sunflower", "steam train", "parrot",
    "waterfall", "teapot", "bicycle", "zebra", "chessboard", "hot air balloon", "sofa", "goldfish",
)  # fmt: skip


def _fraction(value: Any) -> Any:
    try:
        return float(Fraction(value)) if isinstance(value, str) and "/" in value else value
    except ValueError, ArithmeticError:
        raise ValueError(f"give a number or a fraction such as 4/255, not {value!r}") from None


Epsilon = Annotated[float, Field(ge=0, le=1), BeforeValidator(_fraction)]
Methods = Annotated[
    Some[DeletionMethodName], AfterValidator(lambda names: tuple(dict.fromkeys(names)))
]


class DeletionTraining(Settings):
    steps: PositiveInt = 60
    """Training steps."""
    batch: PositiveInt = 4
    """Examples in each pass."""
    accumulate: PositiveInt = 16
    """Passes in each step."""
    lr: Rate = 5e-6
    """AdamW's learning rate."""
    beta: Share = 0.95
    """AdamW's β₁."""
    decay: Weight = 1e-6
    """AdamW's weight decay."""
    timesteps: tuple[Timestep, Timestep] = (0, 999)
    """The lowest and the highest timestep that is trained on."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.timesteps[0] > self.timesteps[1]:
            raise ValueError("give the lower timestep first")
        return self


class Siss(Settings):
    c: Rate = 500
    """The norm that the forget gradient is rescaled to."""
    relative: bool = False
    """Whether c is a share of the retain gradient's norm."""
    mix: Share = 0.5
    """λ: the chance that an example is made from the target."""


class Lasting(Settings):
    steps: PositiveInt = 8
    """J: steps of the search for the neighbour."""
    epsilon: Epsilon = 4 / 255
    """ε: how far the neighbour's pixels may lie from the target's, on a scale of 0 to 1. It is a
    number or a fraction such as 4/255."""


class Watch(Settings):
    noises: PositiveInt = 3
    """Tests of each target in a round."""
    rounds: PositiveInt = 4
    """The most rounds after each request."""
    steps: PositiveInt = 15
    """Training steps of a repeated deletion."""
    margin: Weight = 0.05
    """A target is deleted again once it is within this share of τ."""


class Baselines(Settings):
    erasediff_eta: Rate = 1e-3
    """EraseDiff's η."""
    retrack_k: PositiveInt = 10
    """The nearest retained images that ReTrack uses."""
    retrack_weight: Share = 0.005
    """ReTrack's λ."""
    kl_bound: Rate = 5
    """Forward-KL's bound, as a multiple of the first loss. The default is a guess."""
    kl_rate: Rate = 1
    """Forward-KL's ρ. The default is a guess."""
    prompt_free_kappa: Annotated[float, Field(gt=0, le=1e-3)] = 5e-5
    """Prompt-free's κ. The default is a guess."""


class Recovery(Settings):
    t: Timestep = 250
    """The timestep that a target is noised to."""
    steps: Annotated[int, Field(ge=2)] = 251
    """Steps that restore it."""
    batch: PositiveInt = 16
    """Images restored at once."""
    encoder: Text = "facebook/dinov2-small"
    """What measures similarity: a transformers model, SSCD's file, or `pixels`."""
    threshold: Share | None = None
    """τ: the similarity from which a target counts as present. With none, it is calibrated."""
    seeds: PositiveInt = 3
    """Noises under which the end of the sequence is tested, with the scored one."""
    timesteps: tuple[Timestep, ...] = (200, 300)
    """Other timesteps from which it is tested."""
    retained: PositiveInt = 32
    """Retained images that are sampled for testing."""


class Quality(Settings):
    images: NonNegativeInt = 0
    """Samples for the Fréchet distance. With 0, it is not measured."""
    steps: Annotated[int, Field(ge=2, le=1000)] = 50
    """Sampling steps for each."""
    inception: Text | None = None
    """Inception's weights file, or `download`. With none, the features are those of
    `recovery.encoder`."""


class Prompted(Settings):
    images: Annotated[int, Field(ge=4)] = 128
    """Pictures of the modified prompt, which are split into copies and others."""
    samples: PositiveInt = 8
    """Pictures in each test of a prompt."""
    sampler: Sampler = Sampler(steps=50)
    """How they are drawn."""
    others: Concepts = tuple(f"a photo of a {subject}" for subject in _OTHERS)
    """Prompts that must survive."""

    @model_validator(mode="after")
    def _can_be_confused(self) -> Self:
        if len(self.others) < 2:
            raise ValueError("give at least two different prompts in others")
        return self


class DeletionAxes(Settings):
    j: tuple[PositiveInt, ...] = ()
    """Values of `lasting.steps` to try."""
    epsilon: tuple[Epsilon, ...] = ()
    """Values of `lasting.epsilon` to try."""
    c: tuple[Rate, ...] = ()
    """Values of `siss.c` to try."""
    lr: tuple[Rate, ...] = ()
    """Values of `training.lr` to try."""
    seed: tuple[NonNegativeInt, ...] = ()
    """Seeds to try."""
    confirm: NonNegativeInt = 2
    """Fresh seeds on which the best setting is run again."""


class Deletion(RunSettings):
    run_type = "deletion"

    model: Text
    """A diffusers folder or hub name."""
    targets: Text | None = None
    """A folder or zip of the images to delete."""
    retained: Text | None = None
    """A folder or zip of images to keep. They are held in memory, at a byte a value."""
    surrogates: Text | None = None
    """Edited images for `prompt-free`, named as their targets. With none, the original model
    restores each target from t = 500."""
    methods: Methods = ("siss", "lasting", "lasting-watch")
    """Each deletes the whole sequence from its own copy of the model."""
    prefixes: tuple[PositiveInt, ...] = (50, 100, 200)
    """Lengths of the sequence at which counts are reported, besides the whole."""
    training: DeletionTraining = DeletionTraining()
    """The training for each request. The defaults are SISS's for CelebA-HQ."""
    siss: Siss = Siss()
    """SISS, which LASTING builds on."""
    lasting: Lasting = Lasting()
    """LASTING's search."""
    watch: Watch = Watch()
    """The tests that `lasting-watch` makes after each request."""
    baselines: Baselines = Baselines()
    """The other methods."""
    recovery: Recovery = Recovery()
    """The test of whether the model still has an image."""
    quality: Quality = Quality()
    """The quality of the model's samples."""
    prompted: Prompted = Prompted()
    """Deleting memorised prompts from Stable Diffusion."""
    sweep: DeletionAxes = DeletionAxes()
    """The axes of `pgu sweep`, besides the methods. An empty one has the preset's own value."""

    @property
    def subject(self) -> str:
        return "deletion"

    @property
    def title(self) -> str:
        return f"{self.label}, seed {self.seed}: {', '.join(self.methods)}"

    @property
    def label(self) -> str:
        demo = self.model.startswith("assets:demo/faces")
        return "Demo model of small faces" if demo else public_name(self.model)
