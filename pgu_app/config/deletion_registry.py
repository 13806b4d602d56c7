"""The methods that delete single images."""

from dataclasses import dataclass
from typing import Annotated

from pgu_app.config.registry import Code, Method, Registry


@dataclass(frozen=True, kw_only=True)
class DeletionMethod(Method):
    """`run(request)` returns a function that gives the losses of one training step."""

    clip: float | None = 1
    """The norm that its gradient is clipped to."""
    graphs: int = 1
    """The passes that its loss is made of."""
    gradients: int = 2
    """The copies of the gradient that it holds at once."""
    searches: Code | None = None
    """`(settings)` gives the passes that find the target's neighbour."""
    watches: bool = False
    """Whether each request also deletes again the earlier targets that drift back."""
    axes: tuple[str, ...] = ("lr",)
    """The axes of a sweep that it reads."""


BASELINE = DeletionMethod(
    name="siss",
    title="SISS",
    summary="Subtracts the rescaled forget gradient from the retain gradient.",
    colour="#d55e00",
    run="pgu_app.delete.siss:step",
    axes=("c", "lr"),
)
"""What every other method is compared against."""
DELETION_METHODS = Registry(
    DeletionMethod,
    BASELINE,
    DeletionMethod(
        name="lasting",
        title="LASTING",
        summary="SISS on the nearby image that the model recovers best.",
        colour="#0072b2",
        run="pgu_app.delete.lasting:step",
        searches="pgu_app.delete.lasting:search_passes",
        axes=("j", "epsilon", "c", "lr"),
    ),
    DeletionMethod(
        name="lasting-watch",
        title="LASTING with watch",
        summary="A shorter search, and a new deletion of any target that drifts back.",
        colour="#009e73",
        run="pgu_app.delete.lasting:focused_step",
        searches="pgu_app.delete.lasting:focused_passes",
        watches=True,
        axes=("epsilon", "c", "lr"),
    ),
    DeletionMethod(
        name="lasting-random",
        title="Random neighbour",
        summary="An ablation of LASTING, on a random image that is as near.",
        colour="#cc79a7",
        run="pgu_app.delete.lasting:random_step",
        searches="pgu_app.delete.lasting:search_passes",
        axes=("j", "epsilon", "c", "lr"),
    ),
    DeletionMethod(
        name="lasting-high",
        title="High-loss neighbour",
        summary="An ablation of LASTING, on the nearby image with the highest loss.",
        colour="#e69f00",
        run="pgu_app.delete.lasting:high_loss_step",
        searches="pgu_app.delete.lasting:search_passes",
        axes=("j", "epsilon", "c", "lr"),
    ),
    DeletionMethod(
        name="erasediff",
        title="EraseDiff",
        summary="Trains the target towards uniform noise.",
        colour="#56b4e9",
        run="pgu_app.delete.erasediff:step",
        graphs=2,
    ),
    DeletionMethod(
        name="retrack",
        title="ReTrack",
        summary="Denoises the target towards its nearest retained images.",
        colour="#7a5195",
        run="pgu_app.delete.retrack:step",
        graphs=2,
        gradients=1,
    ),
    DeletionMethod(
        name="forward-kl",
        title="Forward-KL (a reconstruction)",
        summary="Holds the target's loss above a bound, by primal-dual steps.",
        colour="#1f2937",
        run="pgu_app.delete.forward_kl:PrimalDual",
        clip=0.3,
        graphs=2,
        gradients=1,
    ),
    DeletionMethod(
        name="prompt-free",
        title="Prompt-free (a reconstruction)",
        summary="Denoises the target towards an edited copy, with gradient surgery.",
        colour="#999933",
        run="pgu_app.delete.prompt_free:step",
        clip=None,
        graphs=2,
    ),
)
DeletionMethodName = Annotated[str, DELETION_METHODS.registered]
