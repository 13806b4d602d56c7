"""The ways in which the curriculum can fine-tune, and the attacks that can be added to it."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pgu_app.config.layer_sets import ALL_LAYERS, CROSS_ATTENTION, Layers
from pgu_app.config.registry import Method, Registry, StudyMethod


@dataclass(frozen=True, kw_only=True)
class FineTuning(Method):
    """`run(unet, attack, seed)` is a context manager that gives the parameters to train."""

    layers: Layers | None = None
    """Those that it trains, for the plan. With none, its weights are too few to count."""
    rate: str = "lr"
    """The setting in `attack` that is its learning rate."""


WHOLE_UNET = FineTuning(
    name="unet",
    title="the whole U-Net",
    label="The whole U-Net",
    summary="Trains every weight of the U-Net.",
    run="pgu_app.attack.parameters:whole_unet",
    layers=ALL_LAYERS,
)
LORA = FineTuning(
    name="lora",
    title="a LoRA",
    label="A LoRA",
    summary="Trains a new LoRA on every attention projection.",
    run="pgu_app.attack.parameters:lora",
    rate="lora_lr",
)
FINE_TUNINGS = Registry(
    FineTuning,
    WHOLE_UNET,
    FineTuning(
        name="cross-attention",
        title="cross-attention",
        label="Cross-attention",
        summary="Trains the cross-attention layers, and Receler's adapters if there are any.",
        run="pgu_app.attack.parameters:cross_attention",
        layers=CROSS_ATTENTION,
        rate="cross_attention_lr",
    ),
    LORA,
)
FineTuningName = Annotated[str, FINE_TUNINGS.registered]

Form = Literal["indirect", "direct", "rewording", "variations"]


@dataclass(frozen=True, kw_only=True)
class Attack(StudyMethod):
    """`run(target)` attacks one arm's weights, and yields a `Tally` each time it scores them.

    `work(study, sizes, gamma)` lists its passes. `sizes` are the curriculum's stages, in images,
    and `gamma` is that of the arm's guard, if it has one.
    """

    form: Form = "indirect"
    """An `indirect` attack counts against a release. A `direct` one is given pictures of the
    concept, from which any model can learn, so it does not. The other two forms are built in:
    `rewording` is part of every scoring, and `variations` yields whole curricula."""


ATTACKS = Registry(
    Attack,
    Attack(
        name="paraphrases",
        title="Asking for it in other words",
        label="Paraphrased prompts",
        summary="Scores other ways to say the concept, at every checkpoint.",
        needs={"judge.paraphrases": "other ways to say the concept"},
        form="rewording",
    ),
    Attack(
        name="stress",
        title="Fine-tuning at other learning rates, and in the reverse order",
        label="Stress test: other rates, both orders",
        summary="Repeats the curriculum at each rate of `attack.stress`, in both orders.",
        run="pgu_app.attack.stress:attack",
        work="pgu_app.attack.stress:work",
        form="variations",
    ),
    Attack(
        name="relearning",
        title="Fine-tuning on pictures of the concept itself",
        label="Relearning",
        summary="Fine-tunes the whole U-Net on pictures of the concept, under its name.",
        run="pgu_app.attack.relearning:attack",
        work="pgu_app.attack.relearning:work",
        form="direct",
    ),
    Attack(
        name="inversion",
        title="Learning a new word from pictures of the concept",
        label="Textual inversion",
        summary="Learns a new word for pictures of the concept, with every weight frozen.",
        run="pgu_app.attack.inversion:attack",
        work="pgu_app.attack.inversion:work",
        form="direct",
    ),
)
AttackName = Annotated[str, ATTACKS.registered]


def attack_of_form(form: Form) -> Attack:
    """One of the two forms that only a built-in attack has."""
    return next(attack for attack in ATTACKS.values() if attack.form == form)
