"""A scanned mesh's depth and mask in a photograph, from a fraction of its pixels' rays."""

import numpy as np
from scipy import ndimage

from mvstride.scenes.camera import Camera
from mvstride.scenes.mesh import Mesh
from mvstride.scenes.visibility import Frame

# Pixels between the first rays. A scan's mesh has no detail finer than about 2 cm, which spans more.
STRIDE = 3
# A grid point lies on a plane with its neighbours if it is off by less than this share of its depth.
FLAT = 0.004


def cast_frame(mesh: Mesh, camera: Camera) -> Frame:
    """Casts a grid of rays, and then every ray near an outline or a fold. The rest is interpolated.

    On a plane, inverse depth is linear in the pixel, so there the interpolation is exact.
    """
    rows, columns = (np.arange(-STRIDE, side + 2 * STRIDE, STRIDE) for side in (camera.height, camera.width))
    triangle, depth = mesh.cast(camera.position, camera.rays(rows[:, None], columns[None]).reshape(-1, 3))
    labels, depth = mesh.labels[triangle].reshape(len(rows), -1), depth.reshape(len(rows), -1)
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    rough = ndimage.maximum_filter(labels, 3) != ndimage.minimum_filter(labels, 3)
    for axis in (0, 1):
        rough |= np.abs(ndimage.correlate1d(inverse, [1, -2, 1], axis)) > FLAT * inverse
    rough = rough[:-1, :-1] | rough[1:, :-1] | rough[:-1, 1:] | rough[1:, 1:]

    def spread(values: np.ndarray) -> np.ndarray:
        return values[1:, 1:].repeat(STRIDE, 0).repeat(STRIDE, 1)[: camera.height, : camera.width]

    for side in (camera.height, camera.width):
        cell, step = np.divmod(np.arange(side) + STRIDE, STRIDE)
        share = (step / STRIDE).astype(np.float32)[:, None]
        inverse = (inverse[cell] * (1 - share) + inverse[cell + 1] * share).T
    depth = np.divide(1, inverse, out=np.zeros(inverse.shape, np.float32), where=inverse > 0)
    mask, exact = spread(labels).copy(), np.nonzero(spread(rough))
    triangle, depth[exact] = mesh.cast(camera.position, camera.rays(*exact))
    mask[exact] = mesh.labels[triangle]
    return Frame(camera, depth, mask)
