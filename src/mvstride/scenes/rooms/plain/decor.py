"""Lamps, plants, small things, and whatever hangs on a wall."""

from random import Random

from mvstride.scenes.rooms.shapes import BLACK, BRASS, STEEL, WHITE, Colour, Model, around, shade, slots, tone


def _lamp(category: str, rng: Random, height: float, diameter: float, stem: str, stem_width: float) -> Model:
    model, neck = Model(category, has_front=False), height - diameter * 0.75
    model.upright("cylinder", diameter * 0.65, (0, 0.03), BLACK)
    model.upright(stem, stem_width, (0.03, neck), BLACK)
    model.upright("shade", diameter, (neck, height), tone(rng, 52, 0.5, 1.1, 6), glows=True)
    return model


def floor_lamp(rng: Random) -> Model:
    return _lamp("floor lamp", rng, rng.uniform(1.4, 1.85), rng.uniform(0.38, 0.5), "box", 0.045)


def table_lamp(rng: Random) -> Model:
    return _lamp("table lamp", rng, rng.uniform(0.42, 0.6), rng.uniform(0.26, 0.33), "vase", 0.12)


def ceiling_light(rng: Random) -> Model:
    model, drop = Model("ceiling light", has_front=False), rng.uniform(0.36, 0.5)
    model.upright("shade", rng.uniform(0.42, 0.6), (0.07, 0.27), tone(rng, 30, 0.6, 0.95), glows=True)
    model.upright("ball", 0.17, (0, 0.15), (1, 1, 0.85), glows=True)
    model.upright("box", 0.03, (0.27, drop), BLACK)
    return model


def plant(rng: Random) -> Model:
    model, leaf = Model("plant", has_front=False), tone(rng, 118, 0.78, 0.58, 14)
    height = rng.uniform(0.6, 1.8)
    spread, pot = 0.35 + 0.25 * height, 0.2 + 0.11 * height
    model.upright("pot", pot, (0, pot), tone(rng, 16, 0.65, 0.7))
    model.upright("cylinder", pot * 0.84, (pot, pot + 0.004), (0.2, 0.13, 0.08))
    if height < 1.15:
        model.upright("fronds", spread, (pot - 0.04, height), leaf)
        return model
    model.upright("box", 0.045, (pot, height - 0.3), (0.3, 0.2, 0.1))
    for level, (x, y) in enumerate([(1, 0), (-1, 0), (0, 1), (0, -1), (0, 0)]):
        crown = around(spread * 0.55, height - spread * (0.7 - 0.1 * level))
        across, along = around(spread * 0.6, x * spread * 0.2), around(spread * 0.6, y * spread * 0.2)
        model.add(across, along, crown, shade(leaf, rng.uniform(0.85, 1.2)), "ball")
    return model


def vase(rng: Random) -> Model:
    model = Model("vase", has_front=False)
    model.upright("vase", rng.uniform(0.18, 0.26), (0, rng.uniform(0.28, 0.46)), tone(rng, 300, 0.75, 0.8))
    return model


def trash_can(rng: Random) -> Model:
    model, colour = Model("trash can", has_front=False), tone(rng, 210, 0.14, 0.42)
    diameter, height = rng.uniform(0.28, 0.4), rng.uniform(0.36, 0.66)
    model.upright("pot", diameter, (0, height - 0.03), colour)
    model.upright("cylinder", diameter + 0.02, (height - 0.03, height), STEEL)
    model.upright("cylinder", diameter - 0.04, (height, height + 0.003), BLACK)
    return model


def cardboard_box(rng: Random) -> Model:
    model, colour = Model("cardboard box", has_front=False), tone(rng, 33, 0.55, 0.74, 3)
    scale = rng.uniform(0.75, 1.45)
    depth, width, height = (scale * side * rng.uniform(0.85, 1.15) for side in (0.36, 0.48, 0.42))
    model.add(around(depth), around(width), (0, height), colour)
    model.add(around(0.07), around(width + 0.004), (height * 0.6, height + 0.002), shade(colour, 0.6))
    model.add(around(depth + 0.004), around(0.14, width * 0.2), around(0.09, height * 0.4), WHITE)
    return model


def rug(rng: Random) -> Model:
    model, colour = Model("rug", has_front=False), tone(rng, 300, 0.35, 0.55, 35)
    depth, width = rng.uniform(1.1, 1.7), rng.uniform(1.7, 2.4)
    for layer, factor in enumerate((0.75, 1.45, 1.0)):
        inset, top = 0.2 * layer, 0.012 + 0.001 * layer
        model.add(around(depth - inset), around(width - inset), (0, top), shade(colour, factor))
    return model


def _framed(category: str, width: float, height: float, border: float, frame: Colour, pane: Colour) -> Model:
    model = Model(category)
    model.add((0, 0.035), around(width), (0, height), frame)
    model.add((0.035, 0.037), around(width - 2 * border), (border, height - border), pane, glows=True)
    return model


def painting(rng: Random) -> Model:
    width, height = rng.uniform(0.45, 1.25), rng.uniform(0.42, 0.95)
    model = _framed("painting", width, height, 0.05, shade(BRASS, 0.7), tone(rng, 20, 0.55, 0.85, 25))
    for layer, column in enumerate(slots(around(width - 0.1), rng.randint(2, 4))):
        hill = (0.05, rng.uniform(0.25, 0.6) * height)
        model.add((0.037, 0.039 + 0.0005 * layer), column, hill, tone(rng, 0, 0.75, 0.6, 180))
    sun = around(height * 0.22, rng.uniform(-0.2, 0.2) * width)
    model.add((0.037, 0.042), sun, around(height * 0.22, height * 0.72), (1, 0.95, 0.7), "disc", glows=True)
    return model


def mirror(rng: Random) -> Model:
    model, width, height = Model("mirror"), rng.uniform(0.48, 0.7), rng.uniform(0.7, 0.95)
    model.add((0, 0.03), around(width), (0, height), tone(rng, 240, 0.2, 0.3), "disc")
    model.add((0, 0.034), around(width - 0.08), (0.04, height - 0.04), (0.74, 0.88, 0.88), "disc", glows=True)
    for across, length in ((-0.08, 0.5), (0.0, 0.3)):
        model.add((0, 0.036), around(0.03, across), around(height * length, height / 2), WHITE, glows=True)
    return model


def clock(rng: Random) -> Model:
    model, side = Model("clock"), rng.uniform(0.34, 0.5)
    model.add((0, 0.04), around(side), (0, side), tone(rng, 0, 0.85, 0.7), "disc")
    model.add((0, 0.044), around(side * 0.8), around(side * 0.8, side / 2), WHITE, "disc", glows=True)
    model.add((0, 0.05), around(0.025), (side / 2, side * 0.85), BLACK)
    model.add(
        (0, 0.051), around(side * 0.26, rng.choice([-1, 1]) * side * 0.11), around(0.03, side / 2), BLACK
    )
    return model


def window(rng: Random) -> Model:
    width, height = rng.uniform(0.8, 1.7), rng.uniform(0.95, 1.3)
    model = _framed("window", width, height, 0.06, WHITE, tone(rng, 203, 0.5, 1.1, 6))
    model.add(
        (0.037, 0.039), around(width - 0.12), (0.06, height * 0.28), tone(rng, 110, 0.45, 0.72), glows=True
    )
    for bar in slots(around(width), 2 if width < 1.3 else 3)[1:]:
        model.add((0.035, 0.055), around(0.045, bar[0]), (0.02, height - 0.02), WHITE)
    model.add((0.035, 0.054), around(width - 0.04), around(0.045, height * 0.6), WHITE)
    model.add((0, 0.08), around(width + 0.08), (-0.04, 0), WHITE)
    return model


def door(rng: Random) -> Model:
    model, wood = Model("door"), tone(rng, 24, 0.68, 0.55, 5)
    width, height = rng.uniform(0.8, 0.95), rng.uniform(1.98, 2.12)
    model.add((0, 0.035), around(width + 0.14), (0, height + 0.07), WHITE)
    model.add((0.035, 0.05), around(width), (0.01, height), wood)
    for across in slots(around(width - 0.12), 2, 0.1):
        for up in ((0.18, 0.85), (1.15, height - 0.16)):
            model.add((0.05, 0.056), across, up, shade(wood, 0.76))
    model.add((0.05, 0.1), around(0.14, rng.choice([-1, 1]) * (width / 2 - 0.12)), around(0.04, 1.0), BRASS)
    return model


def towel(rng: Random) -> Model:
    model, width, height = Model("towel"), rng.uniform(0.38, 0.55), rng.uniform(0.55, 0.8)
    model.add((0, 0.05), around(width + 0.14), around(0.025, height - 0.03), STEEL)
    model.add((0.015, 0.07), around(width), (0, height), tone(rng, 22, 0.8, 0.95))
    model.add((0.015, 0.072), around(width + 0.002), (0.08, 0.14), WHITE)
    return model


def whiteboard(rng: Random) -> Model:
    width, height = rng.uniform(1.0, 1.6), rng.uniform(0.75, 1.0)
    model = _framed("whiteboard", width, height, 0.035, shade(STEEL, 0.6), WHITE)
    for line in slots((0.15, height - 0.1), 4):
        end = rng.uniform(-0.1, 0.4) * width
        model.add(
            (0.037, 0.038), (-0.4 * width, end), around(0.025, sum(line) / 2), tone(rng, 290, 0.9, 0.7, 70)
        )
    model.add((0.035, 0.08), around(width * 0.6), (0, 0.025), STEEL)
    return model
