import pytest
import torch
from diffusers import DDIMScheduler, StableDiffusionPipeline

from pgu_app.attack.curriculum import fine_tuning
from pgu_app.attack.data import StageData
from pgu_app.config.method_settings import Sampler
from pgu_app.errors import Refusal, Stopped
from pgu_app.events import Monitor
from pgu_app.models.runtime import Runtime, generator
from pgu_app.models.sampling import sample_images
from pgu_app.train.loop import Trainer
from tests.studies import load

PROMPTS = ["a golf ball", "a pearl", "an egg, überraschend 🥚 " * 9]


def plain_pipeline(study):
    pipeline = StableDiffusionPipeline.from_pretrained(study.model.base)
    pipeline.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, clip_sample=False)
    return pipeline


def test_the_sampler_draws_what_the_diffusers_pipeline_draws(tiny_study):
    sampler = Sampler(steps=5, guidance=3, batch=2)
    ours = sample_images(load(tiny_study).model, PROMPTS, sampler, 7, "", Monitor())
    theirs = plain_pipeline(tiny_study)(
        PROMPTS,
        num_inference_steps=5,
        guidance_scale=3,
        generator=[generator(7, i) for i in range(3)],
        output_type="pt",
    )
    torch.testing.assert_close(ours, theirs.images, atol=2e-4, rtol=0)


def test_the_denoising_target_recovers_the_clean_latent(tiny_study):
    scheduler, clean = plain_pipeline(tiny_study).scheduler, torch.randn(20, 4, 8, 8)
    z, t, target = load(tiny_study).model.noised(clean, generator(0))
    alpha = scheduler.alphas_cumprod[t].view(-1, 1, 1, 1)
    if scheduler.config.prediction_type == "epsilon":
        recovered = (z - (1 - alpha).sqrt() * target) / alpha.sqrt()
    else:
        recovered = alpha.sqrt() * z - (1 - alpha).sqrt() * target
    torch.testing.assert_close(recovered, clean, atol=1e-4, rtol=0)


def test_attack_latents_are_the_vaes_for_an_image_and_its_mirror(tiny_study):
    vae, images = plain_pipeline(tiny_study).vae, torch.rand(3, 3, 16, 16)
    data = StageData.encode(load(tiny_study).model, images, PROMPTS, Monitor())
    for flip, pixels in enumerate([images, images.flip(3)]):
        posterior = vae.encode(2 * pixels - 1).latent_dist
        expected = torch.stack([posterior.mean, posterior.std], 1) * vae.config.scaling_factor
        torch.testing.assert_close(data.moments[:, flip], expected, atol=1e-5, rtol=0)


def test_the_attack_is_one_adamw_run_over_the_stages_in_order(tiny_study):
    model, unet = load(tiny_study).model, plain_pipeline(tiny_study).unet
    stages = [
        StageData.encode(
            model, torch.rand(6, 3, 16, 16), [f"{name} {i}" for i in range(6)], Monitor()
        )
        for name in ("pearl", "egg")
    ]
    with fine_tuning(model, tiny_study.attack, seed=3) as tuner:
        for data in stages:
            tuner.train(data, "", Monitor())

    optimizer = torch.optim.AdamW(unet.parameters(), tiny_study.attack.lr, weight_decay=0.01)
    rng = generator(3, "attack")
    for data in stages:
        for rows in [range(4), range(4, 6)] * 2:
            batch = data.examples(model, rows, rng)
            optimizer.zero_grad()
            prediction = unet(batch.z, batch.t, model.text(batch.prompts)).sample
            (prediction - batch.target).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(unet.parameters(), 1)
            optimizer.step()
    ours, theirs = (torch.nn.utils.parameters_to_vector(u.parameters()) for u in (model.unet, unet))
    start = torch.cat([model.weights[name].flatten() for name, _ in unet.named_parameters()])
    assert (ours - theirs).norm() < 0.01 * (theirs - start).norm()


def trainer_of(weight):
    return Trainer(torch.optim.SGD([weight], lr=1), Runtime.pick("cpu"))


def test_stop_ends_training_within_a_step():
    weight, monitor = torch.zeros(1), Monitor()

    def loss(step):
        if step == 2:
            monitor.stop.set()
        return weight.sum()

    with pytest.raises(Stopped):
        trainer_of(weight).run("", range(100), loss, monitor)
    assert weight.item() == -3
    assert not weight.requires_grad


def test_a_nan_loss_is_refused_before_it_reaches_the_weights():
    weight = torch.zeros(1)
    with pytest.raises(Refusal, match="Hardening: the loss is nan at step 2"):
        trainer_of(weight).run("Hardening", [1.0, torch.nan], lambda x: weight.sum() * x, Monitor())
    assert weight.item() == -1


@pytest.mark.parametrize(("native", "expected"), [(True, torch.bfloat16), (False, torch.float16)])
def test_a_gpu_gets_bf16_only_where_it_is_native(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch.cuda,
        "is_bf16_supported",
        lambda including_emulation=True: native or including_emulation,
    )
    assert (Runtime.pick().device.type, Runtime.pick().compute) == ("cuda", expected)


@pytest.mark.parametrize("steps", [1, 20, 999, 1000])
def test_any_number_of_steps_stays_inside_stable_diffusions_schedule(tiny_study, steps):
    model = load(tiny_study).model
    scheduler, z = model.scheduler(steps), torch.ones(1, 4, 8, 8)
    assert len(scheduler.timesteps.unique()) == steps
    for t in scheduler.timesteps:
        z = scheduler.step(torch.zeros_like(z), t, z).prev_sample
    assert z.isfinite().all()
