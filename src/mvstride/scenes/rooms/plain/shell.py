"""A room's floor, walls and ceiling: pale, so that the furniture stands out, and unlike each other."""

from itertools import pairwise
from random import Random

from mvstride.scenes.rooms.layout import FloorPlan
from mvstride.scenes.rooms.shapes import WHITE, Model, Placed, shade, slots, tone

THICKNESS = 0.1


def _lay_floor(model: Model, room: FloorPlan, rng: Random, tiled: bool) -> None:
    x, y, z = (0, room.length), (0, room.width), (-THICKNESS, 0)
    if tiled:
        colour, side = tone(rng, 200, 0.1, 0.56, 180), rng.uniform(0.45, 0.7)
        for i, along in enumerate(slots(x, round(room.length / side))):
            for j, across in enumerate(slots(y, round(room.width / side))):
                model.add(along, across, z, shade(colour, 1.14 if (i + j) % 2 else 1), "tile")
    else:
        colour, lengthwise = tone(rng, 32, 0.33, rng.uniform(0.5, 0.68), 6), rng.random() < 0.5
        run, span = (x, y) if lengthwise else (y, x)
        for plank in slots(span, round(span[1] / rng.uniform(0.2, 0.3))):
            joints = [0, run[1] * rng.uniform(0.15, 0.45), run[1] * rng.uniform(0.55, 0.85), run[1]]
            for piece in pairwise(joints):
                spans = (piece, plank) if lengthwise else (plank, piece)
                model.add(*spans, z, shade(colour, rng.uniform(0.93, 1.07)), "tile")
    # A ray that slips between two tiles ends here.
    model.add((-THICKNESS, x[1] + THICKNESS), (-THICKNESS, y[1] + THICKNESS), (-THICKNESS, -1e-4), colour)


def shell(room: FloorPlan, rng: Random, tiled: bool) -> Placed:
    model, hue = Model("room"), rng.uniform(0, 360)
    _lay_floor(model, room, rng, tiled)
    x, y = (-THICKNESS, room.length + THICKNESS), (-THICKNESS, room.width + THICKNESS)
    model.add(x, y, (room.height, room.height + THICKNESS), (1, 1, 1))
    for wall, accent in enumerate(rng.sample([True, False, False, False], 4)):
        paint = tone(rng, hue, 0.24, 0.76) if accent else tone(rng, hue, 0.11, 0.82, 20)
        far = room.length if wall % 2 else room.width
        for reach, z, colour in ((0, (-THICKNESS, room.height + THICKNESS), paint), (0.015, (0, 0.1), WHITE)):
            across = (-THICKNESS, reach) if wall < 2 else (far - reach, far + THICKNESS)
            model.add(across if wall % 2 else x, y if wall % 2 else across, z, colour)
    return Placed(model, room.length / 2, room.width / 2, -THICKNESS, 0)
