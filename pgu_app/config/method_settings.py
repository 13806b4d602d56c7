"""The sections of a study that belong to the built-in erasers and defences."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from pgu_app.config.settings import Rate, Settings, Weight


class Sampler(Settings):
    incidental = ("batch",)

    steps: Annotated[int, Field(ge=1, le=1000)] = 20
    """DDIM steps for each image."""
    guidance: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 7.5
    """The scale of classifier-free guidance."""
    batch: PositiveInt = 4
    """Images in one forward pass, before guidance doubles them."""
    size: Annotated[int, Field(gt=0, le=4096)] | None = None
    """An image's side in pixels. With none, the model's own."""


class Esd(Settings):
    eta: Rate = 1.0
    """η: how hard the ESD loss pushes away from the concept, in erasing and in hardening."""
    sampler: Sampler = Sampler(steps=50, guidance=3.0)
    """The trajectories on which the ESD loss is taken. Its `size` is not used."""
    steps: PositiveInt = 200
    """Training steps of erasing."""
    batch: PositiveInt = 1
    """Examples in each step."""
    lr: Rate = 2e-5
    """The learning rate."""


class Uce(Settings):
    guide: str | None = None
    """What the concept becomes. With none, `art` for a style and nothing for an object."""
    keep: Rate = 0.1
    """The weight of the prompts that are preserved."""
    anchor: Rate = 0.5
    """The weight that holds the matrices near their old values."""


class Rece(Settings):
    mu: Rate | None = None
    """The penalty on the embeddings found. With none, 1e-3 for a style and 0.1 for an object."""
    epochs: PositiveInt = 1
    """Rounds of finding embeddings and erasing them."""
    anchor: Rate = 0.1
    """The weight that holds the matrices near their old values."""


class Receler(Settings):
    steps: PositiveInt = 500
    """Training steps of the adapters."""
    batch: PositiveInt = 1
    """Examples in each step."""
    lr: Rate = 3e-4
    """The learning rate."""
    adversary_steps: NonNegativeInt = 50
    """Steps on the adversarial prompt vectors, before each step of the adapters."""
    locality: Weight = 0.1
    """The weight of the penalty on changes outside the concept's region."""


class Harden(Settings):
    samples: PositiveInt = 100
    """Retain samples from which the CGS is found, with at least one for each concept. PGU's retain
    loss and Meta-Unlearning train on as many images of each set."""
    latents: Literal["gaussian", "images"] = "gaussian"
    """What those samples start from: noise, or noised pictures of the retain concepts. With
    pictures, the prompt matters more."""
    steps: PositiveInt = 100
    """Training steps of PGU and of its control."""
    batch: PositiveInt = 1
    """Examples in each step."""
    lr: Rate = 1e-5
    """The learning rate."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """The paper has SGD, which is unlikely to move the weights at the paper's rate."""


class Meta(Settings):
    steps: PositiveInt = 1500
    """Training steps of Meta-Unlearning and of the hybrid."""
    batch: PositiveInt = 10
    """Examples in each term of the loss."""
    lr: Rate = 1e-5
    """The learning rate."""
    inner_steps: PositiveInt = 3
    """Steps of simulated relearning in each training step."""
    inner_lr: Rate = 1e-5
    """The learning rate of the simulated relearning."""


class Redirect(Settings):
    images: PositiveInt = 48
    """Pictures of the concept, and as many of the substitute and of the anchored concepts."""
    steps: PositiveInt = 100
    """Training steps."""
    batch: PositiveInt = 4
    """Examples in each step that are trained towards the substitute."""
    anchors: PositiveInt = 6
    """Examples in each step that are trained to stay as they are."""
    anchor: Weight = 6
    """The weight of the anchors in the loss."""
    vocabulary: bool = True
    """Whether the vocabulary's concepts are anchored, besides the retain set."""
    lr: Rate = 5e-5
    """The learning rate."""
