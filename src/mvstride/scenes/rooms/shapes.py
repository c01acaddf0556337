"""Models made of a few stretched shapes, and the triangles of a whole room of them.

A model's own frame has +X towards its front, +Y to its left and +Z up.
"""

import colorsys
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from random import Random

import numpy as np

from mvstride.scenes.box import about_z

Span = tuple[float, float]
Colour = tuple[float, float, float]

WHITE: Colour = (0.95, 0.95, 0.94)
BLACK: Colour = (0.08, 0.08, 0.09)
STEEL: Colour = (0.62, 0.64, 0.67)
BRASS: Colour = (0.85, 0.7, 0.3)


def tone(rng: Random, hue: float, saturation: float, value: float, spread: float = 10) -> Colour:
    """A colour of the family around this one. `hue` and its `spread` are in degrees."""
    hue = (hue + rng.uniform(-spread, spread)) / 360 % 1
    return colorsys.hsv_to_rgb(
        hue, min(1, saturation * rng.uniform(0.82, 1.18)), min(1, value * rng.uniform(0.88, 1.12))
    )


def shade(colour: Colour, factor: float) -> Colour:
    red, green, blue = (min(1, channel * factor) for channel in colour)
    return red, green, blue


def around(extent: float, centre: float = 0) -> Span:
    return centre - extent / 2, centre + extent / 2


def slots(span: Span, count: int, gap: float = 0) -> list[Span]:
    """`span` cut into `count` equal parts, each less `gap`."""
    step = (span[1] - span[0]) / count
    return [around(step - gap, span[0] + step * (index + 0.5)) for index in range(count)]


def _lathe(outline: Sequence[Span], profile: Sequence[Span]) -> np.ndarray:
    """A closed solid in the unit cube, whose section is `outline` times each (scale, height) of `profile`."""
    rings = np.array(
        [[(0.5 + x * scale / 2, 0.5 + y * scale / 2, z) for x, y in outline] for scale, z in profile]
    )
    triangles = []
    for lower, upper in pairwise(rings):
        for i in range(len(outline)):
            triangles += [(lower[i - 1], lower[i], upper[i]), (lower[i - 1], upper[i], upper[i - 1])]
    for cap in (rings[0][::-1], rings[-1]):
        triangles += [(cap[0], cap[i], cap[i + 1]) for i in range(1, len(outline) - 1)]
    return np.array(triangles, dtype=np.float32)


def _circle(corners: int) -> list[Span]:
    return [(math.cos(math.tau * i / corners), math.sin(math.tau * i / corners)) for i in range(corners)]


def _fronds() -> np.ndarray:
    """Leaves that fan out from the middle of the unit cube's base."""
    triangles = []
    for count, reach, rise in ((8, 0.5, 0.5), (7, 0.36, 0.8), (4, 0.15, 1.0)):
        for x, y in _circle(count):
            base, tip = np.array([0.5, 0.5, 0]), np.array([0.5 + x * reach, 0.5 + y * reach, rise])
            middle, side = base + (tip - base) * (0.5, 0.5, 0.72), np.array([-y, x, 0.3]) * 0.085
            triangles += [(base, middle - side, tip), (base, tip, middle + side * (1, 1, -1))]
    return np.array(triangles, dtype=np.float32)


_SQUARE = [(1, 1), (-1, 1), (-1, -1), (1, -1)]
_BEVELLED = [(1, 0.84), (0.84, 1), (-0.84, 1), (-1, 0.84), (-1, -0.84), (-0.84, -1), (0.84, -1), (1, -0.84)]
_STRAIGHT = [(1, 0), (1, 1)]
_CYLINDER = _lathe(_circle(16), _STRAIGHT)

# Each fills the unit cube, so a part's spans are its exact bounds.
SHAPES = {
    "box": _lathe(_SQUARE, _STRAIGHT),
    "tile": np.array(
        [[(0, 0, 1), (1, 0, 1), (1, 1, 1)], [(0, 0, 1), (1, 1, 1), (0, 1, 1)]], dtype=np.float32
    ),
    "cushion": _lathe(_BEVELLED, [(0.92, 0), (1, 0.18), (1, 0.82), (0.88, 1)]),
    "cylinder": _CYLINDER,
    "disc": _CYLINDER[..., [2, 0, 1]],  # Its flat side faces the front.
    "shade": _lathe(_circle(12), [(1, 0), (0.55, 1)]),
    "pot": _lathe(_circle(12), [(0.7, 0), (1, 1)]),
    "ball": _lathe(_circle(8), [(0.35, 0), (0.85, 0.2), (1, 0.5), (0.85, 0.8), (0.35, 1)]),
    "vase": _lathe(_circle(12), [(0.5, 0), (1, 0.3), (0.85, 0.55), (0.35, 0.8), (0.55, 1)]),
    "fronds": _fronds(),
}


@dataclass
class Model:
    """One thing to place. `surface` is the height at which smaller things can stand on it."""

    category: str
    has_front: bool = True
    surface: float = 0.0
    shapes: list[str] = field(default_factory=list)
    parts: list[tuple[float, ...]] = field(default_factory=list)
    head: list[int] = field(default_factory=list)
    head_turn: float = 0.0
    """The parts numbered in `head` are turned left by this many radians, about the vertical axis."""

    def add(self, x: Span, y: Span, z: Span, colour: Colour, shape: str = "box", glows: bool = False) -> None:
        self.shapes.append(shape)
        self.parts.append((*x, *y, *z, *colour, glows))

    def upright(self, shape: str, diameter: float, z: Span, colour: Colour, glows: bool = False) -> None:
        """A round part on the model's vertical axis."""
        self.add(around(diameter), around(diameter), z, colour, shape, glows)

    def legs(self, x: Span, y: Span, height: float, colour: Colour, thickness: float = 0.06) -> None:
        for along in ((x[0], x[0] + thickness), (x[1] - thickness, x[1])):
            for across in ((y[0], y[0] + thickness), (y[1] - thickness, y[1])):
                self.add(along, across, (0, height), colour)

    def drawers(
        self, x: float, y: Span, z: Span, grid: tuple[int, int], colour: Colour, handle: Colour
    ) -> None:
        """Columns and rows of fronts with handles, on the face at `x`."""
        for across in slots(y, grid[0], 0.035):
            for up in slots(z, grid[1], 0.035):
                self.add((x, x + 0.015), across, up, colour)
                grip = around((across[1] - across[0]) * 0.35, sum(across) / 2)
                self.add((x, x + 0.035), grip, around(0.03, 0.35 * up[0] + 0.65 * up[1]), handle)

    @cached_property
    def bounds(self) -> tuple[Span, Span, Span]:
        x0, x1, y0, y1, z0, z1, *_ = zip(*self.parts, strict=True)
        return (min(x0), max(x1)), (min(y0), max(y1)), (min(z0), max(z1))

    @cached_property
    def size(self) -> tuple[float, float, float]:
        """Depth, width and height."""
        (x0, x1), (y0, y1), (z0, z1) = self.bounds
        return x1 - x0, y1 - y0, z1 - z0


@dataclass(frozen=True)
class Placed:
    """A model whose box is centred over (x, y) and starts at height z, with its front along `heading`."""

    model: Model
    x: float
    y: float
    z: float
    heading: float

    def offset(self, ahead: float, left: float) -> Span:
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        return self.x + ahead * cos - left * sin, self.y + ahead * sin + left * cos

    @cached_property
    def bounds(self) -> tuple[float, float, float, float, float, float]:
        """x0, x1, y0, y1, z0, z1 in the world."""
        depth, width, height = self.model.size
        cos, sin = abs(math.cos(self.heading)), abs(math.sin(self.heading))
        across, along = around(depth * cos + width * sin, self.x), around(depth * sin + width * cos, self.y)
        return *across, *along, self.z, self.z + height


def triangulate(things: Sequence[Placed]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All triangles, with the index in `things` of each one's owner and its (red, green, blue, glows)."""
    parts = np.array([part for thing in things for part in thing.model.parts], dtype=np.float32)
    shapes = np.array([shape for thing in things for shape in thing.model.shapes])
    owner = np.repeat(np.arange(len(things)), [len(thing.model.parts) for thing in things])
    placements = [
        (
            sum(x) / 2,
            sum(y) / 2,
            z[0],
            thing.x,
            thing.y,
            thing.z,
            math.cos(thing.heading),
            math.sin(thing.heading),
        )
        for thing in things
        for x, y, z in [thing.model.bounds]
    ]
    placement = np.array(placements, dtype=np.float32)[owner]
    turn = np.zeros((len(parts), 3, 3), dtype=np.float32)  # For row vectors.
    turn[:, 0, 0] = turn[:, 1, 1] = placement[:, 6]
    turn[:, 0, 1], turn[:, 1, 0], turn[:, 2, 2] = placement[:, 7], -placement[:, 7], 1
    low, high = parts[:, 0:6:2], parts[:, 1:6:2]
    stretch = (high - low)[:, :, None] * turn
    shift = (low - placement[:, :3])[:, None] @ turn + placement[:, None, 3:6]
    for index, thing in enumerate(things):
        if thing.model.head_turn:
            head, swivel = np.flatnonzero(owner == index)[thing.model.head], about_z(thing.model.head_turn).T
            stretch[head] = stretch[head] @ swivel
            shift[head] += (low[head] @ swivel - low[head])[:, None] @ turn[head]
    triangles, part_of = [], []
    for name, shape in SHAPES.items():
        chosen = np.flatnonzero(shapes == name)
        triangles.append((shape.reshape(-1, 3) @ stretch[chosen] + shift[chosen]).reshape(-1, 3, 3))
        part_of.append(np.repeat(chosen, len(shape)))
    part = np.concatenate(part_of)
    return np.concatenate(triangles), owner[part], parts[part, 6:]
