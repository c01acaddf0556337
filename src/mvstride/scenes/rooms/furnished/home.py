"""One furnished room, or two that open into each other, with their lights."""

import math
from dataclasses import asdict, dataclass, replace
from random import Random
from typing import Any, NamedTuple

import numpy as np

from mvstride.scenes.rooms.furnished.arranging import RoomPlan
from mvstride.scenes.rooms.furnished.catalogue import Catalogue
from mvstride.scenes.rooms.furnished.fixtures import PANE
from mvstride.scenes.rooms.furnished.geometry import Geometry, model_of
from mvstride.scenes.rooms.furnished.library import Library
from mvstride.scenes.rooms.furnished.plans import ROOM_TYPES, furnish
from mvstride.scenes.rooms.furnished.shell import DOORWAY_HEIGHT, TRIM, room_shell
from mvstride.scenes.rooms.layout import Bounds, FloorPlan
from mvstride.scenes.rooms.shapes import Placed, Span, around
from mvstride.scenes.scene import Region
from mvstride.scenes.writing import rounded

TWO_ROOMS, L_SHAPED = 0.35, 0.35
# In metres.
PARTITION, DOORWAY_WIDTHS = 0.12, (1.0, 2.0)
# The light that leaves a window's pane. Lamps are measured against it.
DAYLIGHT = np.array([1.0, 1.0, 1.0])


class Light(NamedTuple):
    """Spread over `center` plus or minus each of two `spans`. A window shines only along its `normal`."""

    center: np.ndarray
    spans: np.ndarray
    intensity: np.ndarray
    normal: np.ndarray | None = None


@dataclass(frozen=True)
class Home:
    plan: FloorPlan
    regions: list[Region]
    doorways: list[list[list[float]]]
    shell: Geometry
    lights: list[Light]

    def meta(self, ids: list[str]) -> dict[str, Any]:
        """The doorways, and who made the models of the objects with these ids."""
        users: dict[Any, list[str]] = {}
        for name, thing in zip(ids, self.plan.things, strict=True):
            for credit in dict.fromkeys(model_of(thing).credits):
                users.setdefault(credit, []).append(name)
        credits = [{"objects": names, **asdict(credit)} for credit, names in users.items()]
        return {"credits": credits, "doorways": self.doorways}


def _outline(rng: Random, length: float, width: float, side: int) -> tuple[list[Span], list[Bounds]]:
    """A rectangle less one corner on its `side`: 0 at x = 0, or 1. Gives what is cut out too."""
    cut_x, cut_y = (round(extent * rng.uniform(0.25, 0.4), 2) for extent in (length, width))
    outline = [(cut_x, 0), (length, 0), (length, width), (0, width), (0, cut_y), (cut_x, cut_y)]
    cut = [(0.0, 0.0), (cut_x, cut_y)]
    for axis, flipped in enumerate((side, rng.randrange(2))):
        if flipped:
            outline, cut = (
                [(x, width - y) if axis else (length - x, y) for x, y in reversed(points)]
                for points in (outline, cut)
            )
    (x0, x1), (y0, y1) = map(sorted, zip(*cut, strict=True))
    return outline, [(x0, x1, y0, y1, 0, math.inf)]


def _empty_room(library: Library, rng: Random, name: str, height: float, side: int, paired: bool) -> RoomPlan:
    bent = name != "bathroom" and rng.random() < L_SHAPED
    length, width = (round(rng.uniform(*ROOM_TYPES[name].sides) + 0.7 * bent, 2) for _ in range(2))
    outline: list[Span] = [(0, 0), (length, 0), (length, width), (0, width)]
    outline, barriers = _outline(rng, length, width, side) if bent else (outline, [])
    return RoomPlan(
        rng, length, width, height, barriers=barriers, catalogue=Catalogue(library, rng), outline=outline,
        partition=math.pi * (1 - side) if paired else None,
    )  # fmt: skip


def _lights(room: RoomPlan, lamp: Placed | None) -> list[Light]:
    rng = room.rng
    x, y, z = (lamp.x, lamp.y, lamp.z) if lamp else (room.length / 2, room.width / 2, room.height)
    warmth = rng.uniform(0.05, 0.35)
    glow = np.array([1 + warmth, 1, 1 - 1.4 * warmth]) * rng.uniform(0.05, 0.3)
    lights = [Light(np.array([x, y, min(z - 0.12, room.height - 0.55)]), 0.25 * np.eye(3)[:2], glow)]
    for thing in room.things:
        if thing.model.category == "window":
            depth, width, height = thing.model.size
            cos, sin = math.cos(thing.heading), math.sin(thing.heading)
            center = np.array([*thing.offset(PANE - depth / 2, 0), thing.z + height / 2])
            spans = np.array([(-sin, cos, 0), (0, 0, 1)]) * [[width / 2 - 0.11], [height / 2 - 0.09]]
            area = 4 * np.linalg.norm(spans, axis=1).prod()
            lights.append(Light(center, spans, DAYLIGHT * area, np.array([cos, sin, 0])))
    return lights


def build_home(library: Library, rng: Random, name: str, people: bool) -> Home:
    """A room of this type. A second room, if there is one, lies beyond it along +X."""
    names = [name, *rng.sample(ROOM_TYPES[name].neighbours, rng.random() < TWO_ROOMS)]
    height, paired = round(rng.uniform(2.5, 2.95), 2), len(names) > 1
    rooms = [_empty_room(library, rng, kind, height, side, paired) for side, kind in enumerate(names)]
    starts = [0.0, rooms[0].length + PARTITION][: len(rooms)]
    whole = FloorPlan(rng, starts[-1] + rooms[-1].length, max(room.width for room in rooms), height)
    doorway, doorways = None, []
    if paired:
        shared = min(room.width for room in rooms)
        gap = DOORWAY_WIDTHS[0] if "bathroom" in names else rng.uniform(*DOORWAY_WIDTHS)
        doorway = around(gap, rng.uniform(gap / 2 + 0.4, shared - gap / 2 - 0.4))
        between = rooms[0].length, starts[1]
        sides = (0.0, doorway[0]), (doorway[1], whole.width)
        whole.barriers += [(*between, start, end, 0, math.inf) for start, end in sides]
        whole.barriers.append((*between, *doorway, DOORWAY_HEIGHT, math.inf))
        doorways.append(rounded([(sum(between) / 2, y) for y in doorway], 4))
        for room, x in zip(rooms, (rooms[0].length, 0), strict=True):
            opening = doorway[0] - TRIM, doorway[1] + TRIM, 0, DOORWAY_HEIGHT + TRIM
            room.keep_free((*around(0.2, x), *opening), (*around(1.8, x), *opening))
    regions, shells, lights = [], [], []
    for kind, room, start in zip(names, rooms, starts, strict=True):
        lamp, shift = furnish(room, ROOM_TYPES[kind], people), np.array([start, 0, 0])
        whole.things += [replace(thing, x=thing.x + start) for thing in room.things]
        whole.barriers += [
            (x0 + start, x1 + start, y0, y1, z0, z1) for x0, x1, y0, y1, z0, z1 in room.barriers
        ]
        if room.width < whole.width:
            whole.barriers.append((start, start + room.length, room.width, whole.width, 0, math.inf))
        regions.append(Region(category=kind, polygon=rounded(np.add(room.outline, shift[:2]), 4)))
        shells.append(
            Geometry.of(room_shell(room, ROOM_TYPES[kind].wet, doorway, PARTITION / 2)).moved(shift)
        )
        lights += [light._replace(center=light.center + shift) for light in _lights(room, lamp)]
    whole.reserve_all()
    return Home(whole, regions, doorways, Geometry.joined(shells), lights)
