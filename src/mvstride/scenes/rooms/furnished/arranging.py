"""Placing meshes in a room that is a rectangle or an L, as people arrange their furniture."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from mvstride.scenes.rooms.furnished.catalogue import Catalogue
from mvstride.scenes.rooms.furnished.geometry import CELL, model_of
from mvstride.scenes.rooms.layout import ATTEMPTS, FLAT, QUARTER, SKIRTING, Bounds, FloorPlan, overlap
from mvstride.scenes.rooms.shapes import WHITE, Model, Placed, Span

Along = Literal["anywhere", "middle", "corner"]
# In metres. Neighbours keep this far apart, and the surfaces of a room overlap by as much.
SEAM = 0.002


class Wall(NamedTuple):
    """From `start` to `end`, with the room on its left."""

    start: Span
    end: Span

    @property
    def length(self) -> float:
        return math.dist(self.start, self.end)

    @property
    def heading(self) -> float:
        """Into the room."""
        return (math.atan2(self.end[1] - self.start[1], self.end[0] - self.start[0]) + QUARTER) % math.tau

    def point(self, along: float, out: float) -> Span:
        cos, sin = round(math.cos(self.heading)), round(math.sin(self.heading))
        return self.start[0] + along * sin + out * cos, self.start[1] - along * cos + out * sin


@dataclass(kw_only=True)
class RoomPlan(FloorPlan):
    """`outline` runs anticlockwise. As in a `FloorPlan`, a model or an anchor may be None."""

    catalogue: Catalogue
    outline: list[Span]
    partition: float | None = None
    """The heading of the wall that has another room behind it."""

    def __post_init__(self) -> None:
        self._solids += self.barriers

    @property
    def walls(self) -> list[Wall]:
        return [Wall(*ends) for ends in pairwise([*self.outline, self.outline[0]])]

    def keep_free(self, opening: Bounds, way: Bounds) -> None:
        self._solids.append(opening)
        self._walkways.append(way)

    def _spots(self, model: Model, z: float, along: Along, walls: list[Wall]) -> Iterator[Placed]:
        depth, width, _ = model.size
        if not (walls := [wall for wall in walls if wall.length > width + 0.1]):
            return
        for attempt in range(ATTEMPTS):
            (wall,) = self.rng.choices(walls, [wall.length for wall in walls])
            share = self.rng.random()
            if along == "corner" and attempt < ATTEMPTS // 2:
                share = round(share)
            elif along == "middle" and attempt < ATTEMPTS // 2:
                share = 0.35 + 0.3 * share
            at = width / 2 + 0.04 + share * (wall.length - width - 0.08)
            yield Placed(model, *wall.point(at, depth / 2 + SKIRTING * (z == 0)), z, wall.heading)

    def back(
        self, model: Model | None, clearance: float = 0.55, along: Along = "anywhere", z: float = 0
    ) -> Placed | None:
        """With its back to a wall, and its base at height `z`."""
        return self._first(self._spots(model, z, along, self.walls), clearance) if model else None

    def in_a_row(self, models: Sequence[Model | None], clearance: float) -> list[Placed | None]:
        """Side by side along one wall. Those at the end that it has no room for go elsewhere."""
        row, placed = [model for model in models if model], dict[int, Placed | None]()
        while row and not placed:
            depth, width, height = np.max([model.size for model in row], axis=0)
            whole, width = Model("row"), sum(model.size[1] + SEAM for model in row)
            whole.add((0, depth), (0, width), (0, height), WHITE)
            if not (spot := self.back(whole, clearance, "corner")):
                row.pop()
                continue
            del self.things[-1], self._solids[-1]
            side, along = self.rng.choice([-1, 1]), -width / 2
            for model in row:
                at = spot.offset((model.size[0] - depth) / 2, side * (along + model.size[1] / 2))
                placed[id(model)] = self._first([Placed(model, *at, 0, spot.heading)], in_walkway=True)
                along += model.size[1] + SEAM
        return [placed.get(id(model)) or self.back(model, clearance, "corner") for model in models]

    def set_in(self, model: Model | None, z: float, clearance: float, along: Along) -> Placed | None:
        """A door or a window, in a wall that has no room behind it."""
        outer = [wall for wall in self.walls if wall.heading != self.partition]
        return self._first(self._spots(model, z, along, outer), clearance) if model else None

    def across(self, anchor: Placed | None, model: Model | None, z: float = 0) -> Placed | None:
        """At the wall that `anchor` faces, and as nearly in line with it as can be."""
        if anchor is None or model is None:
            return self.back(model, z=z)
        walls = [wall for wall in self.walls if math.cos(wall.heading - anchor.heading) < -0.9]
        ahead = anchor.offset(10, 0)
        spots = sorted(
            self._spots(model, z, "anywhere", walls), key=lambda at: math.dist((at.x, at.y), ahead)
        )
        return self._first(spots, 0.5)

    def at(
        self, anchor: Placed | None, model: Model | None, ahead: float, left: float, turn: float
    ) -> Placed | None:
        """Relative to `anchor`. It may reach under the anchor, as a chair does under a table."""
        if anchor is None or model is None:
            return None
        self._solids.remove(anchor.bounds)
        placed = self._first(
            [Placed(model, *anchor.offset(ahead, left), 0, anchor.heading + turn)], in_walkway=True
        )
        self._solids.append(anchor.bounds)
        return placed

    def central(self, model: Model | None, margin: float) -> Placed | None:
        """Free-standing and square to the walls, with `margin` to spare on all sides."""
        if model is None:
            return None
        spots = self._anywhere(model, 1, (self.rng.randrange(2) * QUARTER for _ in range(6 * ATTEMPTS)))
        return self._first(spot for spot in spots if self._has_margin(spot, margin))

    def _has_margin(self, spot: Placed, margin: float) -> bool:
        x0, x1, y0, y1, z0, z1 = spot.bounds
        wider = x0 - margin, x1 + margin, y0 - margin, y1 + margin, z0, z1
        return self._inside(wider) and not any(overlap(wider, solid) for solid in self._solids)

    def loose(self, model: Model | None) -> Placed | None:
        """Left standing near a wall, at an angle."""
        if model is None:
            return None
        spots = (
            Placed(
                model,
                *spot.offset(self.rng.uniform(0.08, 0.3), 0),
                0,
                spot.heading + self.rng.uniform(-0.6, 0.6),
            )
            for spot in self._spots(model, 0, "anywhere", self.walls)
        )
        return self._first(spots)

    def visitor(self, model: Model | None) -> Placed | None:
        """A person or a pet, on the open floor and with some of it before them."""
        if model is None:
            return None
        spots = self._anywhere(model, 0.5, (self.rng.uniform(0, math.tau) for _ in range(ATTEMPTS)))
        return self._first((spot for spot in spots if self._has_margin(spot, 0.1)), 0.8, in_walkway=True)

    def lay(self, anchor: Placed | None, model: Model | None, ahead: float = 0) -> None:
        """Flat on the floor, where others may stand on it."""
        if anchor and model:
            rug = Placed(model, *anchor.offset(ahead, 0), 0, anchor.heading)
            flat = [thing.bounds for thing in self.things if thing.bounds[5] < FLAT]
            if self._inside(rug.bounds) and not any(overlap(rug.bounds, b) for b in self.barriers + flat):
                self.things.append(rug)

    def over(self, anchor: Placed | None, model: Model | None, z: float, left: float = 0) -> Placed | None:
        """On the wall behind `anchor`, which has its back to it."""
        if anchor is None or model is None:
            return None
        back = (model.size[0] - anchor.model.size[0]) / 2 - SKIRTING * (anchor.z == 0)
        hung = Placed(model, *anchor.offset(back, left), z, anchor.heading)
        return self._first([hung], in_walkway=True) if self._has_wall_behind(hung) else None

    def next_to(
        self, anchor: Placed | None, model: Model | None, gap: float, clearance: float = 0
    ) -> Placed | None:
        """Left or right of `anchor`, along the same wall."""
        if anchor is None or model is None:
            return None
        ahead, left = (
            (model.size[0] - anchor.model.size[0]) / 2,
            (anchor.model.size[1] + model.size[1]) / 2 + gap,
        )
        spots = (
            Placed(model, *anchor.offset(ahead, s * left), 0, anchor.heading)
            for s in self.rng.sample([-1, 1], 2)
        )
        return self._first(filter(self._has_wall_behind, spots), clearance)

    def _has_wall_behind(self, thing: Placed) -> bool:
        """An L has corners that a wall ends at."""
        depth, width, _ = thing.model.size
        ends = (thing.offset(-depth / 2 - 0.05, side * width / 2) for side in (-1, 1))
        specks = ((x, x + 0.001, y, y + 0.001, 0, 0.1) for x, y in ends)
        return all(not self._inside(at) or any(overlap(at, b) for b in self.barriers) for at in specks)

    def put(
        self,
        anchor: Placed | None,
        model: Model | None,
        spot: Span | None = None,
        turn: float = 0,
        soft: bool = False,
    ) -> Placed | None:
        """On a level patch of `anchor`'s own surface.

        `spot` is the place to start from, ahead and left, as shares of the room that there is each way.
        """
        if anchor is None or model is None:
            return None
        support = model_of(anchor)
        heights, cell = support.geometry.heights * support.scale, CELL * support.scale
        others = [solid for solid in self._solids if solid != anchor.bounds]
        for attempt in range(ATTEMPTS):
            swivel = turn if spot else self.rng.uniform(*((-0.4, 0.4) if model.has_front else (0, math.tau)))
            _, reach_x, _, reach_y, _, _ = Placed(model, 0, 0, 0, swivel).bounds
            reach = reach_x, reach_y
            shares = [self.rng.uniform(-1, 1) for _ in range(2)]
            if spot:
                shares = [
                    own + (drawn - own) * attempt / ATTEMPTS for own, drawn in zip(spot, shares, strict=True)
                ]
            at = [shares[i] * max(0, support.size[i] / 2 - reach[i] - 0.02) for i in (0, 1)]
            # Its foot is taken to be a little smaller than its box.
            x, y = (
                slice(
                    *(
                        max(0, int((support.size[i] / 2 + at[i] + side * 0.7 * reach[i]) / cell) + (side > 0))
                        for side in (-1, 1)
                    )
                )
                for i in (0, 1)
            )
            patch = heights[x, y]
            if not patch.size or patch.min() < 0.2 or patch.max() - patch.min() > (0.05 if soft else 0.012):
                continue
            if any(0.7 * reach[i] > support.size[i] / 2 for i in (0, 1)):
                continue
            z = anchor.z + float(patch.mean() if soft else patch.max())
            thing = Placed(model, *anchor.offset(*at), z, anchor.heading + swivel)
            if self._inside(thing.bounds) and not any(overlap(thing.bounds, other) for other in others):
                self._solids.append(thing.bounds)
                self.things.append(thing)
                return thing
        return None

    def from_ceiling(self, model: Model | None, over: Placed | None = None) -> Placed | None:
        """Over a table, or else in the middle of the room."""
        if model is None:
            return None
        x, y = (over.x, over.y) if over else (self.length / 2, self.width / 2)
        hung = Placed(model, x, y, self.height - model.size[2], 0)
        shifts = ((self.rng.gauss(0, 0.06 * n), self.rng.gauss(0, 0.06 * n)) for n in range(ATTEMPTS))
        spots = (replace(hung, x=x + dx, y=y + dy) for dx, dy in shifts)
        return self._first(spot for spot in spots if self._has_margin(spot, 0.3))
