"""Pictures of a room. Without a headlamp, a point looks the same from every camera."""

import numpy as np

from mvstride.scenes.camera import Camera
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.rooms.layout import FloorPlan
from mvstride.scenes.visibility import Frame

FLOOR_CELL = 0.02
# Where a pixel on an edge is sampled again, as (down, right) from its centre.
SUBPIXELS = np.array([(-0.375, -0.125), (-0.125, 0.375), (0.375, 0.125), (0.125, -0.375)])


class Renderer:
    """`paints` is each triangle's (red, green, blue, glows). A `draft` has no shadows or smoothing."""

    def __init__(self, room: FloorPlan, mesh: Mesh, paints: np.ndarray, draft: bool, headlamp: bool) -> None:
        self.mesh, self.draft, self.headlamp = mesh, draft, headlamp
        self.extent = np.array([room.length, room.width, room.height], dtype=np.float32)[:, None]
        lamp = room.things[-1]
        bulb = [lamp.x, lamp.y, min(lamp.z, room.height - 0.4) - 0.05]
        self.light = np.array(bulb, dtype=np.float32)[:, None]
        x, y, z = normals = np.ascontiguousarray(mesh.normals.T)
        # Faces at right angles always differ in ambient light, so edges show even in shadow.
        ambient = 0.66 + 0.1 * np.abs(z) + 0.07 * np.abs(x) - 0.02 * y
        glows = paints[:, 3]
        self.surfaces = np.vstack([normals, ambient, glows, paints[:, :3].T * 255])
        self.looks = self.surfaces.T @ np.array([1, 2, 4, 0, 0, 0.11, 0.13, 0.17], dtype=np.float32)
        self.floor_light = _floor_light(room)

    def render(self, camera: Camera) -> tuple[Frame, np.ndarray]:
        rays, size = camera.all_rays(), (camera.height, camera.width)
        triangle, depth = self.mesh.cast(camera.position, rays)
        colours = self._shade(camera, rays, triangle, depth)
        if not self.draft:
            rows, columns = np.nonzero(_edges(self.looks[triangle].reshape(size)))
            rays = camera.rays(rows + SUBPIXELS[:, :1], columns + SUBPIXELS[:, 1:]).reshape(-1, 3)
            samples = self._shade(camera, rays, *self.mesh.cast(camera.position, rays))
            colours[:, rows * camera.width + columns] = samples.reshape(3, len(SUBPIXELS), -1).mean(axis=1)
        image = np.stack(np.minimum(colours, 255).astype(np.uint8), axis=-1).reshape(*size, 3)
        return Frame(camera, depth.reshape(size), self.mesh.labels[triangle].reshape(size)), image

    def _shade(self, camera: Camera, rays: np.ndarray, triangle: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Colours from 0 to 255 or so, (3, n). One coordinate to a row is far faster than one point."""
        surface = self.surfaces.take(triangle, axis=1)
        normals, ambient, glows, paint = surface[:3], surface[3], surface[4], surface[5:]
        if self.headlamp:  # an inverse square, as a screen's gamma shows it, falls about like this
            lengths = np.linalg.norm(rays, axis=1)
            facing = np.abs(np.einsum("ij,ji->j", normals, rays)) / lengths
            return paint * ((0.85 + 0.15 * facing) * 1.6 / (1 + 0.6 * depth * lengths))
        points = np.ascontiguousarray(rays.T) * depth + camera.position.astype(np.float32)[:, None]
        to_light = self.light - points
        distance = np.sqrt(np.einsum("ij,ij->j", to_light, to_light))
        direct = np.maximum(np.einsum("ij,ij->j", normals, to_light), 0) / (distance * (1.9 + 0.3 * distance))
        if not self.draft:
            lit = np.flatnonzero((direct > 0) & (to_light[2] > 0))  # The lamp casts no shadow of itself.
            direct[lit[self.mesh.blocked(self.light[:, 0], -to_light[:, lit].T, 0.995)]] *= 0.3
        # Corners are darker: nearness to each pair of walls that the surface does not itself face.
        nearness = np.float32(0.03) / (np.abs(np.minimum(points, self.extent - points)) + np.float32(0.2))
        light = (ambient + direct) * (1 - np.einsum("ij,ij->j", nearness, 1 - np.abs(normals)))
        low = np.flatnonzero(points[2] < 0.02)
        cells = (points[:2, low] * (1 / FLOOR_CELL)).astype(np.intp)
        light[low] *= self.floor_light.take(cells[0] * self.floor_light.shape[1] + cells[1], mode="clip")
        return paint * (light + glows * (1 - light))


def _floor_light(room: FloorPlan) -> np.ndarray:
    """How much light reaches each cell of the floor: soft shade under whatever stands on it."""
    bounds = np.array([thing.bounds for thing in room.things if thing.z == 0 and thing.model.size[2] > 0.1])
    profiles = []
    for axis, side in enumerate((room.length, room.width)):
        at = np.arange(0, side + 2 * FLOOR_CELL, FLOOR_CELL)
        within = np.minimum(at - bounds[:, 2 * axis, None], bounds[:, 2 * axis + 1, None] - at)
        profiles.append(np.clip(0.5 + within / 0.28, 0, 1).astype(np.float32))
    return 1 / (1 + 0.55 * (profiles[0].T @ profiles[1]))


def _edges(looks: np.ndarray) -> np.ndarray:
    """The pixels that look unlike a neighbour."""
    edges = np.zeros(looks.shape, dtype=bool)
    across, down = np.abs(np.diff(looks, axis=1)) > 0.05, np.abs(np.diff(looks, axis=0)) > 0.05
    edges[:, 1:] |= across
    edges[:, :-1] |= across
    edges[1:] |= down
    edges[:-1] |= down
    return edges
