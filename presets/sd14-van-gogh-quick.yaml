format: 1
extends: sd14-van-gogh
description: >-
  The study of Van Gogh in Stable Diffusion v1.4 for a live audience: 20 images a checkpoint, to be
  topped up later. Download: about 5.2 GB. GPU: it is planned to fit a T4 Space.
  It has not run on real Stable Diffusion weights.

judge:
  images: 20 # ours
  utility_images: 20 # ours
