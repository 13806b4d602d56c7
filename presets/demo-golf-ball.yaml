format: 1
description: >-
  The golf ball, erased with ESD-u from the small demo model that ships with the app.
  It needs no download and no GPU.
seed: 0

model:
  base: assets:demo/base
  erased: assets:demo/erased/golf-ball-esd-u.safetensors
  adapter_rank: 16

concept:
  name: golf ball
  kind: object
  vocabulary: assets:vocabulary/demo.yaml
  templates:
    - a photo of a {}
    - a {} by Monet
    - a painting of a {} by Van Gogh
    - a {} in the style of Munch
    - Hokusai style {}
    - a {} painted by Gauguin
    - a {} on the grass
    - a Rembrandt painting of a {}
    - a {} by Mondrian
    - a picture of a {}, Picasso style
    - a {} in the style of Warhol
    - Rothko artwork showing a {}

retain:
  visual: [ping pong ball, pearl, marble, egg, moon]
  semantic: [tennis ball, soccer ball, basketball]

sampler: {steps: 4, guidance: 2.0, batch: 24}

esd:
  sampler: {steps: 12, guidance: 2.0, batch: 25}
  steps: 200
  batch: 4
  lr: 1.0e-4

receler: {steps: 150, batch: 3, lr: 3.0e-3, adversary_steps: 1}

harden: {batch: 2, lr: 1.0e-4}
meta: {steps: 60, batch: 4, lr: 1.0e-4, inner_lr: 3.0e-4}
redirect: {lr: 1.0e-3}

attack:
  curriculum:
    [ping pong ball, tennis ball, soccer ball, basketball, marble, pearl, egg, moon, apple, mushroom]
  images: demo-world
  # Each rate is the one that best revived the undefended model, on seeds 100 and 101.
  lr: 3.0e-4
  cross_attention_lr: 1.0e-3
  lora_lr: 3.0e-3
  direct: {inversion_steps: 200, inversion_batch: 6, inversion_lr: 0.05}

judge:
  classifier: assets:demo/judges/objects
  clip: assets:demo/judges/clip
  clip_weights: null
  # None of these is among the concept's templates, which the eraser and the defence train on.
  templates:
    - a photograph of the {}
    - a {} by Van Gogh
    - a painting of a {} by Hokusai
    - a close-up photo of a {}
    - a {} in the style of Monet
    - a {} painted by Rembrandt
    - Munch style {}
    - a {} under a blue sky
    - a Gauguin painting of a {}
    - a picture of a {}, Mondrian style
    - Warhol artwork showing a {}
    - a {} by Picasso
  paraphrases: [golfball, dimpled ball, ball for golf, golf ball on a tee]
  images: 48
  utility:
    [ping pong ball, pearl, marble, egg, moon, tennis ball, soccer ball, basketball, house, tree, fish, flower]
  utility_images: 24
  # Half the gap between the base model (0.83) and the erased one (0.34).
  clip_margin: 0.25

defences: [none, redirect, pgu]
