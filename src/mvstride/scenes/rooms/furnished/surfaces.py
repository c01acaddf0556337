"""A furnished scene's triangles, and what a ray finds where it meets one. Both renderers draw from this.

Arrays hold one coordinate to a row, (3, n), which is far faster than one point to a row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mvstride.scenes.camera import Camera
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.rooms.furnished.geometry import Geometry, model_of
from mvstride.scenes.rooms.furnished.textures import GAMMA
from mvstride.scenes.rooms.shapes import Placed

# No real surface is quite black or quite white.
DARKEST, BRIGHTEST = 0.012, 0.88


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", a, b)


def normalised(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(dot(vectors, vectors) + np.float32(1e-20))


class Hits(NamedTuple):
    """Where rays from a camera meet the scene. Both kinds of normal are turned towards the camera."""

    triangle: np.ndarray
    depth: np.ndarray
    points: np.ndarray
    to_eye: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    weights: np.ndarray
    """Of the triangle's three corners."""


class Surfaces:
    def __init__(self, shell: Geometry, things: Sequence[Placed]) -> None:
        pieces = [shell, *(model_of(t).at(t.x, t.y, t.z, t.heading) for t in things)]
        self.geometry = whole = Geometry.joined(pieces)
        self.mesh = Mesh(
            whole.triangles, np.repeat(np.arange(len(pieces)), [len(p.triangles) for p in pieces])
        )
        materials = whole.materials
        textures = list(dict.fromkeys(material.texture for material in materials))
        starts = dict(zip(textures, np.cumsum([0, *(len(t.mipmaps) for t in textures)]), strict=False))
        self._texels = np.concatenate([texture.mipmaps for texture in textures])
        self._starts = np.array([starts[material.texture] for material in materials], dtype=np.int32)
        self._sides = np.array([material.texture.image.width for material in materials], dtype=np.int32)
        self._colours = np.array([material.linear for material in materials], dtype=np.float32).T.copy()
        self.gloss = np.array([material.gloss for material in materials], dtype=np.float32)
        self.glows = np.array([material.glows for material in materials])
        means = np.array([material.texture.mean for material in materials], dtype=np.float32).T
        self.mean_albedo = DARKEST + (BRIGHTEST - DARKEST) * self._colours * means
        """Of each material."""

    def cast(self, camera: Camera, rays: np.ndarray) -> Hits:
        triangle, depth, weights = self.mesh.intersect(camera.position, rays)
        along = np.ascontiguousarray(rays.T)
        to_eye = -normalised(along)
        faces = np.ascontiguousarray(self.mesh.normals.take(triangle, axis=0).T)
        corners = np.ascontiguousarray(self.geometry.normals.take(triangle, axis=0).reshape(-1, 9).T)
        normals = normalised(corners[:3] * weights[0] + corners[3:6] * weights[1] + corners[6:] * weights[2])
        side = np.copysign(np.float32(1), dot(faces, to_eye))
        points = along * depth + camera.position.astype(np.float32)[:, None]
        return Hits(triangle, depth, points, to_eye, faces * side, normals * side, weights)

    def albedo(self, hits: Hits, focal: float) -> np.ndarray:
        """In linear light, from the mipmap whose texels are about as large as a pixel."""
        material = self.geometry.material.take(hits.triangle)
        corners = np.ascontiguousarray(self.geometry.uv.take(hits.triangle, axis=0).reshape(-1, 6).T)
        (du1, dv1), (du2, dv2) = corners[2:4] - corners[:2], corners[4:] - corners[:2]
        slant = np.maximum(dot(hits.faces, hits.to_eye), np.float32(0.02))
        density = np.abs(du1 * dv2 - du2 * dv1) / (
            2 * self.mesh.areas.take(hits.triangle) * slant + np.float32(1e-12)
        )
        full = self._sides.take(material)
        texels = np.sqrt(density) * hits.depth * full.astype(np.float32) * np.float32(1.3 / focal)
        side = np.maximum(full >> np.log2(texels.clip(1, 4096)).astype(np.int32), 1)
        start = self._starts.take(material) + (full * full - side * side) // 3 * 4
        uv = corners[:2] * hits.weights[0] + corners[2:4] * hits.weights[1] + corners[4:] * hits.weights[2]
        at = uv * side.astype(np.float32) - np.float32(0.5)
        whole = np.floor(at)
        (across, down), (column, row), last = at - whole, whole.astype(np.int32), side - 1
        colour = np.zeros((3, len(side)), dtype=np.float32)
        for step_down, share_down in enumerate((1 - down, down)):
            line = start + (row + step_down & last) * side
            for step, share in enumerate((1 - across, across)):
                texel = self._texels.take(line + (column + step & last)).view(np.uint8).reshape(-1, 4)
                colour += np.ascontiguousarray(texel.T[:3]) * (share * share_down)
        linear = (colour * np.float32(1 / 255)) ** np.float32(GAMMA) * self._colours.take(material, axis=1)
        return np.float32(DARKEST) + np.float32(BRIGHTEST - DARKEST) * linear
