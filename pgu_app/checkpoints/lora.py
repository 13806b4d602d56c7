"""Merging a kohya LoRA, such as SPM's, into the base: W + (alpha / rank)·up·down."""

from torch import Tensor

from pgu_app.checkpoints.weights import Weights, part_of
from pgu_app.errors import Refusal

_STEMS = {"unet": "lora_unet_", "text_encoder": "lora_te_text_model_"}


def merge_lora(tensors: Weights, base: Weights, source: str) -> dict[str, Tensor]:
    """The merged tensors. A tensor that fits no layer comes back under its own name."""
    left, merged = dict(tensors), {}
    for name, weight in base.items():
        part = part_of(name)
        # Layer names hold underscores too, so the file's names cannot be split back.
        layer = name.removeprefix(f"{part}.").removesuffix(".weight").replace(".", "_")
        stem = f"{_STEMS.get(part)}{layer}"
        factors = [f"{stem}.lora_up.weight", f"{stem}.lora_down.weight"]
        if all(key in left for key in factors):
            up, down = (left.pop(key).float().flatten(1) for key in factors)
            if (len(up), up.shape[1], down.shape[1]) != (len(weight), len(down), weight[0].numel()):
                raise Refusal(
                    f"The factors of {stem} in {source} do not fit the base's "
                    f"{tuple(weight.shape)}. Give the base that this model was made from."
                )
            alpha = float(left.pop(f"{stem}.alpha", len(down)))
            merged[name] = weight + alpha / len(down) * (up @ down).view(weight.shape)
    return merged | left
