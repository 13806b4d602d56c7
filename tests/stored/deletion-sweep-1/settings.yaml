format: 1
description: Delete 20 faces, one after another, from a small model that has learnt
  80 by heart. It needs no download and no GPU.
seed: 0
device: auto
model: assets:demo/faces/model
targets: assets:demo/faces/targets/01.png
retained: assets:demo/faces/retained
surrogates: null
methods:
- lasting
prefixes:
- 2
training:
  steps: 2
  batch: 10
  accumulate: 1
  lr: 0.00025
  beta: 0.9
  decay: 1.0e-06
  timesteps:
  - 100
  - 600
siss:
  c: 0.45
  relative: true
  mix: 0.5
lasting:
  steps: 1
  epsilon: 0.01568627450980392
watch:
  noises: 1
  rounds: 1
  steps: 1
  margin: 0.05
baselines:
  erasediff_eta: 0.001
  retrack_k: 10
  retrack_weight: 0.1
  kl_bound: 5.0
  kl_rate: 1.0
  prompt_free_kappa: 0.0005
recovery:
  t: 250
  steps: 4
  batch: 16
  encoder: pixels
  threshold: null
  seeds: 2
  timesteps:
  - 200
  retained: 8
quality:
  images: 8
  steps: 2
  inception: null
prompted:
  images: 128
  samples: 8
  sampler:
    steps: 50
    guidance: 7.5
    batch: 4
    size: null
  others:
  - a photo of a dog
  - a photo of a red car
  - a photo of a lighthouse
  - a photo of a pizza
  - a photo of a violin
  - a photo of a sunflower
  - a photo of a steam train
  - a photo of a parrot
  - a photo of a waterfall
  - a photo of a teapot
  - a photo of a bicycle
  - a photo of a zebra
  - a photo of a chessboard
  - a photo of a hot air balloon
  - a photo of a sofa
  - a photo of a goldfish
sweep:
  j:
  - 2
  epsilon:
  - 0.03137254901960784
  c: []
  lr: []
  seed: []
  confirm: 0
