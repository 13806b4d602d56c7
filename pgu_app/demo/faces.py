"""The deletion demo: families of small faces, and a DDPM that learns each one by heart."""

from pathlib import Path

import numpy as np
import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from pgu_app.demo.canvas import SIDE, Canvas
from pgu_app.demo.fit import fit
from pgu_app.events import Monitor

SIZE, FAMILIES, MEMBERS, TARGETS = 16, 10, 8, 2
_WALLS = (
    "f6e7b4",
    "27496d",
    "b7e4c7",
    "f4b6c2",
    "3d405b",
    "a8dadc",
    "7f5539",
    "e0e0e0",
    "2d6a4f",
    "cdb4db",
)
_SKINS = ("ffdbac", "8d5524", "e0ac69", "f1c27d", "c68642")
_HAIRS = ("1c1c1c", "e6be8a", "a52a2a", "f0f0f0")
_CLOTHES = ("e6194b", "3cb44b", "ffe119", "2350e8", "f58231", "911eb4", "42d4f4", "ffffff")


def _face(family: int, hat: str, shirt: str, rng: np.random.Generator) -> Tensor:
    """A family shares its wall, skin and hair. Each member has a hat and a shirt of their own."""
    c = Canvas.blank()
    c.wash(_WALLS[family])
    c.fill(c.ellipse(0, rng.choice([-0.1, 0.1]), 0.72, 0.55), _HAIRS[family % len(_HAIRS)])
    c.fill(c.ellipse(0, 1, 0.95, 0.45), shirt)
    c.fill(c.ellipse(0, 0.05, 0.5, 0.58), _SKINS[family % len(_SKINS)])
    c.fill(c.box(-0.5, -0.875, 0.5, -0.375), hat)
    c.fill(c.box(rng.choice([-0.875, -0.5]), -0.5, rng.choice([0.5, 0.875]), -0.375), hat)
    for x in (-0.25, 0.125):
        c.fill(c.box(x, -0.125, x + 0.125, 0.125), "101010")
    c.fill(c.box(-(half := rng.choice([0.125, 0.25])), 0.25, half, 0.375), "b0202a")
    return torch.nn.functional.avg_pool2d(torch.from_numpy(c.pixels).permute(2, 0, 1), SIDE // SIZE)


def draw_faces(seed: int) -> dict[str, Tensor]:
    """By file name. A family's targets lie far apart in the sequence."""
    rng, faces = np.random.default_rng(seed), {}
    for family in range(FAMILIES):
        hats, shirts = (rng.permutation(_CLOTHES) for _ in range(2))
        for member in range(MEMBERS):
            folder = "targets" if member < TARGETS else "retained"
            name = f"{folder}/{member * FAMILIES + family + 1:02}.png"
            faces[name] = _face(family, hats[member], shirts[member], rng)
    return faces


def build_faces(out: Path, steps: int, seed: int, monitor: Monitor) -> None:
    faces = {
        name: (face.clamp(0, 1) * 255).round().byte() for name, face in draw_faces(seed).items()
    }
    for name, face in faces.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        to_pil_image(face).save(out / name)
    clean, schedule = torch.stack(list(faces.values())) / 127.5 - 1, DDPMScheduler()
    unet = UNet2DModel(
        sample_size=SIZE,
        block_out_channels=(16, 32, 64),
        layers_per_block=1,
        down_block_types=("DownBlock2D",) * 3,
        up_block_types=("UpBlock2D",) * 3,
        norm_num_groups=4,
        add_attention=False,
    )

    def loss() -> Tensor:
        x = clean[torch.randint(len(clean), (32,))]
        # Which face it is gets decided at middling noise, so that is drawn most.
        noise, t = torch.randn_like(x), (torch.rand(len(x), 2).prod(1) ** 0.75 * 1000).long()
        errors = (
            (unet(schedule.add_noise(x, noise, t), t).sample - noise).square().flatten(1).mean(1)
        )
        return (errors * (0.2 + t / 200).clamp(max=2)).mean()

    fit("Learning the faces", unet, loss, steps, 6e-3, monitor)
    DDPMPipeline(unet.half(), schedule).save_pretrained(out / "model")
