"""What a view shows of boxed objects, going by its measured depth. This serves scenes that have no masks."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from mvstride.errors import UserError
from mvstride.scenes.camera import NEAR, Camera, resized_map
from mvstride.scenes.importing import reading
from mvstride.scenes.scene import CORNER_SIGNS, SceneObject, Sighting
from mvstride.scenes.visibility import Frame, grid_points

# Rays are cast at no more than this many pixels along an image's longer side.
CAST_SIDE = 320
# A surface belongs to a box that it misses, along the ray, by no more than these metres and share of depth.
SLACK, DEPTH_SLACK = 0.04, 0.02
# Or in any direction, by no more than these metres.
GRAZE = 0.02
# In metres. What is this near the floor is the floor, unless the box is as flat as a rug.
FLOOR_BAND, RUG_HEIGHT = 0.04, 0.12
# An object that fills less than this share of the unhidden part of its box's outline may not be there at all.
LEAST_FILL = 0.1
# One that fills less than this takes its top and bottom in the image from its 3D box.
SPARSE = 0.5
# In metres. Within this of another box's top, a surface may be that box's, or something that stands on it.
BORDER = 0.1

Window = tuple[slice, slice]

_GRID = np.stack(np.meshgrid(*[np.linspace(-5 / 12, 5 / 12, 6)] * 3), axis=-1).reshape(-1, 3)
_EDGES = np.array(
    [(a, b) for a in range(8) for b in range(a) if (CORNER_SIGNS[a] != CORNER_SIGNS[b]).sum() == 1]
)


def read_depth_map(path: Path) -> np.ndarray:
    """Metres, from a 16-bit PNG in millimetres."""
    with reading(path), Image.open(path) as image:
        pixels = np.asarray(image)
    if pixels.ndim != 2 or pixels.dtype.kind not in "iu" or pixels.itemsize < 2:
        raise UserError(f"{path} is not a depth map, which is a 16-bit PNG of one channel in millimetres")
    return pixels.astype(np.float32) / 1000


def floor_height(frames: Sequence[Frame]) -> float:
    """The lowest level at which the depth maps show a large surface."""
    heights = np.concatenate([grid_points(frame)[:, 2] for frame in frames])
    heights = heights[heights < np.median([frame.camera.position[2] for frame in frames])]
    if not len(heights):
        raise UserError("its depth maps show nothing below the cameras, so the floor cannot be found")
    levels, counts = np.unique(np.round(heights / FLOOR_BAND), return_counts=True)
    level = levels[counts >= counts.max() / 4][0] * FLOOR_BAND
    return float(np.median(heights[np.abs(heights - level) < 2 * FLOOR_BAND]))


def observe(
    camera: Camera,
    depth: np.ndarray,
    objects: Sequence[SceneObject],
    floor: float,
    image: np.ndarray | None = None,
) -> Frame:
    """A pixel shows the box that holds its measured surface: of several, the smallest.

    Where a box borders on something else, the colours of `image` decide. An object whose box the depth map
    neither hides nor fills gets `visible: 0`, so that no question depends on seeing it or on its absence.
    """
    small = camera.at_most(CAST_SIDE)
    measured = resized_map(depth, small)
    rays = small.all_rays().reshape(small.height, small.width, 3)
    points = small.position.astype(np.float32) + rays * measured[..., None]
    colours = None if image is None else (resized_map(image, small) // 43) @ (36, 6, 1)
    slack, on_floor = SLACK + DEPTH_SLACK * measured, points[..., 2] < floor + FLOOR_BAND
    mask, misses = np.zeros(measured.shape, np.uint16), np.full(measured.shape, np.inf, np.float32)
    corners, unhidden = np.array([item.corners for item in objects]).reshape(-1, 8, 3), {}
    tops, bottoms = corners[..., 2].max(axis=1), corners[..., 2].min(axis=1)
    for index in sorted(range(len(objects)), key=lambda index: math.prod(objects[index].size)):
        if not (window := _window(small, corners[index])):
            continue
        enter, leave = _crossing(objects[index], small.position, rays[window])
        outline, surface = leave > np.maximum(enter, NEAR), measured[window]
        miss = np.maximum(np.maximum(enter - surface, surface - leave), 0)
        # Along a ray that grazes a face, a surface just above that face is a long way off.
        near = miss <= slack[window]
        near[outline & ~near] = _within(objects[index], points[window][outline & ~near], GRAZE)
        own = outline & (surface > 0) & near & (miss < misses[window])
        if tops[index] - bottoms[index] > RUG_HEIGHT:
            own &= ~on_floor[window]
        if colours is not None and own.any():
            others = [objects[other] for other in _tops_beside(corners, index)]
            disputed = np.zeros_like(own)
            disputed[own] = _on_top(points[window][own], others)
            own = _by_colour(colours, window, own, disputed)
        mask[window][own], misses[window][own] = index + 1, miss[own]
        unhidden[index] = window, outline, outline & ((surface == 0) | (surface >= enter - slack[window]))
    found = {}
    for index, (window, outline, exposed) in sorted(unhidden.items()):
        if exposed.any():
            own, unknown = mask[window] == index + 1, measured[window] == 0
            sighting = _sighting(objects[index], small, window, outline, exposed, own, unknown)
            found[objects[index].id] = enlarged(sighting, small, camera)
    return Frame(camera, depth, resized_map(mask, camera), found)


def _within(item: SceneObject, points: np.ndarray, margin: float) -> np.ndarray:
    local = np.array(item.rotation).T @ (points - item.center).T
    return (np.abs(local) < np.array(item.size)[:, None] / 2 + margin).all(axis=0)


def _tops_beside(corners: np.ndarray, index: int) -> np.ndarray:
    """The boxes that touch this one and end part of the way up it, like a counter by a fridge.

    If one ends level with it, the box itself is among them: a counter may run on over a dishwasher.
    """
    low, high = corners.min(axis=1), corners.max(axis=1)
    touches = ((low < high[index] + BORDER) & (high > low[index] - BORDER)).all(axis=1)
    touches[index] = False
    rise = high[:, 2] - high[index, 2]
    found = touches & (high[:, 2] > low[index, 2] + 0.3) & (rise < SLACK)
    found[index] = (found & (rise > -SLACK)).any()
    return np.flatnonzero(found)


def _on_top(points: np.ndarray, objects: Sequence[SceneObject]) -> np.ndarray:
    """Which points lie at or above the top of any of these, where clutter stands that has no box."""
    found = np.zeros(len(points), bool)
    for item in objects:
        top = item.corners[:, 2].max()
        lowered = np.column_stack([points[:, :2], np.full(len(points), item.center[2])])
        found |= _within(item, lowered, BORDER) & (points[:, 2] > top - BORDER)
    return found


def _by_colour(colours: np.ndarray, window: Window, own: np.ndarray, disputed: np.ndarray) -> np.ndarray:
    """`own`, less the `disputed` pixels whose colour is no commoner in the rest of it than around it."""
    sure = own & ~disputed
    if not disputed.any() or sure.sum() < own.sum() / 4:
        return own
    shown = colours[window]
    inside, outside = (np.bincount(shown[part], minlength=216) / max(part.sum(), 1) for part in (sure, ~sure))
    # Specks of the right colour would stretch the object's box: only patches that adjoin the rest count.
    patches = ndimage.binary_opening(sure | (disputed & (inside > outside)[shown]), np.ones((3, 3)))
    parts, _ = ndimage.label(patches | sure)
    held = np.bincount(parts[sure], minlength=parts.max() + 1)
    return (held >= LEAST_FILL * held.max())[parts]


def enlarged(seen: Sighting, small: Camera, camera: Camera) -> Sighting:
    """A sighting in the pixels of `small`, in those of `camera`."""
    across, down = camera.width / small.width, camera.height / small.height
    box = tuple(round(value * scale) for value, scale in zip(seen.box, (across, down) * 2, strict=True))
    return seen.model_copy(update={"box": box, "pixels": round(seen.pixels * across * down)})


def _window(camera: Camera, corners: np.ndarray) -> Window | None:
    """The rows and columns within which a box can show. Its edges are cut where they pass the camera."""
    local = (corners - camera.position) @ camera.pose[:3, :3]
    ahead = local[:, 2] > NEAR
    if not ahead.any():
        return None
    start, end = local[_EDGES[ahead[_EDGES[:, 0]] != ahead[_EDGES[:, 1]]].T]
    cuts = start + (end - start) * ((NEAR - start[:, 2]) / (end - start)[:, 2])[:, None]
    points = np.concatenate([local[ahead], cuts]) @ camera.K.T
    pixels = (points[:, :2] / points[:, 2:]).clip(0, (camera.width, camera.height))
    (x1, y1), (x2, y2) = pixels.min(axis=0).astype(int), np.ceil(pixels.max(axis=0)).astype(int)
    return (slice(y1, y2), slice(x1, x2)) if x1 < x2 and y1 < y2 else None


def _crossing(item: SceneObject, eye: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The depths at which each ray enters and leaves the box. One that misses it leaves before it enters."""
    axes = np.array(item.rotation).T
    start, half = (axes @ (eye - item.center))[:, None], np.array(item.size)[:, None] / 2
    along = axes.astype(np.float32) @ rays.reshape(-1, 3).T
    along[along == 0] = 1e-9
    low, high = ((side * half - start).astype(np.float32) / along for side in (-1, 1))
    enter, leave = np.minimum(low, high).max(axis=0), np.maximum(low, high).min(axis=0)
    return enter.reshape(rays.shape[:2]), leave.reshape(rays.shape[:2])


def _sighting(
    item: SceneObject,
    camera: Camera,
    window: Window,
    outline: np.ndarray,
    exposed: np.ndarray,
    own: np.ndarray,
    unknown: np.ndarray,
) -> Sighting:
    """Of the pixels in the box's `outline`, the `exposed` ones show nothing nearer, and `own` the object."""
    confirmed = own.sum() >= LEAST_FILL * exposed.sum() and (exposed & unknown).sum() <= exposed.sum() / 2
    shown = own | (exposed & unknown) if confirmed else exposed
    rows, columns = np.flatnonzero(shown.any(axis=1)), np.flatnonzero(shown.any(axis=0))
    if shown.sum() < SPARSE * exposed.sum():  # Thin legs and a wire back escape a depth sensor.
        rows = np.flatnonzero(exposed[:, columns[0] : columns[-1] + 1].any(axis=1))
    top, left = window[0].start, window[1].start
    inside, _, _ = camera.project(item.center + _GRID * item.size @ np.array(item.rotation).T)
    return Sighting(
        box=(left + columns[0], top + rows[0], left + columns[-1] + 1, top + rows[-1] + 1),
        pixels=int(shown.sum()) if confirmed else 1,
        visible=round(exposed.sum() / outline.sum(), 3) if confirmed else 0,
        truncation=round(1 - inside.mean(), 3),
    )
