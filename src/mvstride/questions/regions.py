"""Regions as things: the area around the one object that defines it, and the corners of a room."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from mvstride.questions.geometry import Camera, Frame, Point, Thing, azimuth, wrap
from mvstride.questions.references import Sight, covers
from mvstride.scenes import Region

AREAS = {
    "bed": "sleeping area",
    "sofa": "seating area",
    "dining table": "dining area",
    "desk": "work area",
    "stove": "cooking area",
    "bathtub": "bathing area",
    "washing machine": "laundry area",
    "door": "entrance area",
}
CORNER = "room corner"
# No direction is asked from nearer to a corner than this, in metres.
CORNER_REACH = 1.0
# A corner can be located where it shows at two of these heights, this far inside the frame (of 1000).
CORNER_HEIGHTS, FRAME_MARGIN = (0.2, 0.6, 1.0, 1.4, 1.8, 2.2), 40
# Walls that meet within this many degrees of straight on are one wall, and of square make a right angle.
MAX_SKEW = 3
# The way to a door or a window meets its wall up to this many metres before its centre.
IN_WALL = 0.4


def add_areas(things: list[Thing], sights: Sequence[Sight]) -> None:
    """Append the scene's areas to `things`, and tell each sight which of them it can locate."""
    objects = list(things)
    for category, area in AREAS.items():
        members = [i for i, thing in enumerate(objects) if covers(category, thing.category)]
        if len(members) == 1:
            for sight in sights:
                if members[0] in sight.seen:
                    sight.seen.add(len(things))
                if members[0] in sight.subjects:
                    sight.regions[len(things)] = area
            things.append(replace(objects[members[0]], category=area, front=None, sizes=None, region=True))


def add_corners(
    rooms: Sequence[Region], things: list[Thing], cameras: Sequence[Camera], sights: Sequence[Sight]
) -> list[list[int]]:
    """The same for the corners of a rectangular room, which it gives in order round it. With a second room,
    "the room corner" could be one that shows through a doorway.
    """
    found = []
    for corners in filter(None, (_rectangle(room.polygon) for room in rooms if len(rooms) == 1)):
        found.append([*range(len(things), len(things) + 4)])
        things += [Thing("", CORNER, at, 0.0, CORNER_REACH, region=True) for at in corners]
        for camera, sight in zip(cameras, sights, strict=True):
            pixels = {
                index: [pixel for z in CORNER_HEIGHTS if (pixel := camera.pixel(things[index].at, z))]
                for index in found[-1]
            }
            framed = [index for index, own in pixels.items() if any(_within(p, -FRAME_MARGIN) for p in own)]
            framed.sort(key=lambda index: camera.frame.bearing(things[index].at))
            sight.seen.update(framed)
            if len(framed) > 2 or not _inside(corners, camera.frame.at):
                continue
            # "The leftmost" would puzzle a reader who cannot make out the other.
            if not all(sum(_is_bare(pixel, sight) for pixel in pixels[index]) >= 2 for index in framed):
                continue
            places = ["leftmost ", "rightmost "] if framed[1:] else [""]
            for index, place in zip(framed, places, strict=False):
                if camera.frame.distance(things[index].at) >= CORNER_REACH:
                    sight.regions[index] = place + CORNER
    return found


def lone_regions(sight: Sight) -> list[int]:
    """Those that a question may name. Of two corners in one image, a reader often makes out only one."""
    return [region for region, name in sight.regions.items() if not name.endswith(f" {CORNER}")]


def crosses_a_wall(rooms: Sequence[Region], start: Point, end: Point) -> bool:
    """Whether a wall stands in the straight way from one point to another."""
    way, length = Frame(start, azimuth(start, end)), math.dist(start, end)
    for room in rooms:
        for (x1, y1), (x2, y2) in pairwise(map(way.inward, [*room.polygon, room.polygon[0]])):
            if (x1 < 0) != (x2 < 0) and IN_WALL < y1 + (y2 - y1) * x1 / (x1 - x2) < length - IN_WALL:
                return True
    return False


def _rectangle(outline: Sequence[Point]) -> list[Point] | None:
    """An outline's corners, if it is a rectangle."""
    points = list(dict.fromkeys(outline))
    bends = {
        point: abs(wrap(azimuth(point, points[(i + 1) % len(points)]) - azimuth(points[i - 1], point)))
        for i, point in enumerate(points)
    }
    corners = [point for point, bend in bends.items() if bend > MAX_SKEW]
    square = len(corners) == 4 and all(math.isclose(bends[point], 90, abs_tol=MAX_SKEW) for point in corners)
    return corners if square else None


def _inside(corners: Sequence[Point], point: Point) -> bool:
    walls = (Frame(corners[i - 1], azimuth(corners[i - 1], corners[i])) for i in range(4))
    return len({wall.inward(point)[0] > 0 for wall in walls}) == 1


def _within(pixel: Point, margin: float) -> bool:
    return margin <= min(pixel) and max(pixel) <= 1000 - margin


def _is_bare(pixel: Point, sight: Sight) -> bool:
    """Whether a point is well inside the frame, and behind no object."""
    x, y = pixel
    covered = any(x1 <= x <= x2 and y1 <= y <= y2 for x1, y1, x2, y2 in sight.boxes.values())
    return _within(pixel, FRAME_MARGIN) and not covered
