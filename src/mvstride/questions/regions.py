"""Regions as things: a room's centre, and the area around the one piece of furniture that defines it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mvstride.questions.geometry import Camera, Point, Thing
from mvstride.questions.references import Sight, covers
from mvstride.scenes import Region

AREAS = {
    "bed": "sleeping area",
    "sofa": "seating area",
    "dining table": "dining area",
    "desk": "work area",
    "stove": "cooking area",
    "bathtub": "bathing area",
}
ROOM = "center of the room"
# A room's middle is a vaguer point than an object's.
ROOM_REACH = 1.0
# The centre of an L-shaped room misleads: the floor must fill this much of its convex hull.
MIN_CONVEXITY = 0.95


def add_regions(
    rooms: Sequence[Region], things: list[Thing], cameras: Sequence[Camera], sights: Sequence[Sight]
) -> None:
    """Append the scene's regions to `things`, and tell each sight which of them it can locate."""
    objects = list(things)
    for category, area in AREAS.items():
        members = [i for i, thing in enumerate(objects) if covers(category, thing.category)]
        if len(members) == 1:
            for sight in sights:
                if members[0] in sight.seen:
                    sight.seen.add(len(things))
                if members[0] in sight.clear:
                    sight.regions[len(things)] = area
            things.append(replace(objects[members[0]], category=area, front=None, sizes=None, region=True))
    for room in rooms:
        corners = np.array(room.polygon)
        if (centre := _centre(corners)) is None:
            continue
        for camera, sight in zip(cameras, sights, strict=True):
            sight.seen.add(len(things))
            ahead = abs(camera.frame.bearing(centre)) < camera.half_fov
            if ahead and camera.frame.distance(centre) >= ROOM_REACH and _inside(corners, camera.frame.at):
                sight.regions[len(things)] = ROOM
        things.append(Thing("", ROOM, centre, 0.0, ROOM_REACH, region=True))


def _centre(corners: np.ndarray) -> Point | None:
    """The centroid of a floor that is convex, or nearly."""
    origin = corners[0]
    corners = corners - origin
    following = np.roll(corners, -1, axis=0)
    cross = corners[:, 0] * following[:, 1] - corners[:, 1] * following[:, 0]
    if abs(cross.sum()) < 1e-6:
        return None
    if len(corners) > 4 or cross.min() * cross.max() < 0:
        from scipy.spatial import ConvexHull

        if abs(cross.sum()) / 2 < MIN_CONVEXITY * ConvexHull(corners).volume:
            return None
    x, y = origin + cross @ (corners + following) / (3 * cross.sum())
    return float(x), float(y)


def _inside(corners: np.ndarray, point: Point) -> bool:
    rays = (corners - point) @ (1, 1j)
    return abs(np.angle(np.roll(rays, -1) * rays.conj()).sum()) > np.pi
