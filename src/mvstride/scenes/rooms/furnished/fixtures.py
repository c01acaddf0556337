"""Models that are made here: windows, and what a library is likely to lack or to have too few of."""

import colorsys
from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np

from mvstride.scenes.rooms.furnished import textures
from mvstride.scenes.rooms.furnished.geometry import (
    Geometry,
    Material,
    MeshModel,
    Part,
    block,
    face_normals,
    faced,
)
from mvstride.scenes.rooms.shapes import Colour, Span, around, slots

PAINT = Material((0.93, 0.93, 0.91), gloss=0.3)
FRAMES: list[Colour] = [(0.1, 0.1, 0.1), (0.92, 0.92, 0.9), (0.35, 0.22, 0.12), (0.7, 0.56, 0.36)]
WOODS: list[Colour] = [
    (0.9, 0.76, 0.58),
    (0.78, 0.6, 0.42),
    (0.62, 0.43, 0.29),
    (0.45, 0.32, 0.24),
    (0.74, 0.69, 0.62),
]
# In metres: how far a window's pane is from the wall.
PANE = 0.008


def _generator(rng: Random) -> np.random.Generator:
    return np.random.default_rng(rng.getrandbits(64))


def muted(rng: Random) -> Colour:
    """A colour for cloth."""
    return colorsys.hsv_to_rgb(rng.random(), 0.55 * rng.random() ** 1.5, rng.uniform(0.3, 0.85))


def _frame(depth: float, width: float, height: float, border: float, material: Material) -> list[Part]:
    sides = [
        block((0, depth), around(border, s * (width - border) / 2), (0, height), material) for s in (-1, 1)
    ]
    ends = ((0, border), (height - border, height))
    return sides + [block((0, depth), around(width - 2 * border), z, material) for z in ends]


def _sheet(x: float, y: Span, z: Span, material: Material) -> Part:
    a, b, c, d = (x, y[0], z[0]), (x, y[1], z[0]), (x, y[1], z[1]), (x, y[0], z[1])
    return faced(Part(np.array([(a, b, c), (a, c, d)]), material))


def window(rng: Random) -> MeshModel:
    width, height = rng.uniform(0.8, 1.7), rng.uniform(1.0, 1.35)
    paint = PAINT if rng.random() < 0.8 else Material(rng.choice(FRAMES))
    view = Material(texture=textures.outdoors(rng.randrange(textures.VARIANTS)), glows=True)
    parts = [*_frame(0.05, width, height, 0.07, paint), _sheet(PANE, around(width), (0, height), view)]
    for bar, _ in slots(around(width), 2 if width < 1.4 else 3)[1:]:
        parts.append(block((0, 0.04), around(0.07, bar), (0.07, height - 0.07), paint))
    for bar, _ in slots((0, height), rng.randint(1, 3))[1:]:
        parts.append(block((0, 0.025), around(width - 0.14), around(0.025, bar), paint))
    parts.append(block((0, 0.1), around(width + 0.08), (-0.035, 0), paint))
    return MeshModel("window", geometry=Geometry.of(parts))


def door(rng: Random) -> MeshModel:
    width, steel = rng.uniform(0.88, 1.0), Material((0.6, 0.6, 0.6), gloss=1)
    parts = [block((0, 0.03), around(width), (0, 2.1), PAINT)]
    parts.append(block((0.03, 0.04), around(width - 0.14), (0, 2.03), Material(rng.choice(FRAMES[2:]))))
    parts.append(block((0.04, 0.09), around(0.13, width / 2 - 0.19), around(0.025, 1.03), steel))
    return MeshModel("door", geometry=Geometry.of(parts))


def painting(rng: Random) -> MeshModel:
    width, height, margin = rng.uniform(0.45, 1.1), rng.uniform(0.45, 0.8), rng.choice([0.02, 0.02, 0.09])
    parts = _frame(0.03, width, height, rng.uniform(0.02, 0.05), Material(rng.choice(FRAMES), gloss=0.4))
    parts.append(_sheet(0.012, around(width), (0, height), PAINT))
    canvas = Material(texture=textures.picture(_generator(rng)))
    parts.append(_sheet(0.014, around(width - 2 * margin), (margin, height - margin), canvas))
    return MeshModel("painting", geometry=Geometry.of(parts))


def _disc(x: Span, diameter: float, material: Material) -> Part:
    """Its flat side faces the front."""
    angles = np.linspace(0, 2 * np.pi, 41)
    back, front = (
        np.column_stack([np.full(41, at), *(diameter / 2 * np.array([np.cos(angles), np.sin(angles)]))])
        for at in x
    )
    hub = np.tile((x[1], 0, 0), (40, 1))
    corners = (
        (hub, front[:-1], front[1:]),
        (back[:-1], back[1:], front[1:]),
        (back[:-1], front[1:], front[:-1]),
    )
    return Part(np.concatenate([np.stack(three, axis=1) for three in corners]), material)


def clock(rng: Random) -> MeshModel:
    side = rng.uniform(0.28, 0.45)
    face = _disc((0.03, 0.037), side * 0.88, Material(texture=textures.dial(_generator(rng))))
    rim = _disc((0, 0.035), side, Material(rng.choice([FRAMES[0], *FRAMES[2:]]), gloss=0.5))
    return MeshModel("clock", geometry=Geometry.of([rim, faced(face)]))


def rug(rng: Random) -> MeshModel:
    depth, width = rng.uniform(1.4, 1.9), rng.uniform(2.0, 2.7)
    pile = block(
        around(depth), around(width), (0, 0.01), Material(texture=textures.rug(_generator(rng)), gloss=0)
    )
    uv = pile.triangles[..., :2] / (1.01 * depth, 1.01 * width) + 0.5
    return MeshModel("rug", False, geometry=Geometry.of([pile._replace(uv=uv)]))


def curtain(rng: Random) -> MeshModel:
    """Drawn back, and hanging in folds."""
    width, folds = rng.uniform(0.35, 0.55), rng.randint(4, 6)
    steps = np.linspace(0, 1, 8 * folds + 1)
    waves = np.sin(2 * np.pi * (folds * steps + 0.2 * np.sin(7 * steps + rng.uniform(0, 6))))
    hem, top = (
        np.column_stack([depth * (1 + waves), width * steps, 0 * steps + z])
        for depth, z in ((0.05, 0), (0.035, 2.15))
    )
    corners = (hem[:-1], hem[1:], top[1:]), (hem[:-1], top[1:], top[:-1])
    cloth = Part(
        np.concatenate([np.stack(three, axis=1) for three in corners]),
        Material(muted(rng), textures.fabric(), 0),
    )
    return MeshModel("curtain", False, geometry=Geometry.of([cloth]))


def ceiling_light(rng: Random) -> MeshModel:
    """A drum, flush with the ceiling or on a rod."""
    side, height, drop = rng.uniform(0.35, 0.5), rng.uniform(0.1, 0.22), rng.choice([0.02, 0.25])
    drum = _disc((0, height), side, Material((1, 0.97, rng.uniform(0.8, 0.97)), textures.fabric(), 0))
    drum = drum._replace(triangles=drum.triangles[..., [1, 2, 0]] * (1, -1, -1))
    rod = block(around(0.03), around(0.03), (0.01 - height, drop), Material(FRAMES[0]), "cylinder")
    return MeshModel("ceiling light", False, geometry=Geometry.of([drum, rod]))


MAKERS: dict[str, Callable[[Random], MeshModel]] = {
    make.__name__.replace("_", " "): make
    for make in (window, door, painting, clock, rug, curtain, ceiling_light)
}


def with_books(shelf: MeshModel, rng: Random) -> MeshModel:
    """A bookshelf with runs of books wherever it has room for them."""
    geometry = shelf.at(0, 0, 0, 0)
    mesh, (depth, width, height) = geometry.mesh(), shelf.size
    flat = np.abs(face_normals(geometry.triangles)[:, 2]) > 0.02
    covers = [Material(muted(rng), gloss=0.2) for _ in range(12)]
    books, thickness = [], 0.035
    across = np.arange(0.06 - width / 2, width / 2 - 0.06, thickness)
    ups = np.tile((0, 0, 1), (len(across), 1))
    for level in np.unique(geometry.triangles[flat, 0, 2].round(2)).tolist():
        origins = np.column_stack(
            [np.full(len(across), depth / 4), across, np.full(len(across), level + 0.012)]
        )
        (below, drop), (_, headroom) = mesh.cast(origins, -ups), mesh.cast(origins, ups)
        free = (below >= 0) & (drop < 0.02) & (headroom > 0.2) & (level < height - 0.2)
        for side in (-1, 1):
            free &= ~mesh.blocked(origins, np.tile((0, side, 0), (len(across), 1)), thickness / 2)
        filled = True
        for index in np.flatnonzero(free):
            if filled := rng.random() < (0.92 if filled else 0.25):
                z = level, level + min(headroom[index] - 0.01, rng.uniform(0.18, 0.28))
                x = -depth / 4, depth / 2 - rng.uniform(0.02, 0.06)
                books.append(block(x, around(thickness - 0.003, across[index]), z, rng.choice(covers)))
    if not books:
        return shelf
    return replace(shelf, geometry=Geometry.joined([geometry, Geometry.of(books)]), scale=1.0)
