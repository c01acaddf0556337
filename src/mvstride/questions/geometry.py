"""Ground-plane geometry. Every angle is in degrees, clockwise seen from above, so positive means right."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvstride.scenes import SceneObject, View

Point = tuple[float, float]

SECTOR = 45
# A box or a front that leans more than this has no height, length or facing worth asking for.
MAX_LEAN = 10
# A footprint plainly has a long side if that exceeds the short one by this factor, and by so many metres.
OBLONG, OBLONG_MARGIN = 1.25, 0.15
# What stands on the floor has its base at most this high.
OFF_THE_FLOOR = 0.15
# A flat thing is thinner than so many metres, and than this share of its length and of its height.
FLAT, THIN = 0.2, 0.25


def wrap(angle: float) -> float:
    """The same direction, in [-180, 180)."""
    return (angle + 180) % 360 - 180


def azimuth(start: Point, end: Point) -> float:
    """The direction from `start` to `end`, from +y."""
    return math.degrees(math.atan2(end[0] - start[0], end[1] - start[1]))


def sector(angle: float, margin: float = 0) -> int | None:
    """The nearest multiple of 45, in [-180, 180), or None if `angle` is within `margin` of a border."""
    nearest = round(angle / SECTOR) * SECTOR
    return int(wrap(nearest)) if abs(angle - nearest) <= SECTOR / 2 - margin else None


def spoken(category: str) -> str:
    """ "Coffee_Table" as "coffee table". Short words in capitals, such as "TV", stay so."""
    words = category.replace("_", " ").split()
    return " ".join(word if word.isupper() and len(word) < 3 else word.lower() for word in words)


class Frame(NamedTuple):
    """A place and a heading on the ground. Its own coordinates are (right, ahead)."""

    at: Point
    heading: float

    def inward(self, point: Point) -> Point:
        x, y = point[0] - self.at[0], point[1] - self.at[1]
        sin, cos = math.sin(math.radians(self.heading)), math.cos(math.radians(self.heading))
        return x * cos - y * sin, x * sin + y * cos

    def outward(self, right: float, ahead: float) -> Point:
        sin, cos = math.sin(math.radians(self.heading)), math.cos(math.radians(self.heading))
        return self.at[0] + right * cos + ahead * sin, self.at[1] - right * sin + ahead * cos

    def bearing(self, point: Point) -> float:
        return wrap(azimuth(self.at, point) - self.heading)

    def distance(self, point: Point) -> float:
        return math.dist(self.at, point)


@dataclass(frozen=True, slots=True)
class Camera:
    """A view's pose against gravity, so that a pan has no pitch and a climb is no step forward."""

    frame: Frame
    z: float
    tilt: float
    roll: float
    lens: tuple[float, float, float, float]
    """fx, fy, cx and cy, for an image of 1000 by 1000."""
    aspect: float
    axes: tuple[tuple[float, ...], ...]
    """Right, down and forward, in the world."""

    @classmethod
    def of(cls, view: View, floor: float) -> "Camera":
        right, down, forward, (x, y, z) = zip(*view.camera_to_world[:3], strict=True)
        (fx, _, cx), (_, fy, cy), _ = view.K
        across, along = 1000 / view.width, 1000 / view.height
        return cls(
            frame=Frame((x, y), azimuth((0, 0), forward[:2])),
            z=z - floor,
            tilt=math.degrees(math.atan2(forward[2], math.hypot(*forward[:2]))),
            roll=math.degrees(math.atan2(-right[2], -down[2])),
            lens=(fx * across, fy * along, cx * across, cy * along),
            aspect=view.width / view.height,
            axes=(right, down, forward),
        )

    def xyz(self, thing: "Thing") -> tuple[float, ...]:
        """The thing's centre along the camera's own axes."""
        return self._local(thing.at, thing.z)

    def pixel(self, at: Point, height: float) -> Point | None:
        """Where a point falls, with the image from 0 to 1000 both ways. None behind the camera."""
        (x, y, z), (fx, fy, cx, cy) = self._local(at, height), self.lens
        return (cx + fx * x / z, cy + fy * y / z) if z > 0 else None

    def _local(self, at: Point, height: float) -> tuple[float, ...]:
        x, y, z = at[0] - self.frame.at[0], at[1] - self.frame.at[1], height - self.z
        return tuple(a * x + b * y + c * z for a, b, c in self.axes)


@dataclass(frozen=True, slots=True)
class Thing:
    """An object or a region: anything that a question can name. Heights are above the floor."""

    id: str
    category: str
    at: Point
    z: float
    reach: float
    """No direction is asked to or from a point nearer to the centre than this."""
    error: float = 0.0
    front: float | None = None
    sizes: dict[str, float] | None = None
    """height, length (the longer horizontal side) and top, where the box can be trusted."""
    region: bool = False
    gaze: tuple[float, float] | None = None
    """Where a person's body and face point. One who looks aside has no `front`: it could mean either."""
    width: float = 0.0
    axis: float = 0.0
    """The shorter horizontal side, and the way that the longer one runs. They hold where `sizes` do."""

    @property
    def oblong(self) -> bool:
        return 2 * self.reach >= max(OBLONG * self.width, self.width + OBLONG_MARGIN)

    @property
    def raised(self) -> bool:
        """Whether it hangs or stands on something. Without sizes, a centre above 1 m counts as that."""
        return self.sizes["top"] - self.sizes["height"] > OFF_THE_FLOOR if self.sizes else self.z > 1

    @property
    def flat(self) -> bool:
        """Whether it is an upright sheet, like a door or a painting."""
        return self.width < min(FLAT, THIN * 2 * self.reach, THIN * (self.sizes or {}).get("height", 0))

    @property
    def broad(self) -> bool:
        """Whether its longer side runs across its front, so that the shorter one is its depth."""
        return self.front is not None and 45 < abs(wrap(self.axis - self.front)) < 135

    def lies_across(self, start: Point, end: Point) -> bool:
        """Whether the straight way between two points runs through its footprint."""
        (x1, y1), (x2, y2) = map(Frame(self.at, self.axis).inward, (start, end))
        across, along = self.width / 2, self.reach
        if min(x1, x2) > across or max(x1, x2) < -across or min(y1, y2) > along or max(y1, y2) < -along:
            return False
        return abs(x1 * y2 - x2 * y1) <= across * abs(y2 - y1) + along * abs(x2 - x1)

    def gap(self, other: "Thing") -> float:
        """Between the closest points of two upright boxes that do not cross."""
        heights = sum((thing.sizes or {})["height"] for thing in (self, other))
        level = min(self._to_corners_of(other), other._to_corners_of(self))
        return math.hypot(level, max(abs(self.z - other.z) - heights / 2, 0))

    def _to_corners_of(self, other: "Thing") -> float:
        own, its = Frame(self.at, self.axis), Frame(other.at, other.axis)
        corners = (its.outward(x * other.width / 2, y * other.reach) for x in (-1, 1) for y in (-1, 1))
        return min(
            math.hypot(max(abs(x) - self.width / 2, 0), max(abs(y) - self.reach, 0))
            for x, y in map(own.inward, corners)
        )

    @classmethod
    def of(cls, item: SceneObject, floor: float) -> "Thing":
        x, y, z = item.center
        upright = int(np.argmax([abs(component) for component in item.rotation[2]]))
        (width, _), (length, long) = sorted((side, i) for i, side in enumerate(item.size) if i != upright)
        axis = azimuth((0, 0), (item.rotation[0][long], item.rotation[1][long]))
        sizes = front = gaze = None
        if item.size_trusted and abs(item.rotation[2][upright]) >= math.cos(math.radians(MAX_LEAN)):
            height = item.size[upright]
            sizes = {"height": height, "length": length, "top": z - floor + height / 2}
        if item.front is not None and abs(item.front[2]) <= math.sin(math.radians(3 * MAX_LEAN)):
            front = azimuth((0, 0), item.front[:2])
        if front is not None and item.gaze is not None:
            gaze = front, azimuth((0, 0), item.gaze[:2])
            front = front if abs(wrap(gaze[1] - front)) <= MAX_LEAN else None
        place = (x, y), z - floor, length / 2, item.center_error
        return cls(item.id, spoken(item.category), *place, front, sizes, gaze=gaze, width=width, axis=axis)
