"""Naming files that are not Stable Diffusion 1.x weights, before any base is fetched for them."""

import re

from pgu_app.checkpoints.weights import Weights
from pgu_app.errors import Refusal

_MARKS = {
    # Their LoRAs also have names that SDXL's marks would take.
    r"(joint|double|single)_blocks|(^|transformer[._]|diffusion_model\.)(single_)?transformer_blocks"
    r"|add_[qkv]_proj|context_embedder|time_text_embed": "another network (SD3 or FLUX)",
    r"conditioner\.embedders\.|add_embedding\.|label_emb\.|lora_te[12]_": "an SDXL model",
    r"cond_stage_model\.model\.": "an SD 2 model",
    r"controlnet_|control_model\.|input_hint_block": "another network (a ControlNet)",
    r"vision_model\.": "another network (a whole CLIP model)",
}
_READS_TEXT = r"attn2[._]to_k(\.lora_down)?\.weight$|token_embedding\.weight$"
_TEXT_WIDTHS = {1024: "an SD 2 model", 1280: "an SDXL model", 2048: "an SDXL model"}
_KNOWN = (
    r"(down|up|input|output)_blocks|mid(dle)?_block|conv_(in|out)|time_embed"
    r"|text_model|token_embedding|^lora_|^(vae|text_encoder)\."
)


def _family(tensors: Weights) -> str | None:
    for mark, family in _MARKS.items():
        if any(re.search(mark, name) for name in tensors):
            return family
    for name, tensor in tensors.items():
        width = tensor.shape[1] if tensor.ndim > 1 else 0
        if re.search(_READS_TEXT, name) and width in _TEXT_WIDTHS:
            return f"{_TEXT_WIDTHS[width]} (its text width is {width})"
        if name.endswith(("input_blocks.0.0.weight", "conv_in.weight")) and width == 9:
            return "an inpainting model (it has 9 input channels)"
    if any("transformer_blocks.1." in name for name in tensors):
        return "an SDXL model"
    if any(name.endswith(".proj_in.weight") and w.ndim == 2 for name, w in tensors.items()):
        return "an SD 2 or SDXL model"
    if not any(re.search(_KNOWN, name) for name in tensors):
        return f"another network (its first tensor is {next(iter(tensors))})"
    return None


def require_stable_diffusion(tensors: Weights, source: str) -> None:
    if not tensors:
        raise Refusal(f"{source} holds no tensors. Save the erased model again.")
    if not any(w.is_floating_point() for w in tensors.values()) and all(
        ((w == 0) | (w == 1)).all() for w in tensors.values()
    ):
        raise Refusal(
            f"{source} is a SalUn saliency mask of zeros and ones, not weights. "
            "Give the compvis-*.pt or diffusers-*.pt file that was trained with it."
        )
    if family := _family(tensors):
        raise Refusal(f"{source} is {family}. Only Stable Diffusion 1.x is supported.")
