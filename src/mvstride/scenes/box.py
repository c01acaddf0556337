"""Oriented boxes, as the readers build them before they become objects."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mvstride.scenes.scene import CORNER_SIGNS, SceneObject
from mvstride.scenes.writing import rounded

# No piece of furniture is longer, in metres.
LARGEST_SIDE = 8.0


def about_z(angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def tightest_turn(points: np.ndarray) -> np.ndarray:
    """The turn about Z whose box fits `points` best. The world's axes win unless they are clearly worse.

    Two seen faces of a box fit a diagonal rectangle as well as the true one, and furniture follows walls.
    """
    angles = np.radians(np.arange(180))
    plan = points[:: max(1, len(points) // 4000), :2]
    extents = np.ptp(plan @ np.array([np.cos(angles), np.sin(angles)]), axis=0) + 0.05
    areas = extents[:90] * extents[90:]
    return about_z(angles[areas.argmin()] if areas.min() < 0.85 * areas[0] else 0)


@dataclass(frozen=True)
class Box:
    """From `low` to `high` along the columns of `rotation`."""

    rotation: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray, rotation: np.ndarray) -> Self:
        local = points @ rotation
        return cls(rotation, local.min(axis=0), local.max(axis=0))

    @classmethod
    def of_obb(cls, obb: dict[str, Any]) -> Self:
        """As ScanNet++ and ARKitScenes store a box: each triple of `normalizedAxes` is one axis."""
        rotation = np.reshape(obb["normalizedAxes"], (3, 3)).T
        center, half = np.array(obb["centroid"]) @ rotation, np.array(obb["axesLengths"]) / 2
        return cls(rotation, center - half, center + half)

    @property
    def size(self) -> np.ndarray:
        return self.high - self.low

    @property
    def center(self) -> np.ndarray:
        return self.at(np.full(3, 0.5))

    @property
    def corners(self) -> np.ndarray:
        return self.at((CORNER_SIGNS + 1) / 2)

    def at(self, shares: np.ndarray) -> np.ndarray:
        """World points, given as shares of the way from `low` to `high`."""
        return (self.low + shares * self.size) @ self.rotation.T

    def holds(self, points: np.ndarray, margin: float) -> np.ndarray:
        local = points @ self.rotation
        return ((local > self.low - margin) & (local < self.high + margin)).all(axis=1)

    def upright(self) -> "Box":
        """The same box with its axes renamed, so that the third is the one that points most nearly up."""
        vertical = int(np.abs(self.rotation[2]).argmax())
        first = self.rotation[:, 1 if vertical == 0 else 0]
        up = self.rotation[:, vertical] * np.sign(self.rotation[2, vertical])
        return Box.around(self.corners, np.column_stack([first, np.cross(up, first), up]))

    def as_object(self, **fields: Any) -> SceneObject:
        size = rounded(np.maximum(self.size, 1e-3), 4)
        return SceneObject(
            center=rounded(self.center, 4), size=size, rotation=rounded(self.rotation), **fields
        )
