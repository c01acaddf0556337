"""Boxes and fronts from depth maps and masks alone, each with a measure of what is unknown.

Views show only some of an object. But every pixel also proves that the space in front of it is empty, which
limits how much more of the object there can be.
"""

import math
from collections.abc import Sequence

import numpy as np

from mvstride.scenes.box import Box
from mvstride.scenes.visibility import SAMPLES_PER_OBJECT, Frame

STEP = 0.025
POINTS_PER_VIEW = 20_000
# The fractional parts of multiples of these fill the unit cube evenly.
_FILL = (np.arange(1, 3001)[:, None] * [0.8191725133961645, 0.6710436067037893, 0.5497004779019703]) % 1


def seen_points(frames: Sequence[Frame], label: int) -> np.ndarray:
    """World points on the surface that `label` marks, at most about `POINTS_PER_VIEW` from each view."""
    clouds = []
    for frame in frames:
        pixels = np.flatnonzero(frame.mask == label)
        rows, columns = np.divmod(pixels[:: max(1, len(pixels) // POINTS_PER_VIEW) | 1], frame.camera.width)
        clouds.append(frame.camera.unproject(rows, columns, frame.depth))
    return np.concatenate(clouds)


def spike_height(points: np.ndarray) -> float | None:
    """Where the body ends, if hair-thin spikes rise far above it: a flaw of some generated meshes."""
    cells = np.unique(np.floor(points / 0.05).astype(int), axis=0)
    levels, areas = np.unique(cells[:, 2], return_counts=True)
    top = (levels[areas > 0.04 * areas.max()].max() + 1) * 0.05
    return top if points[:, 2].max() > top + 0.6 else None


def ruled_out(points: np.ndarray, frames: Sequence[Frame], label: int) -> np.ndarray:
    """Whether some view shows each point to be no part of `label`: empty, or another thing's surface."""
    result = np.zeros(len(points), dtype=bool)
    for frame in frames:
        inside, pixel, depth = frame.camera.project(points)
        shown, own = frame.depth.ravel()[pixel], frame.mask.ravel()[pixel] == label
        result |= inside & (shown > 0) & (depth < shown + np.where(own, -0.03 - 0.01 * shown, 0.02))
    return result


def outer_limit(seen: Box, points: np.ndarray, frames: Sequence[Frame], label: int, room: Box) -> Box:
    """How far the object may go on past each face of the box around its seen `points`.

    The points next to a face move outwards until nearly all have met empty space or the room's bounds.
    """
    local = points @ seen.rotation
    reach = np.arange(1, math.ceil(min(3, max(0.5, 2 * seen.size.max())) / STEP) + 1) * STEP
    slack = np.zeros((2, 3))
    for side, (sign, face) in enumerate([(-1, seen.low), (1, seen.high)]):
        for axis in range(3):
            inset = np.abs(local[:, axis] - face[axis])
            near = local[inset < inset.min() + max(0.05, 0.05 * seen.size[axis])]
            probes = np.repeat(near[:: math.ceil(len(near) / 60), None], len(reach), axis=1)
            probes[..., axis] = face[axis] + sign * reach
            world = probes.reshape(-1, 3) @ seen.rotation.T
            stopped = (ruled_out(world, frames, label) | ~room.holds(world, 0)).reshape(-1, len(reach))
            slack[side, axis] = STEP * (np.maximum.accumulate(stopped, axis=1).mean(axis=0) < 0.9).sum()
    return Box(seen.rotation, seen.low - slack[0], seen.high + slack[1])


def body_samples(limit: Box, points: np.ndarray, frames: Sequence[Frame], label: int) -> np.ndarray:
    """Points throughout whatever part of `limit` the object may fill, for measuring how much of it shows."""
    filled = limit.at(_FILL)
    filled = filled[~ruled_out(filled, frames, label)]
    pool = filled if len(filled) >= 24 else points
    return pool[np.arange(SAMPLES_PER_OBJECT) * len(pool) // SAMPLES_PER_OBJECT]


def towards_cameras(normal: np.ndarray, points: np.ndarray, positions: np.ndarray) -> np.ndarray | None:
    """`normal` or its opposite: the side from which a thing on a wall is seen, if the cameras agree."""
    along, cameras = points @ normal, positions @ normal
    ahead, behind = cameras.max() > along.max() + 0.2, cameras.min() < along.min() - 0.2
    return None if ahead == behind else normal if ahead else -normal
