"""The floors, walls and ceilings of furnished rooms."""

import colorsys
from random import Random

import numpy as np

from mvstride.scenes.rooms.furnished import textures
from mvstride.scenes.rooms.furnished.arranging import SEAM, RoomPlan, Wall
from mvstride.scenes.rooms.furnished.fixtures import PAINT, WOODS
from mvstride.scenes.rooms.furnished.geometry import Material, Part, block
from mvstride.scenes.rooms.shapes import Colour, Span, shade

DOORWAY_HEIGHT, TRIM = 2.1, 0.07


def _pale(rng: Random, saturation: Span, value: Span) -> Colour:
    hue = rng.gauss(0.1, 0.03) % 1 if rng.random() < 0.6 else rng.random()
    return colorsys.hsv_to_rgb(hue, rng.uniform(*saturation), rng.uniform(*value))


def _floor(rng: Random, wet: bool) -> Material:
    variant, draw = rng.randrange(textures.VARIANTS), rng.random()
    if draw < (0.75 if wet else 0.05):
        return Material(
            _pale(rng, (0, 0.18), (0.5, 0.92)), textures.tiles(variant), 0.5, rng.uniform(1.3, 2.4)
        )
    if draw < 0.28:
        return Material(_pale(rng, (0.05, 0.22), (0.5, 0.8)), textures.fabric(), 0, 1.2)
    return Material(shade(rng.choice(WOODS), rng.uniform(0.9, 1.08)), textures.planks(variant), 0.35, 2.6)


def _wall_finishes(rng: Random, wet: bool, count: int) -> list[Material]:
    """One finish for most walls, and another for one of them."""
    variant = rng.randrange(textures.VARIANTS)
    plain = Material(_pale(rng, (0.01, 0.13), (0.82, 0.95)), gloss=0.05, repeat=1.5)
    tiled = Material(_pale(rng, (0, 0.15), (0.8, 0.98)), textures.tiles(variant), 0.6, rng.uniform(0.9, 1.4))
    accents = [
        Material(_pale(rng, (0.12, 0.35), (0.55, 0.85)), gloss=0.05, repeat=1.5),
        Material(_pale(rng, (0.08, 0.25), (0.7, 0.92)), textures.wallpaper(variant), 0.05, 0.8),
        Material(texture=textures.bricks(), gloss=0, repeat=1.15),
    ]
    (accent,) = [tiled] if wet else rng.choices([*accents, plain], [4, 2, 1, 2])
    usual = tiled if wet and rng.random() < 0.35 else plain
    return rng.sample([accent, *[usual] * (count - 1)], count)


def _slab(wall: Wall, along: Span, out: Span, z: Span, material: Material) -> Part:
    x, y = np.sort([wall.point(a, o) for a, o in zip(along, out, strict=True)], axis=0).T
    return block(tuple(x), tuple(y), z, material)


def room_shell(room: RoomPlan, wet: bool, doorway: Span | None, thickness: float) -> list[Part]:
    """In the room's own frame. `doorway` is a span of y in its partition. Walls are `thickness` thick."""
    rng, top = room.rng, room.height
    x, y = (-thickness, room.length + thickness), (-thickness, room.width + thickness)
    parts = [
        block(x, y, (-0.1, 0), _floor(rng, wet)),
        block(x, y, (top, top + 0.1), Material((0.94, 0.94, 0.93), gloss=0)),
    ]
    skirting, cornice = rng.uniform(0.06, 0.12), rng.random() < 0.4
    for wall, finish in zip(room.walls, _wall_finishes(rng, wet, len(room.outline)), strict=True):
        pieces, body = [(-SEAM, wall.length + SEAM)], (-thickness, 0)
        if doorway and wall.heading == room.partition:
            near, far = sorted(abs(side - wall.start[1]) for side in doorway)
            pieces = [(-SEAM, near), (far, wall.length + SEAM)]
            parts.append(_slab(wall, (near, far), body, (DOORWAY_HEIGHT, top), finish))
            casing = -thickness, 0.018
            for jamb in ((near - TRIM, near + SEAM), (far - SEAM, far + TRIM)):
                parts.append(_slab(wall, jamb, casing, (0, DOORWAY_HEIGHT - SEAM), PAINT))
            lintel = DOORWAY_HEIGHT - SEAM, DOORWAY_HEIGHT + TRIM
            parts.append(_slab(wall, (near - TRIM, far + TRIM), casing, lintel, PAINT))
        for piece in pieces:
            # Only its face: at a corner that juts out, a wall's end would show through the next wall.
            parts.append(_slab(wall, piece, (-SEAM, 0), (-SEAM, top + SEAM), finish))
            parts.append(_slab(wall, piece, (0, 0.014), (0, skirting), PAINT))
        if cornice:
            parts.append(_slab(wall, (0, wall.length), (0, 0.03), (top - 0.06, top), PAINT))
    return parts
