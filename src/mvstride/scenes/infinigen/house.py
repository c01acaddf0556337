"""A house's rooms, as far as the views show their walls, floors and ceilings."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from mvstride.scenes.box import Box
from mvstride.scenes.infinigen.names import ROOM_PART
from mvstride.scenes.scene import Region

Outline = list[tuple[float, float]]

NO_POINTS = np.empty((0, 3))
EVERYWHERE = Box(np.eye(3), np.full(3, -np.inf), np.full(3, np.inf))
# A wall's points include the reveals of its windows and doors.
WALL_DEPTH = 0.16


@dataclass
class Room:
    """`name` is like `dining-room_0/0`. The rest are the world points seen on each part."""

    name: str
    wall: np.ndarray
    floor: np.ndarray
    ceiling: np.ndarray

    @cached_property
    def seen(self) -> Box:
        return Box.around(np.concatenate([self.wall, self.floor, self.ceiling]), np.eye(3))

    @cached_property
    def limits(self) -> Box:
        """The bounds of what was seen, open on each side where no wall, floor or ceiling closes them."""
        bounds = np.array([EVERYWHERE.low, EVERYWHERE.high])
        for side, (face, flat) in enumerate([(self.seen.low, self.floor), (self.seen.high, self.ceiling)]):
            for axis in (0, 1):
                on_side = self.wall[np.abs(self.wall[:, axis] - face[axis]) < WALL_DEPTH]
                # A wall that merely runs out of view here covers little of this side's length.
                if len(np.unique(np.floor(on_side[:, 1 - axis] * 10))) > 8:
                    bounds[side, axis] = np.median(on_side[:, axis])
            if len(flat):
                bounds[side, 2] = np.median(flat[:, 2])
        return Box(np.eye(3), *bounds)

    def region(self, exported: Outline | None) -> Region | None:
        """None for a room that is only glimpsed through a door, or whose outline is unknown."""
        flats = np.concatenate([self.floor, self.ceiling])[:, :2]
        if len(np.unique(np.floor(flats * 2), axis=0)) < 12 or not (
            outline := exported or self._rectangle(flats)
        ):
            return None
        return Region(category=self.name.rpartition("_")[0].replace("-", " "), polygon=outline)

    def _rectangle(self, flats: np.ndarray) -> Outline | None:
        """The outline, if four walls were seen, no other, and floor or ceiling nearly all the way between."""
        low, high = self.limits.low[:2], self.limits.high[:2]
        if not np.isfinite([low, high]).all() or (high - low).min() < 1:
            return None
        off_side = (
            np.abs(np.hstack([self.wall[:, :2] - low, self.wall[:, :2] - high])).min(axis=1) > WALL_DEPTH
        )
        cells = np.ceil((high - low) / 0.25).astype(int)
        covered = np.histogram2d(flats[:, 0], flats[:, 1], cells, np.column_stack([low, high]))[0] > 0
        if off_side.mean() > 0.02 or ndimage.binary_fill_holes(covered).mean() < 0.8:
            return None
        (x0, y0), (x1, y1) = low.round(3).tolist(), high.round(3).tolist()
        return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def find_rooms(points: dict[str, np.ndarray]) -> list[Room]:
    """The rooms among the points seen on each named object."""
    parts: dict[str, dict[str, np.ndarray]] = defaultdict(
        lambda: dict.fromkeys(("wall", "floor", "ceiling"), NO_POINTS)
    )
    for name, cloud in points.items():
        if (match := ROOM_PART.fullmatch(name)) and len(cloud):
            parts[match["room"]][match["part"]] = cloud
    return [Room(name, **clouds) for name, clouds in parts.items()]


def limits_around(point: np.ndarray, rooms: list[Room]) -> Box:
    """The limits of the room that `point` is in. If that is in doubt, the larger room's."""
    holding = [room for room in rooms if room.seen.holds(point[None], 0.25)[0]]
    return max(holding, key=lambda room: room.seen.size.prod()).limits if holding else EVERYWHERE
