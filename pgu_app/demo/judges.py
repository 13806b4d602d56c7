"""The demo's judges: timm ViTs for objects and styles, and an open_clip model.

They learn from drawn pictures and the VAE's renderings of them, never from the U-Net they judge.
"""

import json
from pathlib import Path

import numpy as np
import open_clip
import timm
import torch
from diffusers import AutoencoderKL
from safetensors.torch import save_file
from timm.models import save_for_hf
from torch import Tensor, nn

from pgu_app.demo import world
from pgu_app.demo.fit import Pictures, fit
from pgu_app.demo.objects import OBJECTS
from pgu_app.demo.styles import STYLES
from pgu_app.demo.tokenizer import CONTEXT, build_tokenizer
from pgu_app.events import Monitor

NOTHING = "nothing"
NORMALISATION = {"mean": (0.5,) * 3, "std": (0.5,) * 3}


@torch.no_grad()
def with_renderings(pictures: Pictures, vae: AutoencoderKL, monitor: Monitor) -> Pictures:
    """Add imperfect renderings of the pictures, and noise, blanks and blends labelled `nothing`."""
    rendered, junk = [], []
    for chunk in monitor.track(
        "Rendering pictures", torch.randperm(len(pictures.pixels)).split(36)
    ):
        z = vae.encode(pictures.pixels[chunk] * 2 - 1).latent_dist.mean
        noise = torch.randn_like(z) * z.std() * torch.rand(len(z), 1, 1, 1)
        blends = (z + z.roll(1, 0) + z.roll(2, 0) + z.roll(3, 0))[:4] / 2.5
        images = vae.decode(torch.cat([z + 0.5 * noise, blends, 2 * noise[:2]])).sample / 2 + 0.5
        rendered.append((chunk, images[: len(z)]))
        side = int(2 ** torch.randint(1, 7, ()))
        static = nn.functional.interpolate(
            torch.rand(1, 3, side, side), world.SIZE, mode="bilinear"
        )
        blank = (torch.rand(1, 3, 1, 1) * 2 - 0.5).expand_as(static)
        junk += [images[len(z) :], static, blank]
    subjects = [pictures.subjects[i] for chunk, _ in rendered for i in chunk]
    return Pictures(
        torch.cat([pictures.pixels, *(images for _, images in rendered), *junk]).clamp(0, 1),
        [*pictures.subjects, *subjects, *[(NOTHING, NOTHING)] * sum(map(len, junk))],
    )


def _batch(pictures: Pictures, size: int) -> tuple[Tensor, list[tuple[str, str]]]:
    """Normalised pictures with jittered contrast, colour, grain and position."""
    chosen = torch.randint(len(pictures.pixels), (size,))
    x = pictures.pixels[chosen] * 2 - 1
    x = x * (0.75 + 0.55 * torch.rand(size, 1, 1, 1)) + 0.07 * torch.randn(size, 3, 1, 1)
    x = x + 0.12 * torch.rand(size, 1, 1, 1) ** 2 * torch.randn_like(x)
    x = x.roll(torch.randint(-2, 3, (2,)).tolist(), (2, 3)).clamp(-1, 1)
    return x, [pictures.subjects[i] for i in chosen]


def train_classifiers(pictures: Pictures, steps: int, folder: Path, monitor: Monitor) -> None:
    """Train one ViT with two heads, and save it as two classifiers."""
    labels = {"objects": [*OBJECTS, NOTHING], "styles": [*STYLES, NOTHING]}
    vit = timm.create_model(
        "vit_tiny_patch16_224",
        img_size=world.SIZE,
        patch_size=8,
        embed_dim=96,
        depth=3,
        mlp_ratio=2,
        num_classes=0,
        pretrained_cfg_overlay={
            "input_size": (3, world.SIZE, world.SIZE),
            "crop_pct": 1.0,
            "tag": None,
            "license": None,
            **NORMALISATION,
        },
    )
    heads = nn.ModuleDict({kind: nn.Linear(96, len(names)) for kind, names in labels.items()})

    def loss() -> Tensor:
        x, subjects = _batch(pictures, 48)
        features = vit(x)
        parts = []
        for (kind, names), truth in zip(labels.items(), zip(*subjects, strict=True), strict=True):
            target = torch.tensor([names.index(name) for name in truth])
            parts.append(
                nn.functional.cross_entropy(heads[kind](features), target, label_smoothing=0.05)
            )
        return torch.stack(parts).sum()

    fit("Training the classifiers", nn.ModuleList([vit, heads]), loss, steps, 2e-3, monitor)
    for kind, names in labels.items():
        vit.reset_classifier(len(names))
        vit.head = heads[kind]
        config = {"label_names": names}
        save_for_hf(vit.half(), folder / kind, model_config=config, safe_serialization=True)


def train_clip(pictures: Pictures, steps: int, seed: int, folder: Path, monitor: Monitor) -> None:
    tokenizer = build_tokenizer([*world.phrases(), NOTHING])
    config = {
        "embed_dim": 64,
        "vision_cfg": {
            "image_size": world.SIZE,
            "patch_size": 8,
            "width": 96,
            "head_width": 32,
            "layers": 3,
            "mlp_ratio": 2,
        },
        "text_cfg": {
            "context_length": CONTEXT,
            "vocab_size": len(tokenizer),
            "hf_tokenizer_name": "local",
            "pad_id": tokenizer.pad_token_id,
            "width": 64,
            "heads": 2,
            "layers": 2,
            "mlp_ratio": 2,
        },
    }
    clip = open_clip.CLIP(**config)
    contrast = open_clip.ClipLoss()
    rng = np.random.default_rng(seed)

    def loss() -> Tensor:
        x, subjects = _batch(pictures, 64)
        captions = [
            NOTHING if NOTHING in s else world.caption(*s, rng, vague=0.2) for s in subjects
        ]
        tokens = tokenizer(captions, padding="max_length", truncation=True, return_tensors="pt")
        images = clip.encode_image(x, normalize=True)
        return contrast(
            images, clip.encode_text(tokens.input_ids, normalize=True), clip.logit_scale.exp()
        )

    fit("Training CLIP", clip, loss, steps, 2e-3, monitor)
    tokenizer.save_pretrained(folder)
    save_file(clip.half().state_dict(), folder / "open_clip_model.safetensors")
    saved = {"model_cfg": config, "preprocess_cfg": NORMALISATION}
    (folder / "open_clip_config.json").write_text(json.dumps(saved, indent=2), encoding="utf-8")
