"""What two views share from which the camera's turn follows.

One landmark's bearing is not enough, since a step sideways changes it as a turn does.
"""

import math
from collections.abc import Collection
from functools import lru_cache
from itertools import combinations, pairwise
from typing import Literal, NamedTuple

from mvstride.questions.chains.arithmetic import ORIGIN, walk
from mvstride.questions.geometry import Frame, Point, azimuth, wrap
from mvstride.questions.phrases import tenths
from mvstride.questions.references import has_clear_front, has_plain_front
from mvstride.questions.scene_layout import SceneLayout

Kind = Literal["in_place", "line", "front", "wall", "walls_ahead"]
PREFERENCES: dict[str, tuple[Kind, ...]] = {
    "landmarks": ("in_place", "line", "front", "wall", "walls_ahead"),
    "walls": ("wall", "walls_ahead", "front", "in_place", "line"),
    "compact": ("in_place", "front", "wall", "line", "walls_ahead"),
}
# A camera that moves less than this, in metres, stays in place.
STILL = 0.05
# Two landmarks lie this far apart, and their rounded places give the turn to within so many degrees.
MIN_BASELINE, MAX_TURN_ERROR = 0.8, 3
# A wall shows its direction if it is this long, and is seen at most so many degrees from square on.
MIN_WALL, MAX_SLANT = 1.5, 70
# This near to a corner, in metres, it is unclear which wall is meant.
CORNER_MARGIN = 0.2
# Two rooms that lie closer than this along a line of sight, in metres, share a wall.
THICKEST_WALL = 1.0
# A wall must be in the frame at one of these heights, in metres.
WALL_HEIGHTS = (0.5, 1.3, 2.1)


class Cue(NamedTuple):
    """Two landmarks that keep their distances or span a line, one with a front or a wall behind it, or
    no landmark but the walls that the cameras face.
    """

    kind: Kind
    things: tuple[int, ...]


class Wall(NamedTuple):
    left: Point
    right: Point
    """Its ends, as seen from the room."""
    front: float
    """The way that it faces into the room."""


def find_cue(layout: SceneLayout, a: int, b: int, style: str, moving: Collection[int]) -> Cue | None:
    """The cue that a style of reasoning prefers, among objects that are not `moving`.

    Landmarks are what sub-questions are about, so a plain cue comes first, except where brevity does.
    """
    fallback = None
    for kind in PREFERENCES[style]:
        for things in _candidates(layout, min(a, b), max(a, b), kind):
            if not any(thing in moving for thing in things):
                cue = Cue(kind, things)
                if style == "compact" or (_is_plain(layout, a, b, cue) and (things or not fallback)):
                    return cue
                fallback = fallback or cue
    return fallback


def _is_plain(layout: SceneLayout, a: int, b: int, cue: Cue) -> bool:
    """Whether both views show its landmarks well enough for a question of their own."""
    shown = all(thing in layout.sights[view].subjects for view in (a, b) for thing in cue.things)
    return shown and (cue.kind != "front" or has_plain_front(layout.things[cue.things[0]]))


def stays(layout: SceneLayout, a: int, b: int) -> bool:
    return math.dist(layout.cameras[a].frame.at, layout.cameras[b].frame.at) < STILL


@lru_cache(maxsize=512)
def _candidates(layout: SceneLayout, a: int, b: int, kind: Kind) -> list[tuple[int, ...]]:
    """The best first: objects that are alone of their kind, then those that look largest."""

    if kind == "walls_ahead":
        return [] if corner_between(layout, a, b) is None else [()]

    def prominence(thing: int) -> tuple[bool, int]:
        boxes = (layout.sights[view].boxes[thing] for view in (a, b))
        return thing in layout.unique, min((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in boxes)

    shared = sorted(layout.shared(a, b), key=prominence, reverse=True)
    if kind == "front":
        return [(thing,) for thing in shared if has_clear_front(layout.things[thing])]
    if kind == "wall":
        return [
            (t,) for t in shared if (wall := wall_behind(layout, a, t)) and wall == wall_behind(layout, b, t)
        ]
    if kind == "in_place" and not stays(layout, a, b):
        return []
    fits = _shift_alike if kind == "in_place" else _give_the_turn
    return [pair for pair in combinations(shared[:5], 2) if fits(layout, a, b, pair)]


def _polar(layout: SceneLayout, view: int, thing: int) -> tuple[float, int]:
    """A distance and a bearing, as a chain would state them."""
    frame, at = layout.cameras[view].frame, layout.things[thing].at
    return tenths(frame.distance(at)), round(frame.bearing(at))


def _apart(layout: SceneLayout, pair: tuple[int, int]) -> float:
    return round(math.dist(*(layout.things[thing].at for thing in pair)), 6)


def _shift_alike(layout: SceneLayout, a: int, b: int, pair: tuple[int, int]) -> bool:
    (p, q), (r, s) = ([_polar(layout, view, thing) for view in (a, b)] for thing in pair)
    alike = p[0] == q[0] and r[0] == s[0] and abs((q[1] - p[1]) - (s[1] - r[1])) <= 1
    return alike and _apart(layout, pair) >= MIN_BASELINE / 2


def _give_the_turn(layout: SceneLayout, a: int, b: int, pair: tuple[int, int]) -> bool:
    if _apart(layout, pair) < MIN_BASELINE:
        return False
    first, second = (
        round(azimuth(*(walk(ORIGIN, "+", *_polar(layout, view, thing))[0] for thing in pair)))
        for view in (a, b)
    )
    return round(abs(wrap(first - second - layout.turn(a, b))), 6) <= MAX_TURN_ERROR


def corner_between(layout: SceneLayout, a: int, b: int) -> int | None:
    """0 if two cameras face one wall, and 90 or -90 if the second faces the next to the right or left."""
    first, second = wall_behind(layout, a, None), wall_behind(layout, b, None)
    if not first or not second:
        return None
    bend = 0 if first == second else 90 if first.right == second.left else -90
    meet = bend >= 0 or first.left == second.right
    return bend if meet and abs(wrap(second.front - first.front - bend)) <= 1 else None


@lru_cache(maxsize=1024)
def wall_behind(layout: SceneLayout, view: int, thing: int | None) -> Wall | None:
    """The wall on which the line of sight to `thing` ends, or with none the heading, if it shows well."""
    camera = layout.cameras[view]
    at = camera.frame.at if thing is None else layout.things[thing].at
    sight_line = camera.frame if thing is None else Frame(camera.frame.at, azimuth(camera.frame.at, at))
    crossings = []
    for room in layout.rooms:
        for start, end in pairwise([*room.polygon, room.polygon[0]]):
            (x1, y1), (x2, y2) = sight_line.inward(start), sight_line.inward(end)
            if (x1 < 0) != (x2 < 0) and (reach := y1 + (y2 - y1) * x1 / (x1 - x2)) > 0:
                crossings.append((reach, start, end) if x1 < 0 else (reach, end, start))
    crossings.sort()
    # From inside a room, a line crosses an odd number of walls. One between two rooms may have an opening.
    if len(crossings) % 2 == 0 or (crossings[1:] and crossings[1][0] - crossings[0][0] < THICKEST_WALL):
        return None
    reach, left, right = crossings[0]
    front = wrap(azimuth(left, right) + 90)
    hit = sight_line.outward(0, reach)
    pixels = (camera.pixel(hit, height) for height in WALL_HEIGHTS)
    shown = (
        reach > camera.frame.distance(at) - 0.3  # A door or a window lies in the wall itself.
        and math.dist(left, right) >= MIN_WALL
        and min(math.dist(hit, left), math.dist(hit, right)) >= CORNER_MARGIN
        and abs(wrap(front + 180 - sight_line.heading)) <= MAX_SLANT
        and any(pixel and min(pixel) >= 0 and max(pixel) <= 1000 for pixel in pixels)
    )
    return Wall(left, right, front) if shown else None
