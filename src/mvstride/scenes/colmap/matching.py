"""What views without depth maps have in common, from image features that their poses confirm."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from mvstride.scenes.camera import Camera

FEATURE_SIDE, FEATURES = 480, 500
# Lowe's test: a match is nearer than this share of the distance to the next best.
RATIO = 0.8
# In pixels at `FEATURE_SIDE`: how far from its epipolar line a match may lie.
MOST_ERROR = 2.0
# Two views with fewer confirmed matches share nothing. Features do not match across wider turns, in degrees.
FEWEST_MATCHES, WIDEST_TURN = 10, 100
# Rays that meet at fewer degrees than this give no depth.
LEAST_PARALLAX = 1.5
GRID = 24


class Features(NamedTuple):
    camera: Camera
    pixels: np.ndarray
    rays: np.ndarray
    """In the world, of length 1."""
    descriptors: np.ndarray


class Overlaps(NamedTuple):
    covisibility: list[list[float]]
    typical_depth: float | None
    """In the poses' units. None if the views were all taken from one spot."""


def find_features(cameras: Sequence[Camera], images: Sequence[np.ndarray]) -> list[Features]:
    import pycolmap

    options = pycolmap.FeatureExtractionOptions(num_threads=1)
    # The images are upright, and rooms have faint texture.
    options.sift.upright, options.sift.peak_threshold = True, 0.002
    options.sift.first_octave, options.sift.max_num_features = 0, FEATURES
    pycolmap.logging.minloglevel = int(pycolmap.logging.WARNING)
    extractor, found = pycolmap.FeatureExtractor.create(options, pycolmap.Device.cpu), []
    for camera, image in zip(cameras, images, strict=True):
        small = camera.at_most(FEATURE_SIDE)
        grey = np.array(Image.fromarray(image).convert("L").resize((small.width, small.height)))
        keypoints, described = extractor.extract_from_uint8_array(grey)
        pixels = np.array([(point.x, point.y) for point in keypoints]).reshape(-1, 2)[-FEATURES:]
        descriptors = _unit(np.array(described.data, np.float32)[-FEATURES:])
        found.append(Features(small, pixels, _unit(small.rays(*(pixels.T[::-1] - 0.5))), descriptors))
    return found


def overlaps(views: Sequence[Features]) -> Overlaps:
    """Views that share matches overlap by the part of one that falls within the other's frame.

    For that, each part of a view is taken to lie as deep as the nearest triangulated feature.
    """
    depths = [np.full(len(view.pixels), np.nan) for view in views]
    linked = np.eye(len(views), dtype=bool)
    for (i, first), (j, second) in combinations(enumerate(views), 2):
        a, b, near, far = _confirmed(first, second)
        if len(a) >= FEWEST_MATCHES:
            linked[i, j] = linked[j, i] = True
            for own, matched, depth in ((depths[i], a, near), (depths[j], b, far)):
                own[matched] = np.where(np.isnan(depth), own[matched], depth)
    known = np.concatenate([depth[~np.isnan(depth)] for depth in depths])
    typical = float(np.median(known)) if len(known) >= FEWEST_MATCHES else None
    shares = np.eye(len(views))
    for i, (view, depth) in enumerate(zip(views, depths, strict=True)):
        points = _surface(view, depth, typical or 1e6)
        for j in np.flatnonzero(linked[i]).tolist():
            shares[i, j] = views[j].camera.project(points)[0].mean()
    return Overlaps(shares.round(3).tolist(), typical)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _confirmed(first: Features, second: Features) -> tuple[np.ndarray, ...]:
    """The matching features of each view that agree with the poses, and their depths in each, or NaN."""
    forward, other = first.camera.pose[:3, 2], second.camera.pose[:3, 2]
    if min(len(first.rays), len(second.rays)) < 2 or forward @ other < np.cos(np.radians(WIDEST_TURN)):
        return (np.zeros(0, int),) * 4
    likeness = first.descriptors @ second.descriptors.T
    a, b = np.arange(len(likeness)), likeness.argmax(axis=1)
    best, mutual = likeness[a, b], likeness.argmax(axis=0)[b] == a
    likeness[a, b] = -1
    kept = mutual & (1 - best < RATIO**2 * (1 - likeness.max(axis=1)))
    a, b = a[kept], b[kept]
    u, v = first.rays[a].astype(float), second.rays[b].astype(float)
    step, cosine = second.camera.position - first.camera.position, (u * v).sum(axis=1)
    parallel = cosine > np.cos(np.radians(LEAST_PARALLAX))
    # The travel along each ray to where it comes nearest to the other.
    square = np.maximum(1 - cosine**2, 1e-12)
    s, t = (u @ step - cosine * (v @ step)) / square, (cosine * (u @ step) - v @ step) / square
    error = np.abs((_unit(np.cross(step, u)) * v).sum(axis=1)) * second.camera.K[0, 0]
    kept = parallel | ((error < MOST_ERROR) & (s > 0) & (t > 0))
    near, far = (np.where(parallel, np.nan, depth) for depth in (s * (u @ forward), t * (v @ other)))
    return a[kept], b[kept], near[kept], far[kept]


def _surface(view: Features, depth: np.ndarray, typical: float) -> np.ndarray:
    """World points for a grid over the image."""
    camera, known = view.camera, ~np.isnan(depth)
    shares = (np.indices((GRID, GRID)).reshape(2, -1).T + 0.5) / GRID
    grid = shares * (camera.width, camera.height)
    reach = np.full(len(grid), typical)
    if known.sum() >= 5:  # The median of several, since a few wrong matches pass every test.
        reach = np.median(depth[known][KDTree(view.pixels[known]).query(grid, k=5)[1]], axis=1)
    return camera.position + camera.rays(*(grid.T[::-1] - 0.5)) * reach[:, None]
