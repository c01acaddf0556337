"""What each view shows of each object and of the other views, from depth maps and instance masks.

Every source ends up here, so "visible" means the same for all of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mvstride.scenes.camera import Camera
from mvstride.scenes.scene import Sighting

SAMPLES_PER_OBJECT = 192
SAMPLES_PER_VIEW = 576


@dataclass(frozen=True)
class Frame:
    """A camera with its planar depth (metres, 0 unknown) and its mask (n is `objects[n - 1]`, 0 none)."""

    camera: Camera
    depth: np.ndarray
    mask: np.ndarray
    sightings: dict[str, Sighting] | None = None
    """Where they do not follow from the mask."""

    @classmethod
    def of_depth(cls, camera: Camera, depth: np.ndarray) -> "Frame":
        """A frame without objects."""
        return cls(camera, depth, np.zeros(depth.shape, np.uint8), {})


def sightings(frame: Frame, ids: Sequence[str], samples: np.ndarray) -> dict[str, Sighting]:
    """Each object that has a pixel in `frame`. `samples` are points on the objects, (objects, n, 3).

    A sample is hidden when its pixel shows something else, nearer. An object never hides itself.
    """
    if not ids:
        return {}
    inside, pixel, depth = (
        a.reshape(samples.shape[:2]) for a in frame.camera.project(samples.reshape(-1, 3))
    )
    shown = frame.depth.ravel()[pixel]
    other = frame.mask.ravel()[pixel] != np.arange(1, len(ids) + 1)[:, None]
    hidden = inside & other & (shown > 0) & (shown < 0.98 * depth - 0.02)
    framed, covered = inside.sum(axis=1).tolist(), hidden.sum(axis=1).tolist()
    pixels = np.bincount(frame.mask.ravel(), minlength=len(ids) + 1)[1:].tolist()
    found = {}
    for index, extent in enumerate(ndimage.find_objects(frame.mask, len(ids))):
        if extent is not None:
            rows, columns = extent
            found[ids[index]] = Sighting(
                box=(columns.start, rows.start, columns.stop, rows.stop),
                pixels=pixels[index],
                visible=round(1 - covered[index] / framed[index], 3) if framed[index] else 0,
                truncation=round(1 - framed[index] / samples.shape[1], 3),
            )
    return found


def covisibility(frames: Sequence[Frame]) -> list[list[float]]:
    """[i][j]: of frame i's pixels with a known depth, the share whose surface frame j shows too."""
    clouds = [grid_points(frame) for frame in frames]
    sizes = [len(cloud) for cloud in clouds]
    points, owner = np.concatenate(clouds), np.repeat(np.arange(len(frames)), sizes)
    shares = np.empty((len(frames), len(frames)))
    for column, frame in enumerate(frames):
        inside, pixel, depth = frame.camera.project(points)
        same_surface = inside & (np.abs(frame.depth.ravel()[pixel] - depth) < 0.03 + 0.03 * depth)
        shares[:, column] = np.bincount(owner[same_surface], minlength=len(frames)) / np.maximum(sizes, 1)
    np.fill_diagonal(shares, 1)
    return shares.round(3).tolist()


def grid_points(frame: Frame) -> np.ndarray:
    """World points of the frame's surfaces, spread evenly over the image."""
    step = max(1, round(math.sqrt(frame.depth.size / SAMPLES_PER_VIEW)))
    rows, columns = np.nonzero(frame.depth[step // 2 :: step, step // 2 :: step])
    return frame.camera.unproject(rows * step + step // 2, columns * step + step // 2, frame.depth)
