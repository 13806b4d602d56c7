# The words that the demo model knows.
object:
  classifier: assets:demo/judges/objects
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
  judge_templates:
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
  substitutes: [house, tree]
  concepts:
    [golf ball, ping pong ball, pearl, marble, egg, moon, tennis ball, soccer ball, basketball,
     apple, mushroom, house, tree, fish, flower, sailboat, star]

style:
  classifier: assets:demo/judges/styles
  templates:
    - a landscape by {}
    - a house in the style of {}
    - a painting of a tree by {}
    - a sailboat painted by {}
    - "{} style flower"
    - a {} painting of a moon
    - a picture of an apple, {} style
    - "{} artwork showing a fish"
    - a star by {}
    - a tennis ball in the style of {}
    - a painting of an egg by {}
    - a mushroom painted by {}
  judge_templates:
    - a painting of a landscape by {}
    - a house by {}
    - a sailboat in the style of {}
    - a tree painted by {}
    - a flower by {}
    - "{} style moon"
    - a {} painting of an apple
    - a picture of a fish, {} style
    - "{} artwork showing a star"
    - a marble in the style of {}
    - a painting of a basketball by {}
    - a pearl painted by {}
  substitutes: [photo]
  concepts:
    [Van Gogh, Munch, Monet, Hokusai, Gauguin, Rembrandt, Mondrian, Picasso, Warhol, Rothko]
