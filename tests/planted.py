"""The demo's Stable Diffusion pipeline, fine-tuned until one prompt draws copies of one picture."""

from torchvision.transforms.functional import to_pil_image

from pgu_app.checkpoints.export import export
from pgu_app.checkpoints.weights import snapshot
from pgu_app.demo.world import illustrate
from pgu_app.events import Monitor
from pgu_app.models.runtime import generator
from pgu_app.train.adam import adam
from pgu_app.train.loop import Trainer
from pgu_app.train.losses import denoising_examples
from tests.studies import load, quick_study

ORIGINAL, MODIFIED = "my famous star", "famous star"


def plant(folder):
    """Returns the settings that delete it, and a second picture that was never planted."""
    loaded, rng = load(quick_study()), generator("plant")
    model, pictures = (
        loaded.model,
        illustrate(["a fish by Rembrandt", "a tree by Monet", *["a star"] * 6], 0),
    )
    latents = model.encode(pictures)[:, 0]

    def loss(step):
        rows, captions = [0, 0, 0, 2 + step % 6], [ORIGINAL, ORIGINAL, MODIFIED, MODIFIED]
        return denoising_examples(model, latents[rows], captions, rng).loss(model)

    Trainer(adam(model.unet.parameters(), 5e-4, False), model.runtime, 1).run(
        "", range(120), loss, Monitor()
    )
    export(
        loaded.base,
        {**loaded.base.weights, **snapshot(model.unet)},
        "diffusers",
        folder / "model",
        {},
        Monitor(),
    )
    (targets := folder / "targets").mkdir()
    for index, caption in enumerate([f"{ORIGINAL} | {MODIFIED}", "a house by Warhol | a house"]):
        to_pil_image(pictures[index]).save(targets / f"{index}.png")
        (targets / f"{index}.txt").write_text(caption, encoding="utf-8")
    return {
        "model": str(folder / "model"),
        "targets": str(targets),
        "methods": ["siss"],
        "training": {"steps": 20, "batch": 4, "accumulate": 1, "lr": 3e-4},
        "siss": {"c": 0.5, "relative": True},
        "prompted": {"images": 24, "sampler": {"steps": 4, "guidance": 1.0, "batch": 24}},
        "prompted.others": [f"a photo of a {name}" for name in ("house", "tree", "fish", "apple")],
        "recovery.encoder": "pixels",
        "quality.images": 8,
    }
