format: 1
description: >-
  Delete memorised images from Stable Diffusion v1.4. Caption each target with its prompt, then | and
  a modified prompt. It needs a GPU, and has not run on real Stable Diffusion weights.
model: CompVis/stable-diffusion-v1-4
prefixes: [10, 20, 30]
training: {steps: 35, batch: 1, accumulate: 16, lr: 1.0e-5, beta: 0.9, decay: 1.0e-2}
siss: {c: 750}
watch: {noises: 1}
baselines: {erasediff_eta: 1.0e-2, retrack_weight: 0.5}
recovery: {seeds: 1}
quality: {images: 128}
