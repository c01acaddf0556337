"""Triangles that belong to objects, and rays cast against them with Embree."""

from functools import cache
from typing import Any

import numpy as np
from embreex import rtcore, rtcore_scene
from embreex.mesh_construction import TriangleMesh

from mvstride.scenes.camera import Camera

# The fractional parts of multiples of these fill the unit square evenly.
SPREAD = np.array([0.7548776662466927, 0.5698402909980532])


@cache
def _device() -> Any:
    return rtcore.EmbreeDevice()


class Mesh:
    """`triangles` is (n, 3, 3). `labels[i]` is k where triangle i is part of `objects[k - 1]`, else 0."""

    def __init__(self, triangles: np.ndarray, labels: np.ndarray) -> None:
        self.triangles = np.ascontiguousarray(triangles, dtype=np.float32)
        # A ray that hits nothing reports triangle -1, which this extra entry labels as no object.
        self.labels = np.append(labels, 0).astype(np.uint16)
        first, second, third = self.triangles.transpose(1, 0, 2)
        normals = np.cross(second - first, third - first)
        self.areas = np.sqrt(np.einsum("ij,ij->i", normals, normals)) / 2
        self.normals = normals / np.maximum(2 * self.areas, 1e-20)[:, None]
        self._scene = rtcore_scene.EmbreeScene(_device())
        TriangleMesh(self._scene, self.triangles)

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each ray's first triangle and the travel to it, in lengths of its direction; a miss is -1, 0."""
        return _first(self._scene.run(*_rays(origins, directions), output=True))

    def intersect(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, ...]:
        """As `cast`, and where each ray meets its triangle, as weights of the corners, (3, n)."""
        hits = self._scene.run(*_rays(origins, directions), output=True)
        u, v = (np.where(hits["primID"] < 0, np.float32(0), hits[key]) for key in "uv")  # unset on a miss
        return *_first(hits), np.stack([1 - u - v, u, v])

    def blocked(self, origins: np.ndarray, directions: np.ndarray, reach: float) -> np.ndarray:
        """Whether each ray meets anything within `reach` lengths of its direction."""
        limits = np.full(len(directions), reach, dtype=np.float32)
        return self._scene.run(*_rays(origins, directions), dists=limits, query="OCCLUDED") != -1

    def depth_and_mask(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        triangle, depth = self.cast(camera.position, camera.all_rays())
        return depth.reshape(camera.height, -1), self.labels[triangle].reshape(camera.height, -1)

    def surface_samples(self, objects: int, count: int) -> np.ndarray:
        """`count` points spread evenly over each object's surface, (objects, count, 3)."""
        order = np.argsort(self.labels[:-1], kind="stable")
        running = np.concatenate([[0], np.cumsum(self.areas[order], dtype=float)])
        edges = running[np.searchsorted(self.labels[order], np.arange(1, objects + 2))]
        steps = np.arange(count) + 0.5
        targets = edges[:-1, None] + np.diff(edges)[:, None] * steps / count
        chosen = self.triangles[order[np.searchsorted(running[1:], targets)]]
        root, share = (steps[:, None] * SPREAD % 1).T
        root = np.sqrt(root)
        weights = np.stack([1 - root, root * (1 - share), root * share], axis=1)
        return (weights[:, None] @ chosen)[:, :, 0]


def _first(hits: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return hits["primID"], np.where(hits["primID"] < 0, np.float32(0), hits["tfar"])


def _rays(origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    directions = np.ascontiguousarray(directions, dtype=np.float32)
    origins = np.asarray(origins, dtype=np.float32)
    return np.tile(origins, (len(directions), 1)) if origins.ndim == 1 else origins, directions
