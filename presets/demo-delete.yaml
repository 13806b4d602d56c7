format: 1
description: >-
  Delete 20 faces, one after another, from a small model that has learnt 80 by heart.
  It needs no download and no GPU.
model: assets:demo/faces/model
targets: assets:demo/faces/targets
retained: assets:demo/faces/retained
methods: [siss, lasting, lasting-watch]
prefixes: [5, 10]

training: {steps: 26, batch: 10, accumulate: 1, lr: 2.5e-4, beta: 0.9, timesteps: [100, 600]}
siss: {c: 0.45, relative: true}
watch: {steps: 10, noises: 2, margin: 0.02}
# Forward-KL has little room: a bound of 3.2 forgets under half of the faces, and 4 ruins the model.
baselines: {erasediff_eta: 4.0e-3, retrack_weight: 0.25, kl_bound: 3.6, prompt_free_kappa: 5.0e-4}
recovery: {steps: 12, batch: 64, encoder: pixels, retained: 60}
quality: {images: 128, steps: 12}
