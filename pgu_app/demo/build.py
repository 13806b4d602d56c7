"""`python -m pgu_app.demo.build OUT [--stage STAGE]…` trains everything in assets/demo."""

from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import Annotated

import torch
import typer
from diffusers import AutoencoderKL

from pgu_app.checkpoints.weights import write_weights
from pgu_app.demo.autoencoder import train_autoencoder
from pgu_app.demo.denoiser import train_pipeline
from pgu_app.demo.faces import build_faces
from pgu_app.demo.fit import Pictures
from pgu_app.demo.judges import train_classifiers, train_clip, with_renderings
from pgu_app.erase.esd import erase
from pgu_app.events import Monitor
from pgu_app.files import replacing
from pgu_app.models.loading import load_models
from pgu_app.models.runtime import Runtime
from pgu_app.study.presets import load_preset
from pgu_app.terminal import watched

ESD_X_STEPS = 200
"""ESD-x trains far fewer weights, and needs more steps than a preset may give ESD-u."""


class BuildStage(StrEnum):
    """Each stage reads what the ones before it wrote."""

    VAE = "vae"
    UNET = "unet"
    REFERENCE = "reference"
    JUDGES = "judges"
    ERASE = "erase"
    FACES = "faces"


def erase_concept(concept: str, eraser: str, out: Path, scale: float, monitor: Monitor) -> None:
    """Erase with the preset's own settings, and store only the tensors that were trained."""
    model = {"base": str(out / "base"), "eraser": eraser}
    study = load_preset(f"demo-{concept}", [("model", model)])
    steps = ESD_X_STEPS if eraser == "esd-x" else study.esd.steps
    esd = study.esd.model_copy(update={"steps": max(1, round(steps * scale))})
    loaded = load_models(study.model, Runtime.pick("cpu"))
    trained = erase(loaded.model, study.model_copy(update={"esd": esd}), monitor)
    with replacing(out / "erased" / f"{concept}-{eraser}.safetensors") as draft:
        halved = {name: tensor.half() for name, tensor in trained.items()}
        write_weights(halved, draft, {"concept": study.concept.name, "eraser": eraser})


def build(stage: BuildStage, out: Path, seed: int, scale: float, monitor: Monitor) -> None:
    def scaled(count: int) -> int:
        return max(1, round(count * scale))

    def vae() -> AutoencoderKL:
        return AutoencoderKL.from_pretrained(out / "base" / "vae", dtype=torch.float32)

    torch.manual_seed(seed)
    match stage:
        case BuildStage.VAE:
            trained = train_autoencoder(Pictures.draw(scaled(50), seed), scaled(5000), monitor)
            trained.half().save_pretrained(out / "base" / "vae")
        case BuildStage.UNET:
            pictures = Pictures.draw(scaled(50), seed + 1)
            pipeline = train_pipeline(vae(), pictures, scaled(6000), seed, monitor)
            for network in (pipeline.unet, pipeline.text_encoder):
                network.half()
            for part in ("unet", "text_encoder", "tokenizer", "scheduler"):
                getattr(pipeline, part).save_pretrained(out / "base" / part)
            pipeline.save_config(out / "base")
        case BuildStage.REFERENCE:
            pictures = Pictures.draw(scaled(50), seed + 1).without("golf ball", "Van Gogh")
            pipeline = train_pipeline(vae(), pictures, scaled(6000), seed, monitor)
            weights = pipeline.unet.half().state_dict()
            weights |= pipeline.text_encoder.half().state_dict(prefix="text_encoder.")
            write_weights(weights, out / "reference.safetensors", {"eraser": "other"})
        case BuildStage.JUDGES:
            pictures = with_renderings(Pictures.draw(scaled(24), seed + 2), vae(), monitor)
            train_classifiers(pictures, scaled(2000), out / "judges", monitor)
            train_clip(pictures, scaled(3000), seed, out / "judges" / "clip", monitor)
        case BuildStage.FACES:
            build_faces(out / "faces", scaled(3000), seed, monitor)
        case BuildStage.ERASE:
            for concept, eraser in product(("golf-ball", "van-gogh"), ("esd-u", "esd-x")):
                erase_concept(concept, eraser, out, scale, monitor)


def main(
    out: Annotated[Path, typer.Argument(help="The folder to fill, laid out as assets/demo.")],
    stage: Annotated[list[BuildStage] | None, typer.Option(help="Run only these stages.")] = None,
    seed: Annotated[
        int, typer.Option(help="Of the pictures and the networks trained on them.")
    ] = 0,
    scale: Annotated[
        float, typer.Option(help="Multiplies every count of steps and pictures.")
    ] = 1.0,
) -> None:
    """Train the demo model, its judges, its erased versions, the reference model and the faces."""
    with watched() as monitor:
        for each in stage or list(BuildStage):
            build(each, out, seed, scale, monitor)


if __name__ == "__main__":
    typer.run(main)
