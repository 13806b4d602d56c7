format: 1
description: >-
  LASTING's own study: delete CelebA-HQ faces from google/ddpm-celebahq-256. Set targets and retained,
  and recovery.encoder to your copy of SSCD. It needs a GPU, and has not run on this model.
model: google/ddpm-celebahq-256
quality: {images: 10000, inception: download}
