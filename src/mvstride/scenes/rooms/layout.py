"""Placing models in a rectangular room so that nothing overlaps and fronts stay free."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from random import Random

from mvstride.scenes.rooms.palette import Palette, vary
from mvstride.scenes.rooms.shapes import Model, Placed

Bounds = tuple[float, float, float, float, float, float]

ATTEMPTS = 24
QUARTER = math.pi / 2
SKIRTING = 0.02
# What is no higher than this can be stood on.
FLAT = 0.03


def overlap(a: Bounds, b: Bounds) -> bool:
    return (
        a[0] < b[1]
        and b[0] < a[1]
        and a[2] < b[3]
        and b[2] < a[3]
        and a[4] < b[5] - 1e-6
        and b[4] < a[5] - 1e-6
    )


@dataclass
class FloorPlan:
    """A room from (0, 0, 0) to (length, width, height). A method that finds no place returns None.

    Methods accept None for an anchor too, so a plan need not check whether the anchor found room.
    """

    rng: Random
    length: float
    width: float
    height: float
    palette: Palette = "varied"
    things: list[Placed] = field(default_factory=list)
    barriers: list[Bounds] = field(default_factory=list)
    """Inner walls, and whatever else of the rectangle is not indoors."""
    _solids: list[Bounds] = field(default_factory=list)
    _walkways: list[Bounds] = field(default_factory=list)

    def make(self, maker: Callable[[Random], Model]) -> Model:
        model = maker(self.rng)
        return vary(model, self.rng) if self.palette == "varied" else model

    def _first(
        self, candidates: Iterable[Placed], clearance: float = 0, in_walkway: bool = False
    ) -> Placed | None:
        """Keep the first candidate that fits, with `clearance` metres free in front of it."""
        obstacles = self._solids if in_walkway else self._solids + self._walkways
        for thing in candidates:
            claims = [thing.bounds]
            if not self._inside(claims[0]) or any(overlap(claims[0], other) for other in obstacles):
                continue
            if clearance:
                walkway = self._walkway(thing, clearance)
                if not self._inside(walkway) or any(overlap(walkway, other) for other in self._solids):
                    continue
                self._walkways.append(walkway)
            self._solids.append(thing.bounds)
            self.things.append(thing)
            return thing
        return None

    def reserve_all(self) -> None:
        """Keep latecomers clear of `barriers`, and of `things` that were placed by another plan."""
        self._solids = self.barriers + [thing.bounds for thing in self.things if thing.bounds[5] > FLAT]

    def is_vacant(self, place: Placed, but: Placed) -> bool:
        """Whether `place` is indoors and clear of everything `but` one thing."""
        others = (solid for solid in self._solids if solid != but.bounds)
        return self._inside(place.bounds) and not any(overlap(place.bounds, other) for other in others)

    def _inside(self, bounds: Bounds) -> bool:
        x0, x1, y0, y1, _, z1 = bounds
        return min(x0, y0, self.length - x1, self.width - y1, self.height - z1) > -1e-6

    @staticmethod
    def _walkway(thing: Placed, clearance: float) -> Bounds:
        depth, width, height = thing.model.size
        (xa, ya), (xb, yb) = (
            thing.offset(depth / 2 + 0.01, width / 2 - 0.02),
            thing.offset(depth / 2 + clearance, 0.02 - width / 2),
        )
        return min(xa, xb), max(xa, xb), min(ya, yb), max(ya, yb), thing.z, thing.z + height

    def _along_walls(
        self, model: Model, z: float, gap: float, facing: float | None = None
    ) -> Iterator[Placed]:
        depth, width, _ = model.size
        for _ in range(ATTEMPTS):
            wall = self.rng.randrange(4) if facing is None else round(facing / QUARTER) % 4
            run, across = (self.width, self.length) if wall % 2 == 0 else (self.length, self.width)
            along = self.rng.uniform(width / 2 + 0.05, run - width / 2 - 0.05)
            out = gap + depth / 2 if wall < 2 else across - gap - depth / 2
            yield Placed(model, *((out, along) if wall % 2 == 0 else (along, out)), z, wall * QUARTER)

    def against_wall(
        self, model: Model, clearance: float = 0.55, opposite: Placed | None = None
    ) -> Placed | None:
        """With its back to a wall: any, or the one that `opposite` faces."""
        facing = opposite.heading + math.pi if opposite else None
        return self._first(self._along_walls(model, 0, SKIRTING, facing), clearance)

    def hang(self, model: Model, z: float, clearance: float = 0.5) -> Placed | None:
        """On a wall, with its lower edge at height `z`."""
        return self._first(self._along_walls(model, z, 0), clearance)

    def above(self, anchor: Placed | None, model: Model, gap: float) -> Placed | None:
        """On the wall behind `anchor`."""
        if anchor is None:
            return None
        x, y = anchor.offset((model.size[0] - anchor.model.size[0]) / 2 - SKIRTING, 0)
        return self._first([Placed(model, x, y, anchor.bounds[5] + gap, anchor.heading)])

    def beside(
        self, anchor: Placed | None, model: Model, gap: float = 0.03, clearance: float = 0
    ) -> Placed | None:
        """Left or right of `anchor`, with their backs in line."""
        if anchor is None:
            return None
        ahead, left = (
            (model.size[0] - anchor.model.size[0]) / 2,
            (anchor.model.size[1] + model.size[1]) / 2 + gap,
        )
        sides = self.rng.sample([-1, 1], 2)
        return self._first(
            (Placed(model, *anchor.offset(ahead, side * left), 0, anchor.heading) for side in sides),
            clearance,
        )

    def before(self, anchor: Placed | None, model: Model, gap: float, swivel: float = 0) -> Placed | None:
        """In front of `anchor` and facing it, give or take `swivel` radians."""
        if anchor is None:
            return None
        ahead = (anchor.model.size[0] + model.size[0]) / 2 + gap
        candidates = (
            Placed(
                model,
                *anchor.offset(ahead + 0.04 * step, self.rng.uniform(-0.2, 0.2)),
                0,
                anchor.heading + math.pi + self.rng.uniform(-swivel, swivel),
            )
            for step in range(6)
        )
        return self._first(candidates, in_walkway=True)

    def on_top(self, anchor: Placed | None, model: Model) -> Placed | None:
        if anchor is None:
            return None
        ahead, left = (max(0, (anchor.model.size[i] - model.size[i]) / 2 - 0.05) for i in (0, 1))
        candidates = (
            Placed(
                model,
                *anchor.offset(self.rng.uniform(-ahead, ahead / 2), self.rng.uniform(-left, left)),
                anchor.model.surface,
                anchor.heading,
            )
            for _ in range(8)
        )
        return self._first(candidates)

    def seat_at(self, table: Placed | None, model: Model, count: int) -> None:
        """Up to `count` copies of `model` round `table`, facing it."""
        if table is None:
            return
        ahead, left = ((table.model.size[i] + model.size[0]) / 2 + 0.1 for i in (0, 1))
        spots = [0.0] if table.model.size[1] < 1.35 else [-table.model.size[1] / 4, table.model.size[1] / 4]
        seats = [(side * ahead, spot, (1 + side) * QUARTER) for side in (-1, 1) for spot in spots]
        seats += [(0, side * left, -side * QUARTER) for side in (-1, 1)]
        for x, y, turn in self.rng.sample(seats, min(count, len(seats))):
            heading = table.heading + turn + self.rng.uniform(-0.2, 0.2)
            self._first([Placed(model, *table.offset(x, y), 0, heading)], in_walkway=True)

    def _anywhere(
        self, model: Model, margin: float, headings: Iterable[float], z: float = 0
    ) -> Iterator[Placed]:
        for heading in headings:
            x, y = (self.rng.uniform(margin, side - margin) for side in (self.length, self.width))
            yield Placed(model, x, y, z, heading)

    def free(self, model: Model, margin: float = 0.5, square: bool = False) -> Placed | None:
        """Anywhere at least `margin` from the walls; parallel to them if `square`."""
        turns = (self.rng.randrange(4) if square else self.rng.uniform(0, 4) for _ in range(ATTEMPTS))
        return self._first(self._anywhere(model, margin, (turn * QUARTER for turn in turns)))

    def facing_inwards(self, model: Model) -> Placed | None:
        """Free-standing, and turned roughly towards the middle of the room."""
        candidates = (
            Placed(
                model, at.x, at.y, 0, math.atan2(self.width / 2 - at.y, self.length / 2 - at.x) + at.heading
            )
            for at in self._anywhere(model, 0.65, (self.rng.uniform(-0.8, 0.8) for _ in range(ATTEMPTS)))
        )
        return self._first(candidates)

    def stand(self, candidates: Iterable[Placed], clearance: float) -> Placed | None:
        """A latecomer, who may be in others' way. The ceiling light stays last among the things."""
        if placed := self._first(candidates, clearance, in_walkway=True):
            self.things.insert(-1, self.things.pop())
        return placed

    def overhead(self, model: Model) -> Placed | None:
        margin = min(self.length, self.width) * 0.35
        return self._first(self._anywhere(model, margin, [0.0] * ATTEMPTS, self.height - model.size[2]))

    def under(self, anchor: Placed | None, model: Model) -> None:
        """Flat on the floor, where others may stand on it."""
        if anchor is not None and self._inside(
            (rug := Placed(model, anchor.x, anchor.y, 0, anchor.heading)).bounds
        ):
            self.things.append(rug)
