"""Which of a capture's photographs become views, and those as upright pinhole images."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from mvstride.errors import UserError
from mvstride.scenes.camera import Camera
from mvstride.scenes.captures.lens import Lens
from mvstride.scenes.importing import reading

# Beyond these angles, in degrees, an image's left and right are no longer the room's.
MOST_ROLL, MOST_TILT = 15, 60
# In metres. A step blurs an image as much as the turn that shifts things at this distance equally far.
BLUR_DISTANCE = 2.0


@dataclass(frozen=True)
class Photo:
    """`path` is an image, or a video of which this is frame number `frame`. The pose is the sensor's."""

    name: str
    lens: Lens
    pose: np.ndarray
    path: Path
    frame: int | None = None

    @property
    def turns(self) -> int:
        """How many quarter turns anticlockwise make the image upright."""
        return round(float(_roll(self.pose)) / 90) % 4

    def camera(self, max_side: int) -> Camera:
        return self.lens.camera(self.pose, max_side).turned(self.turns)

    def depth(self, measured: np.ndarray, max_side: int) -> np.ndarray:
        """A depth map that is registered to the sensor's image, as `camera` sees it."""
        return np.ascontiguousarray(np.rot90(self.lens.redraw_depth(measured, max_side), self.turns))


def _roll(poses: np.ndarray) -> np.ndarray:
    """In degrees, how far clockwise from the top of the image the sky lies."""
    return np.degrees(np.arctan2(poses[..., 2, 0], -poses[..., 2, 1]))


def choose_frames(
    poses: np.ndarray,
    count: int,
    *,
    times: np.ndarray | None = None,
    within: np.ndarray | None = None,
    upside_down: bool = False,
) -> list[int]:
    """Up to `count` of `poses`, (n, 4, 4), spread evenly over those that a quarter turn makes level.

    With `times`, each is the steadiest of its stretch of the video. Cameras must stand near the points
    `within`. Unless the device may be held `upside_down`, such poses are taken for a mistake in the axes.
    """
    tracked = np.flatnonzero(np.isfinite(poses).all(axis=(1, 2)))
    total, poses = len(poses), poses[tracked]
    roll, position = _roll(poses), poses[:, :3, 3]
    usable = (np.abs((roll + 45) % 90 - 45) < MOST_ROLL) & (upside_down | (np.abs(roll) < 135))
    usable &= np.abs(poses[:, 2, 2]) < np.sin(np.radians(MOST_TILT))
    if within is not None:
        usable &= ((position > within.min(axis=0) - (1, 1, 0)) & (position < within.max(axis=0) + 1)).all(1)
    if not len(found := np.flatnonzero(usable)):
        where = "" if within is None else " and inside the mesh"
        raise UserError(f"none of the {total} cameras is upright{where}: check the poses' axes")
    shake = np.zeros(len(poses))
    if times is not None and len(poses) > 1:
        change = np.gradient(poses[:, :3], axis=0) / np.gradient(times[tracked]).clip(1e-6)[:, None, None]
        shake = (
            np.linalg.norm(change[..., 2], axis=1) + np.linalg.norm(change[..., 3], axis=1) / BLUR_DISTANCE
        )
    count = min(count, len(found))
    stretches = (found[a:b] for a, b in pairwise(np.arange(count + 1) * len(found) // count))
    return [int(tracked[stretch[shake[stretch].argmin()]]) for stretch in stretches]


def image_size(path: Path) -> tuple[int, int]:
    with reading(path), Image.open(path) as image:
        return image.size


def open_files(photos: Iterable[Photo]) -> Iterator[Image.Image]:
    for photo in photos:
        with reading(photo.path), Image.open(photo.path) as image:
            yield image


def upright_images(
    photos: Sequence[Photo], pictures: Iterable[Image.Image], max_side: int
) -> Iterator[np.ndarray]:
    """The image of each photo's `camera`, from its picture as the sensor took it."""
    for photo, picture in zip(photos, pictures, strict=True):
        with reading(photo.path):
            pixels = photo.lens.redraw(picture, max_side, str(photo.path))
        yield np.rot90(pixels, photo.turns)
