"""Screens, and the fittings of kitchens and bathrooms."""

from random import Random

from mvstride.scenes.rooms.shapes import BLACK, STEEL, WHITE, Colour, Model, Span, around, shade, slots, tone

GLASS: Colour = (0.1, 0.16, 0.24)
WATER: Colour = (0.45, 0.75, 0.92)
WORKTOP = 0.9


def _screen(category: str, width: float, lift: float, picture: Colour) -> Model:
    model, height = Model(category), width * 9 / 16
    model.add(around(0.2), around(width * 0.35), (0, 0.02), BLACK)
    model.add((-0.05, -0.02), around(0.07), (0.02, lift + height / 2), BLACK)
    model.add((-0.02, 0.025), around(width), (lift, lift + height), BLACK)
    model.add(
        (0.025, 0.028), around(width - 0.05), (lift + 0.025, lift + height - 0.025), picture, glows=True
    )
    return model


def tv(rng: Random) -> Model:
    return _screen("TV", rng.uniform(0.85, 1.3), 0.08, tone(rng, 225, 0.55, 0.2))


def monitor(rng: Random) -> Model:
    return _screen("monitor", rng.uniform(0.5, 0.68), 0.13, tone(rng, 215, 0.85, 0.9))


def fridge(rng: Random) -> Model:
    model, colour = Model("fridge"), tone(rng, 200, 0.3, 0.85)
    depth, width, height = rng.uniform(0.6, 0.7), rng.uniform(0.6, 0.85), rng.uniform(1.5, 1.95)
    split, grip = height * rng.choice([0.36, 0.68]), around(0.04, rng.choice([-1, 1]) * (width / 2 - 0.09))
    model.add((0, depth), around(width), (0, height), shade(colour, 0.8))
    model.add((depth, depth + 0.01), around(width - 0.02), (0, height - 0.02), BLACK)
    for door, handle in (((0.07, split - 0.015), -0.24), ((split + 0.015, height), 0.24)):
        model.add((depth, depth + 0.05), around(width), door, colour)
        model.add((depth, depth + 0.09), grip, around(0.32, split + handle), BLACK)
    return model


def stove(rng: Random) -> Model:
    model, colour, width = Model("stove"), tone(rng, 4, 0.82, 0.75, 6), rng.uniform(0.6, 0.9)
    model.add((0, 0.6), around(width), (0, WORKTOP - 0.02), colour)
    model.add((0, 0.61), around(width), (WORKTOP - 0.02, WORKTOP), STEEL)
    model.add((0, 0.05), around(width), (WORKTOP, WORKTOP + 0.1), colour)
    for along in slots((0.07, 0.59), 2, 0.06):
        for across in slots(around(width), 2):
            model.add(along, around(0.2, sum(across) / 2), (WORKTOP, WORKTOP + 0.02), BLACK, "cylinder")
    model.add((0.6, 0.61), around(width - 0.14), (0.2, 0.6), GLASS)
    model.add((0.6, 0.65), around(width - 0.1), (0.65, 0.685), STEEL)
    for knob in slots(around(width - 0.1), 4):
        model.add((0.6, 0.63), around(0.05, sum(knob) / 2), (0.76, 0.81), WHITE)
    return model


def counter(rng: Random) -> Model:
    doors, colour = rng.randint(2, 3), tone(rng, 95, 0.45, 0.62)
    model, width = Model("kitchen counter", surface=WORKTOP), doors * rng.uniform(0.4, 0.52)
    model.add((0, 0.52), around(width - 0.02), (0, 0.1), BLACK)
    model.add((0, 0.57), around(width - 0.01), (0.1, WORKTOP - 0.04), shade(colour, 0.75))
    model.add((0, 0.62), around(width), (WORKTOP - 0.04, WORKTOP), tone(rng, 40, 0.2, 0.88))
    model.drawers(0.57, around(width - 0.02), (0.11, 0.66), (doors, 1), colour, STEEL)
    model.drawers(0.57, around(width - 0.02), (0.66, 0.85), (doors, 1), colour, STEEL)
    return model


def _basin(model: Model, depth: float, width: float, z: Span, rim: float, colour: Colour) -> None:
    """An open vessel with water in it."""
    for side in (-1, 1):
        model.add((0, depth), around(rim, side * (width - rim) / 2), z, colour)
        model.add(around(rim, depth / 2 + side * (depth - rim) / 2), around(width - 2 * rim), z, colour)
    model.add((rim, depth - rim), around(width - 2 * rim), (z[0], 0.35 * z[0] + 0.65 * z[1]), WATER)


def _tap(model: Model, across: float, base: float) -> None:
    model.add((0.015, 0.055), around(0.04, across), (base, base + 0.2), shade(STEEL, 0.7))
    model.add((0.015, 0.22), around(0.04, across), (base + 0.2, base + 0.235), shade(STEEL, 0.7))


def sink(rng: Random) -> Model:
    model, colour = Model("sink"), tone(rng, 225, 0.62, 0.6)
    depth, width = rng.uniform(0.48, 0.6), rng.uniform(0.6, 0.95)
    model.add((0, depth - 0.04), around(width - 0.04), (0, 0.74), shade(colour, 0.75))
    model.drawers(depth - 0.04, around(width - 0.06), (0.08, 0.73), (2, 1), colour, WHITE)
    _basin(model, depth, width, (0.74, WORKTOP), 0.07, WHITE)
    _tap(model, 0, WORKTOP)
    return model


def bathtub(rng: Random) -> Model:
    model, height = Model("bathtub", has_front=False), rng.uniform(0.5, 0.62)
    _basin(
        model, rng.uniform(0.7, 0.85), rng.uniform(1.45, 1.8), (0, height), 0.08, tone(rng, 340, 0.2, 0.98)
    )
    _tap(model, rng.uniform(-0.5, 0.5), height)
    return model


def toilet(rng: Random) -> Model:
    model, china = Model("toilet"), tone(rng, 60, 0.04, 1.05)
    length, height = rng.uniform(0.66, 0.76), rng.uniform(0.76, 0.9)
    model.add((0.02, 0.45), around(0.24), (0, 0.39), shade(china, 0.9), "cushion")
    model.add((0.18, length - 0.01), around(0.38), (0.12, 0.4), china, "pot")
    model.add((0.17, length), around(0.41), (0.4, 0.44), china, "cylinder")
    model.add((0.27, length - 0.08), around(0.25), (0.44, 0.443), shade(WATER, 0.7), "cylinder")
    model.add((0, 0.2), around(0.44), (0.38, height), china, "cushion")
    model.add((0.07, 0.13), around(0.08), (height, height + 0.015), STEEL)
    return model


def washing_machine(rng: Random) -> Model:
    width, height = rng.uniform(0.58, 0.68), rng.uniform(0.82, 0.95)
    model = Model("washing machine", surface=height)
    model.add((0, 0.58), around(width), (0, height), tone(rng, 255, 0.16, 0.92))
    model.add((0.58, 0.61), around(0.46), around(0.46, 0.42), STEEL, "disc")
    model.add((0.58, 0.62), around(0.34), around(0.34, 0.42), GLASS, "disc")
    model.add((0.58, 0.59), around(width - 0.06), (height - 0.13, height - 0.04), shade(STEEL, 0.6))
    return model


def microwave(rng: Random) -> Model:
    model, width, height = Model("microwave"), rng.uniform(0.46, 0.58), rng.uniform(0.27, 0.33)
    model.add((0, 0.36), around(width), (0, height), tone(rng, 280, 0.45, 0.72))
    model.add((0.36, 0.37), (0.03 - width / 2, width / 2 - 0.14), (0.035, height - 0.035), GLASS)
    for knob in slots((0.03, height - 0.03), 2, 0.05):
        model.add((0.36, 0.38), around(0.06, width / 2 - 0.07), knob, WHITE)
    return model
