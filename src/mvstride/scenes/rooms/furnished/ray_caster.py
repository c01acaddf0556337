"""Fast pictures of furnished rooms.

Textures and normals are looked up at every pixel. Light changes slowly, so it is gathered on a coarser grid:
each point sends a few rays to the lights and a few into the room, neighbours send different ones, and their
results are averaged over each surface. That gives soft shadows, darker corners and one bounce of colour.
"""

import math
import zlib

import numpy as np

from mvstride.scenes.camera import Camera
from mvstride.scenes.mesh import SPREAD
from mvstride.scenes.rooms.furnished.film import develop, pane_light, smooth
from mvstride.scenes.rooms.furnished.home import Home
from mvstride.scenes.rooms.furnished.surfaces import Hits, Surfaces, dot, normalised
from mvstride.scenes.visibility import Frame

# The grid has about this many points, and the same rays recur in every TILE x TILE of them.
GRID_POINTS, TILE = 30_000, 4
SHADOW_RAYS, BOUNCE_RAYS = 4, 6
TAPS = ((1, 1.0), (2, 0.5))
# Light that has bounced, as a share of what the lights emit.
BOUNCED = 0.65
# In metres: a surface that is further away does not shade a point.
SHADING_REACH = 1.1
# Where a pixel on an edge is sampled again, as (down, right) from its centre.
RESAMPLES = np.array([(-0.36, -0.12), (0.08, 0.38), (0.28, -0.26)])
# So many pixels at a time stay in the processor's cache.
CHUNK = 16_384


class RayCaster:
    """A `draft` has no shadows or edge smoothing."""

    def __init__(self, home: Home, surfaces: Surfaces, draft: bool) -> None:
        self.lights, self.surfaces, self.mesh, self.draft = home.lights, surfaces, surfaces.mesh, draft
        plan = home.plan
        area = 2 * (plan.length * plan.width + (plan.length + len(home.regions) * plan.width) * plan.height)
        flux = sum(light.intensity * (4 if light.normal is None else 1) for light in home.lights)
        self.ambient = np.asarray(BOUNCED * flux / area, dtype=np.float32)[:, None]

    def render(self, camera: Camera) -> tuple[Frame, np.ndarray]:
        size = camera.height, camera.width
        stride = max(2, round(math.sqrt(camera.width * camera.height / GRID_POINTS)))
        grid = _LightGrid(self, camera, stride)
        rows, columns = np.indices(size, dtype=np.float32).reshape(2, -1)
        radiance, triangle, depth = self._shade(camera, grid, rows, columns)
        mask = self.mesh.labels[triangle].reshape(size)
        if not self.draft:
            edges = np.flatnonzero(_edges(radiance[1].reshape(size), mask))
            for down, right in RESAMPLES.tolist():
                radiance[:, edges] += self._shade(camera, grid, rows[edges] + down, columns[edges] + right)[0]
            radiance[:, edges] /= 1 + len(RESAMPLES)
        image = develop(radiance.reshape(3, *size), grid.light, zlib.crc32(camera.pose.tobytes()))
        return Frame(camera, depth.reshape(size), mask), image

    def _shade(
        self, camera: Camera, grid: "_LightGrid", rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Radiance, triangle and depth."""
        surfaces, count = self.surfaces, len(rows)
        radiance = np.empty((3, count), dtype=np.float32)
        triangle, depth = np.empty(count, dtype=np.int32), np.empty(count, dtype=np.float32)
        for part in (slice(start, start + CHUNK) for start in range(0, count, CHUNK)):
            hits = surfaces.cast(camera, camera.rays(rows[part], columns[part]))
            material = surfaces.geometry.material.take(hits.triangle)
            toward, ambient, tint = grid.at(rows[part], columns[part], hits)
            diffuse = ambient + np.maximum(dot(hits.normals, toward), 0)
            strength = np.sqrt(dot(toward, toward)) + np.float32(1e-9)
            aligned = np.maximum(dot(hits.normals, normalised(toward / strength + hits.to_eye)), 0)
            grazing = np.square(np.square(1 - np.abs(dot(hits.normals, hits.to_eye))))
            # A highlight, and the room's sheen, which is stronger at a glancing angle.
            shine = 0.45 * strength * np.exp(50 * (aligned - 1)) + ambient * (0.03 + 0.45 * grazing)
            albedo = surfaces.albedo(hits, camera.K[0, 0])
            lit = (albedo * diffuse + surfaces.gloss.take(material) * shine) * tint
            radiance[:, part] = np.where(surfaces.glows.take(material), albedo * grid.pane, lit)
            triangle[part], depth[part] = hits.triangle, hits.depth
        return radiance, triangle, depth


class _LightGrid:
    """The light at every `stride`th pixel of one view."""

    def __init__(self, caster: RayCaster, camera: Camera, stride: int) -> None:
        self.caster, self.stride = caster, stride
        self.shape = tuple(-(-(side - 1) // stride) + 1 for side in (camera.height, camera.width))
        row, column = np.indices(self.shape).reshape(2, -1)
        hits = caster.surfaces.cast(camera, camera.rays(row * stride, column * stride))
        self.cell = row % TILE * TILE + column % TILE
        self.origins = hits.points + np.float32(0.004) * hits.faces
        guides = hits.points.reshape(3, *self.shape), hits.normals.reshape(3, *self.shape)
        gathered = np.vstack([*self._direct(camera, hits), self._bounced(hits)]).reshape(9, *self.shape)
        toward, direct, bounced = smooth(gathered, *guides, TAPS, 0.04).reshape(3, 3, -1)
        self.light = direct + bounced
        tint = self.light / (self.light.mean(axis=0) + np.float32(1e-9))
        self.values = np.vstack([toward, bounced.mean(axis=0), tint, np.ones_like(tint[0])])
        self.guides = np.vstack([hits.points, hits.normals])
        self.pane = pane_light(self.light)

    def _direct(self, camera: Camera, hits: Hits) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the directions to the lights that are in sight, each times its light; and that light."""
        lights, count = self.caster.lights, SHADOW_RAYS * TILE**2
        worth = np.array(
            [
                light.intensity.mean() ** 0.5 / (9 + math.dist(light.center, camera.position) ** 2)
                for light in lights
            ]
        )
        chosen = np.searchsorted(worth.cumsum() / worth.sum(), (np.arange(count) + 0.5) / count)
        shares, spread = np.bincount(chosen), 2 * _spread(count) - 1
        # For each sample: its place, its intensity, its normal, and 1 if it shines every way.
        table = np.empty((10, count), dtype=np.float32)
        for column, (index, offset) in enumerate(zip(chosen, spread, strict=True)):
            light = lights[index]
            table[:3, column] = light.center + offset @ light.spans
            table[3:6, column] = light.intensity * TILE**2 / (math.pi * shares[index])
            table[6:, column] = (0, 0, 0, 1) if light.normal is None else (*light.normal, 0)
        toward, direct = np.zeros((2, *hits.points.shape), dtype=np.float32)
        for ray in range(SHADOW_RAYS):
            sample = table.take(ray * TILE**2 + self.cell * 7 % TILE**2, axis=1)
            way = sample[:3] - self.origins
            squared = dot(way, way)
            direction = normalised(way)
            emitted = np.maximum(sample[9] - dot(sample[6:9], direction), 0) / (squared + np.float32(1))
            facing = dot(hits.normals, direction)
            emitted *= facing > 0
            if not self.caster.draft:
                lit = np.flatnonzero(emitted)
                short = (way - np.float32(0.06) * direction)[:, lit]  # of a window's bars
                emitted[lit[self.caster.mesh.blocked(self.origins[:, lit].T.copy(), short.T, 1)]] = 0
            toward += direction * (emitted * sample[3:6].mean(axis=0))
            direct += sample[3:6] * (emitted * facing)
        return toward, direct

    def _bounced(self, hits: Hits) -> np.ndarray:
        """The room's even light, less what nearby surfaces keep off, and tinted by them."""
        caster, surfaces = self.caster, self.caster.surfaces
        if caster.draft:
            return caster.ambient * (0.8 + 0.1 * hits.normals[2] + 0.05 * hits.normals[0])
        height, angle = (_spread(BOUNCE_RAYS * TILE**2) * (2, math.tau) - (1, 0)).T
        ring = np.sqrt(1 - height**2)
        sphere = np.array([ring * np.cos(angle), ring * np.sin(angle), height], dtype=np.float32)
        total = np.zeros_like(hits.points)
        for ray in range(BOUNCE_RAYS):
            # A normal plus a point of the unit sphere is spread as a matt surface gathers light.
            direction = normalised(
                hits.faces * np.float32(1.02) + sphere.take(self.cell * BOUNCE_RAYS + ray, axis=1)
            )
            triangle, distance = caster.mesh.cast(self.origins.T.copy(), direction.T)
            albedo = surfaces.mean_albedo.take(surfaces.geometry.material.take(triangle), axis=1)
            openness = np.minimum(distance * np.float32(1 / SHADING_REACH), 1)
            total += 0.62 * openness + albedo * (0.35 + 0.45 * openness)
        return caster.ambient * total / BOUNCE_RAYS

    def at(
        self, rows: np.ndarray, columns: np.ndarray, hits: Hits
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Direct light as a vector, bounced light, and their colour: from the points round each pixel."""
        y, x = (
            (at / self.stride).clip(0, side - 1.001)
            for at, side in zip((rows, columns), self.shape, strict=True)
        )
        top, left = np.floor(y), np.floor(x)
        down, across = y - top, x - left
        corner = top.astype(np.intp) * self.shape[1] + left.astype(np.intp)
        total = np.zeros((len(self.values), len(rows)), dtype=np.float32)
        for line, share_down in ((0, 1 - down), (self.shape[1], down)):
            for step, share in enumerate((1 - across, across)):
                guide = self.guides.take(index := corner + (line + step), axis=1)
                off = dot(guide[:3] - hits.points, hits.normals)
                unlike = np.float32(1.02) - dot(guide[3:], hits.normals) + 200 * off * off
                total += self.values.take(index, axis=1) * ((share * share_down + 0.01) / (unlike * unlike))
        total /= total[7]
        return total[:3], total[3], total[4:7]


def _spread(count: int) -> np.ndarray:
    """Points that cover the unit square evenly, as does any run of them."""
    return (np.arange(count)[:, None] + 0.5) * SPREAD % 1


def _edges(brightness: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The pixels that are far brighter or darker than a neighbour, or that show another object."""
    edges, logarithm = np.zeros(mask.shape, dtype=bool), np.log(brightness + 0.05 * brightness.mean())
    across, down = (
        (np.abs(np.diff(logarithm, axis=axis)) > 0.25) | (np.diff(mask, axis=axis) != 0) for axis in (1, 0)
    )
    edges[:, 1:] |= across
    edges[:, :-1] |= across
    edges[1:] |= down
    edges[:-1] |= down
    return edges
