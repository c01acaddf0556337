"""Pinhole geometry: between pixels, rays and world points."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mvstride.scenes.scene import View

# Points nearer to a camera's plane than this, in metres, are behind it.
NEAR = 1e-3


@dataclass(frozen=True)
class Camera:
    K: np.ndarray
    pose: np.ndarray
    width: int
    height: int

    @classmethod
    def of(cls, view: View) -> Self:
        return cls(np.array(view.K), view.pose, view.width, view.height)

    @property
    def position(self) -> np.ndarray:
        return self.pose[:3, 3]

    def resized(self, width: int, height: int) -> "Camera":
        scale = np.array([[width / self.width], [height / self.height], [1]])
        return Camera(self.K * scale, self.pose, width, height)

    def at_most(self, side: int) -> "Camera":
        """The same camera with an image whose longer side does not exceed `side`."""
        scale = min(1, side / max(self.width, self.height))
        return self.resized(max(1, round(self.width * scale)), max(1, round(self.height * scale)))

    def turned(self, quarters: int) -> "Camera":
        """The camera whose image is this one's, turned anticlockwise by so many right angles."""
        if not quarters:
            return self
        (fx, _, cx), (_, fy, cy), _ = self.K
        K = np.array([[fy, 0, cy], [0, fx, self.width - cx], [0, 0, 1]])
        pose = self.pose[:, [1, 0, 2, 3]] * (1, -1, 1, 1)
        return Camera(K, pose, self.height, self.width).turned(quarters - 1)

    def rays(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """World directions through pixels' centres, (..., 3). Travel along one is planar depth."""
        (fx, _, cx), (_, fy, cy), _ = self.K
        right, down, forward = self.pose[:3, :3].T
        across = ((columns + 0.5 - cx) / fx)[..., None] * right
        along = ((rows + 0.5 - cy) / fy)[..., None] * down + forward
        return across.astype(np.float32) + along.astype(np.float32)

    def all_rays(self) -> np.ndarray:
        """`rays` of every pixel, row by row, (height * width, 3)."""
        return self.rays(np.arange(self.height)[:, None], np.arange(self.width)[None]).reshape(-1, 3)

    def unproject(self, rows: np.ndarray, columns: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """The world points that these pixels of a depth map show."""
        return self.position + self.rays(rows, columns) * depth[rows, columns][..., None]

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For (n, 3) points: whether each is in the frame, its flat pixel index (0 if not), and its depth."""
        matrix = self.K @ self.pose[:3, :3].T
        x, y, depth = matrix @ points.T - (matrix @ self.position)[:, None]
        inside = (depth > NEAR) & (x >= 0) & (y >= 0) & (x < self.width * depth) & (y < self.height * depth)
        scale = inside / np.maximum(depth, NEAR)
        columns = np.minimum((x * scale).astype(np.intp), self.width - 1)
        rows = np.minimum((y * scale).astype(np.intp), self.height - 1)
        return inside, rows * self.width + columns, depth


def resized_map(values: np.ndarray, camera: Camera) -> np.ndarray:
    """A depth map or a mask at the size of `camera`'s image. Each pixel takes the value under its centre."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(values.shape[:2], (camera.height, camera.width), strict=True)
    )
    return values[rows][:, columns]


def intrinsics(width: int, height: int, field_of_view: float) -> np.ndarray:
    """K of a centred camera with square pixels and this horizontal field of view, in degrees."""
    focal = round(width / 2 / math.tan(math.radians(field_of_view) / 2), 4)
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def upright_poses(positions: np.ndarray, headings: np.ndarray, tilt: float) -> np.ndarray:
    """Poses without roll, (n, 4, 4). Radians: heading anticlockwise from +X, tilt above the horizon."""
    cos, sin = np.cos(headings), np.sin(headings)
    poses = np.zeros((len(positions), 4, 4))
    poses[:, 0, 0], poses[:, 1, 0] = sin, -cos
    for column, (level, rise) in enumerate(
        [(math.sin(tilt), -math.cos(tilt)), (math.cos(tilt), math.sin(tilt))], start=1
    ):
        poses[:, 0, column], poses[:, 1, column], poses[:, 2, column] = cos * level, sin * level, rise
    poses[:, :3, 3], poses[:, 3, 3] = positions, 1
    return poses
