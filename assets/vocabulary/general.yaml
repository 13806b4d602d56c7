# Candidates for retain sets and curricula, and the prompts proposed with them.
object:
  templates:
    - "{}"
    - a photo of a {}
    - a picture of a {} outdoors
    - a {} in soft light
    - a detailed render of a {}
    - a painting of a {}
  judge_templates:
    - a photograph of a {}
    - a close-up photo of a {}
    - an image of a {}
    - a {} on a plain background
    - a {} on a sunny day
  substitutes: [house, oak tree, teapot, sailboat]
  concepts:
    [
      golf ball, ping pong ball, tennis ball, baseball, soccer ball, basketball, volleyball,
      billiard ball, bowling ball, marble, pearl, egg, moon, balloon, snowball, light bulb,
      tennis racket, skateboard, surfboard, helmet, trophy, kite, parachute, hot air balloon,
      umbrella, tent, flag, sail,
      dog, beagle, dalmatian, poodle, golden retriever, wolf, fox, cat, tiger, lion, bear, panda,
      rabbit, squirrel, mouse, horse, zebra, cow, sheep, pig, deer, elephant, giraffe, monkey,
      kangaroo, eagle, owl, parrot, duck, penguin, flamingo, chicken, goldfish, trout, shark, whale,
      dolphin, jellyfish, octopus, crab, turtle, frog, snake, lizard, dinosaur, dragon, butterfly,
      bee, spider, snail,
      apple, orange, lemon, banana, strawberry, pineapple, watermelon, tomato, pumpkin, carrot,
      broccoli, mushroom, loaf of bread, pizza, hamburger, cake, doughnut, ice cream cone,
      rose, sunflower, tulip, cactus, palm tree, oak tree, mountain, volcano, waterfall, beach,
      desert, cloud, campfire,
      church, castle, palace, temple, barn, cottage, skyscraper, lighthouse, windmill, clock tower,
      bridge, stadium, factory, fountain, statue,
      car, sports car, taxi, bus, fire engine, garbage truck, pickup truck, tractor, train, tram,
      bicycle, motorcycle, airplane, helicopter, rocket, sailboat, cruise ship, submarine,
      gas pump, mailbox, traffic light, fire hydrant, vending machine, telephone booth,
      guitar, violin, piano, trumpet, trombone, French horn, saxophone, drum, radio,
      cassette player, loudspeaker, camera, television, laptop, smartphone, typewriter, clock,
      wristwatch, telescope, robot,
      hammer, axe, chainsaw, power drill, lawn mower, scissors, kitchen knife, spoon, wrench, key,
      chair, sofa, bed, desk, bookshelf, lamp, candle, mirror, vase, teapot, coffee mug,
      wine glass, bottle, bucket, toaster, refrigerator, book, pencil, coin, crown, ring,
      hat, sneaker, boot, jacket, dress, suit of armour, backpack, suitcase, pair of sunglasses,
      teddy bear, doll, toy soldier, mannequin, snowman, scarecrow, clown, astronaut, chef,
      firefighter, knight, wizard, superhero, cartoon character, company logo,
    ]

style:
  templates:
    - "{}"
    - a painting by {}
    - art in the style of {}
    - a village by {}
    - a portrait in the style of {}
    - a still life painted by {}
    - a harbour in the style of {}
  judge_templates:
    - a landscape by {}
    - a night sky in the style of {}
    - a wheat field painted by {}
    - a vase of flowers by {}
    - a café terrace in the style of {}
    - a self-portrait by {}
    - a bedroom painted by {}
  substitutes: [a realist painter, a photographer]
  concepts:
    [
      Van Gogh, Monet, Renoir, Pissarro, Degas, Manet, Cézanne, Gauguin, Seurat, Signac,
      Toulouse-Lautrec, Munch, Klimt, Schiele, Kirchner, Franz Marc, Kandinsky, Klee, Matisse,
      Derain, Picasso, Mondrian, Malevich, Modigliani, Henri Rousseau, Mucha, Turner, Constable,
      Caspar David Friedrich, Delacroix, Goya, Millet, Rembrandt, Vermeer, Rubens, Caravaggio,
      El Greco, Leonardo da Vinci, Botticelli, Bosch, Bruegel, Dürer, Canaletto, Hokusai,
      Hiroshige, Winslow Homer, John Singer Sargent, Gustave Doré, William Morris,
      pop art, art deco, pixel art, anime, comic books, watercolour, pencil sketches, woodcuts,
      stained glass, mosaics, graffiti, ink wash, claymation, concept art, street photography,
    ]
