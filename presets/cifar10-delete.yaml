format: 1
description: >-
  Delete your CIFAR-10 images from google/ddpm-cifar10-32. Set targets and retained.
  Download: about 0.3 GB. The training settings are those that ReTrack's authors use.
model: google/ddpm-cifar10-32
training: {steps: 60, batch: 128, accumulate: 1, lr: 2.0e-5}
siss: {c: 5}
baselines: {retrack_weight: 0.02}
recovery: {batch: 128}
quality: {images: 10000, inception: download}
