"""Seats, beds, tables and storage. Each kind keeps to one family of colours, so it reads at 96 pixels."""

from random import Random

from mvstride.scenes.rooms.shapes import BLACK, BRASS, STEEL, WHITE, Colour, Model, around, shade, slots, tone

DARK_WOOD: Colour = (0.25, 0.16, 0.1)


def _upholstered(category: str, rng: Random, width: float, seats: int, colour: Colour) -> Model:
    model = Model(category)
    depth, height, arm = rng.uniform(0.8, 0.98), rng.uniform(0.78, 1.0), rng.uniform(0.14, 0.22)
    inner, frame = around(width - 2 * arm), shade(colour, 0.82)
    model.legs((0.04, depth - 0.08), around(width - 0.08), 0.1, DARK_WOOD)
    model.add((0.01, depth - 0.04), around(width - 0.04), (0.09, 0.3), frame)
    model.add((0, 0.18), around(width - 0.03), (0.1, height - 0.06), frame, "cushion")
    arm_height = rng.uniform(0.56, 0.68)
    for side in (-1, 1):
        model.add((0.02, depth), around(arm, side * (width - arm) / 2), (0.1, arm_height), frame, "cushion")
    for seat in slots(inner, seats, 0.01):
        model.add((0.2, depth - 0.01), seat, (0.3, 0.46), shade(colour, 1.12), "cushion")
        model.add((0.13, 0.34), seat, (0.45, height), colour, "cushion")
    return model


def sofa(rng: Random) -> Model:
    width = rng.uniform(1.5, 2.4)
    return _upholstered("sofa", rng, width, 2 if width < 1.9 else 3, tone(rng, 218, 0.68, 0.72, 14))


def armchair(rng: Random) -> Model:
    return _upholstered("armchair", rng, rng.uniform(0.8, 1.0), 1, tone(rng, 26, 0.85, 0.9, 7))


def chair(rng: Random) -> Model:
    model, colour = Model("chair"), tone(rng, 50, 0.82, 0.9, 5)
    side, height = rng.uniform(0.42, 0.5), rng.uniform(0.88, 1.08)
    model.legs((0.005, side - 0.01), around(side - 0.02), 0.43, shade(colour, 0.7), 0.045)
    model.add((0, side), around(side), (0.42, 0.48), colour)
    for post in (-1, 1):
        model.add(
            (0.005, 0.045), around(0.045, post * (side / 2 - 0.03)), (0.48, height - 0.02), shade(colour, 0.7)
        )
    for slat in slots((0.58, height), rng.choice([1, 1, 2]), 0.04):
        model.add((0, 0.055), around(side), slat, colour)
    return model


def office_chair(rng: Random) -> Model:
    model, colour = Model("office chair"), tone(rng, 355, 0.8, 0.72, 8)
    side, height = rng.uniform(0.48, 0.56), rng.uniform(0.98, 1.25)
    model.add(around(0.58), around(0.06), (0, 0.06), BLACK)
    model.add(around(0.06), around(0.58), (0, 0.061), BLACK)
    model.upright("cylinder", 0.07, (0.06, 0.44), STEEL)
    model.add(around(side), around(side), (0.43, 0.53), colour, "cushion")
    model.add(around(0.04, -side / 2 - 0.02), around(0.09), (0.44, 0.85), BLACK)
    model.add(around(0.09, -side / 2 + 0.03), around(side - 0.04), (0.6, height), colour, "cushion")
    for arm in (-1, 1):
        across = around(0.05, arm * (side / 2 + 0.02))
        model.add(around(0.3), across, (0.68, 0.72), BLACK)
        model.add(around(0.04), across, (0.46, 0.68), BLACK)
    return model


def stool(rng: Random) -> Model:
    model = Model("stool", has_front=False)
    side, height = rng.uniform(0.33, 0.42), rng.uniform(0.45, 0.72)
    model.legs(around(side * 0.68), around(side * 0.68), height - 0.07, DARK_WOOD, 0.045)
    model.upright("cylinder", side, (height - 0.08, height), tone(rng, 325, 0.7, 0.88))
    return model


def bed(rng: Random) -> Model:
    model, cover, wood = Model("bed"), tone(rng, 345, 0.72, 0.75, 12), tone(rng, 25, 0.55, 0.42)
    length, width, top = rng.uniform(1.95, 2.2), rng.choice([1.0, 1.4, 1.6, 1.8]), rng.uniform(0.48, 0.62)
    model.legs((0.02, length - 0.02), around(width - 0.04), 0.14, wood, 0.08)
    model.add((0, 0.07), around(width + 0.04), (0.1, rng.uniform(0.9, 1.3)), wood)
    model.add((0.07, length), around(width), (0.13, 0.3), wood)
    model.add((0.07, length - 0.04), around(width - 0.06), (0.28, top - 0.02), WHITE, "cushion")
    model.add((0.62, length + 0.02), around(width + 0.06), (0.25, top + 0.02), cover, "cushion")
    for pillow in slots(around(width - 0.14), 1 if width < 1.2 else 2, 0.08):
        model.add((0.11, 0.5), pillow, (top - 0.04, top + 0.12), (1, 0.98, 0.92), "cushion")
    return model


def _table(category: str, depth: float, width: float, height: float, colour: Colour) -> Model:
    model = Model(category, has_front=False, surface=height)
    model.add(around(depth), around(width), (height - 0.06, height), colour)
    model.legs(around(depth - 0.08), around(width - 0.08), height - 0.06, shade(colour, 0.75), 0.07)
    return model


def dining_table(rng: Random) -> Model:
    size = rng.uniform(0.8, 1.05), rng.uniform(1.15, 1.9), rng.uniform(0.72, 0.78)
    return _table("dining table", *size, tone(rng, 14, 0.72, 0.52, 5))


def coffee_table(rng: Random) -> Model:
    depth, width, colour = rng.uniform(0.5, 0.7), rng.uniform(0.8, 1.25), tone(rng, 178, 0.62, 0.62)
    model = _table("coffee table", depth, width, rng.uniform(0.36, 0.48), colour)
    if rng.random() < 0.5:
        model.add(around(depth - 0.1), around(width - 0.1), (0.12, 0.15), shade(colour, 0.85))
    return model


def desk(rng: Random) -> Model:
    depth, width, height = rng.uniform(0.6, 0.78), rng.uniform(1.1, 1.7), rng.uniform(0.72, 0.78)
    model, colour = Model("desk", surface=height), tone(rng, 165, 0.6, 0.55)
    side = rng.choice([-1, 1])
    pedestal = around(0.4, side * (width / 2 - 0.22))
    model.add((0, depth), around(width), (height - 0.05, height), shade(colour, 1.2))
    model.add((0.02, depth - 0.05), pedestal, (0, height - 0.05), shade(colour, 0.8))
    model.add((0.02, depth - 0.05), around(0.05, -side * (width / 2 - 0.045)), (0, height - 0.05), colour)
    model.add((0.03, 0.05), around(width - 0.1), (0.35, height - 0.05), shade(colour, 0.8))
    model.drawers(depth - 0.05, pedestal, (0.03, height - 0.06), (1, 3), colour, WHITE)
    return model


def chest(category: str, size: tuple[float, float, float], grid: tuple[int, int], colour: Colour) -> Model:
    """A body on short legs, with `grid` columns and rows of drawers."""
    depth, width, height = size
    model = Model(category, surface=height)
    model.legs((0.02, depth - 0.02), around(width - 0.06), 0.08, DARK_WOOD)
    model.add((0, depth), around(width - 0.03), (0.08, height - 0.03), shade(colour, 0.78))
    model.add((0, depth + 0.02), around(width), (height - 0.03, height), colour)
    model.drawers(depth, around(width - 0.05), (0.09, height - 0.04), grid, colour, WHITE)
    return model


def nightstand(rng: Random) -> Model:
    size = rng.uniform(0.36, 0.44), rng.uniform(0.4, 0.55), rng.uniform(0.48, 0.64)
    return chest("nightstand", size, (1, 2), tone(rng, 48, 0.75, 0.88, 6))


def dresser(rng: Random) -> Model:
    size = rng.uniform(0.42, 0.52), rng.uniform(0.8, 1.4), rng.uniform(0.8, 1.15)
    return chest("dresser", size, (1 if size[1] < 1.05 else 2, rng.randint(3, 4)), tone(rng, 275, 0.5, 0.66))


def tv_stand(rng: Random) -> Model:
    size = rng.uniform(0.38, 0.48), rng.uniform(1.35, 1.9), rng.uniform(0.4, 0.58)
    return chest("TV stand", size, (3, 1), tone(rng, 80, 0.6, 0.62))


def filing_cabinet(rng: Random) -> Model:
    drawers = rng.randint(2, 4)
    size = rng.uniform(0.5, 0.6), rng.uniform(0.42, 0.5), 0.12 + 0.31 * drawers
    return chest("filing cabinet", size, (1, drawers), tone(rng, 250, 0.38, 0.62))


def wardrobe(rng: Random) -> Model:
    model, colour = Model("wardrobe"), tone(rng, 150, 0.5, 0.58, 12)
    depth, width, height = rng.uniform(0.52, 0.62), rng.uniform(0.9, 1.6), rng.uniform(1.8, 2.2)
    model.add((0, depth), around(width), (0, height), shade(colour, 0.72))
    for side, door in zip((-1, 1), slots(around(width - 0.04), 2, 0.035), strict=True):
        model.add((depth, depth + 0.02), door, (0.42, height - 0.05), colour)
        model.add((depth, depth + 0.05), around(0.035, side * 0.08), (0.95, 1.3), BRASS)
    model.drawers(depth, around(width - 0.04), (0.06, 0.4), (1, 1), colour, BRASS)
    return model


def bookshelf(rng: Random) -> Model:
    model, wood = Model("bookshelf"), tone(rng, 22, 0.62, 0.4, 6)
    depth, width, rows = rng.uniform(0.28, 0.38), rng.uniform(0.7, 1.3), rng.randint(3, 5)
    height = rows * rng.uniform(0.36, 0.41)
    inner = around(width - 0.08)
    model.add((0, 0.02), inner, (0, height - 0.04), shade(wood, 0.7))
    model.add((0, depth), inner, (height - 0.04, height), wood)
    for side in (-1, 1):
        model.add((0, depth), around(0.04, side * (width / 2 - 0.02)), (0, height), wood)
    for low, high in slots((0, height - 0.04), rows):
        model.add((0.02, depth), inner, (low, low + 0.04), wood)
        for book in slots(inner, round(width / 0.11), 0.01):
            if rng.random() < 0.8:
                top = high - rng.uniform(0.03, 0.14)
                model.add((0.04, depth - 0.04), book, (low + 0.04, top), tone(rng, 0, 0.6, 0.78, 180))
    return model


def piano(rng: Random) -> Model:
    width, height, lacquer = rng.uniform(1.35, 1.55), rng.uniform(1.1, 1.32), tone(rng, 250, 0.25, 0.16)
    model = Model("piano")
    model.add((0, 0.36), around(width), (0, height), lacquer)
    model.add((0.36, 0.62), around(width), (0.6, 0.71), lacquer)
    model.add((0.36, 0.6), around(width - 0.12), (0.71, 0.75), WHITE)
    for index, key in enumerate(slots(around(width - 0.14), 21, 0.03)):
        if index % 7 not in (2, 6):
            model.add((0.36, 0.5), key, (0.75, 0.765), BLACK)
    for side in (-1, 1):
        model.add((0.53, 0.6), around(0.07, side * (width / 2 - 0.05)), (0, 0.6), lacquer)
    model.add((0.36, 0.375), around(0.42), (0.82, 1.06), (1, 0.98, 0.88))
    model.add((0.36, 0.46), around(0.24), (0.03, 0.06), BRASS)
    return model
