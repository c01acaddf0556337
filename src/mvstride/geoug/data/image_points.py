"""The things in one view that a question can point at, and what the measuring tools read there."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from mvstride.errors import UserError
from mvstride.evaluation.comparison import Thing
from mvstride.geoug.measuring import read_depth
from mvstride.questions.scene_layout import SceneLayout
from mvstride.scenes import Scene
from mvstride.scenes.scene import Matrix3

# Pixels from a point to the edge of its mask: in a small picture, and in one of `LARGE_SIDE` or more.
INSIDE, LARGE_SIDE = (2, 3), 256
# A point whose own depth is further than this share from the reading around it lies on a step.
MAX_STEP = 0.01


@dataclass(frozen=True, slots=True)
class ImagePoint:
    thing: Thing
    object: str
    name: str | None
    """The words that pick it out with no coordinates, if any do."""
    depth: float


@dataclass(frozen=True, slots=True)
class Picture:
    """What a question needs of its view. `depth` is relative to the image's folder."""

    image: str
    depth: str
    K: Matrix3
    aspect: float
    image_points: list[ImagePoint]


def _pixels(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as image:
            pixels = np.asarray(image)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None
    if pixels.ndim != 2 or pixels.dtype.kind not in "iu":
        raise UserError(f"{path} must hold one channel of whole numbers")
    return pixels


def _innermost(mask: np.ndarray, label: int, extent: tuple[slice, slice]) -> tuple[int, int] | None:
    """The point of an object that is farthest from its outline, in 0-1000, if that is far enough."""
    (height, width), (rows, columns) = mask.shape, extent
    shape = np.zeros((rows.stop - rows.start + 2, columns.stop - columns.start + 2), dtype=bool)
    shape[1:-1, 1:-1] = mask[extent] == label
    inside = ndimage.distance_transform_edt(shape)
    if (deepest := inside.max()) < INSIDE[min(height, width) >= LARGE_SIDE]:
        return None
    ridge = np.flatnonzero(inside == deepest)  # An oblong has a whole line of them.
    row, column = divmod(int(ridge[len(ridge) // 2]), shape.shape[1])
    x, y = columns.start + column - 0.5, rows.start + row - 0.5
    return round(x * 1000 / width), round(y * 1000 / height)


def find_points(scene: Scene, layout: SceneLayout, index: int) -> tuple[Picture, np.ndarray] | None:
    """A view's points, and three readings of where each lies in the camera's axes, (3, points, 3).

    They are what the tools measure from the point alone, what they measure given the box too, and the centre
    of the thing's 3D box.
    """
    view, sight = scene.views[index], layout.sights[index]
    if not view.depth or not view.mask or len(sight.clear) < 2:
        return None
    mask, millimetres = _pixels(scene.folder / view.mask), _pixels(scene.folder / view.depth)
    if millimetres.itemsize < 2:
        raise UserError(f"{scene.folder / view.depth} has 8 bits; depth is a 16-bit PNG in millimetres")
    depth = millimetres.astype(np.float32) / 1000
    K = np.array(view.K) * [[depth.shape[1] / view.width], [depth.shape[0] / view.height], [1]]
    image_points, places = [], []
    for number, extent in enumerate(ndimage.find_objects(mask, len(scene.objects))):
        if number not in sight.clear or not extent or not (point := _innermost(mask, number + 1, extent)):
            continue
        box, whole = sight.boxes[number], layout.things[number]
        if list(sight.boxes.values()).count(box) > 1:
            continue
        alone, boxed = read_depth(depth, point), read_depth(depth, point, box)
        if alone and boxed and abs(depth[alone.pixel[::-1]] / alone.median - 1) <= MAX_STEP:
            image_points.append(
                ImagePoint(Thing(whole.category, point, box), whole.id, sight.names.get(number), alone.median)
            )
            places.append([alone.place(K), boxed.place(K), layout.cameras[index].xyz(whole)])
    if len(image_points) < 2:
        return None
    depth_path = Path(os.path.relpath(view.depth, Path(view.image).parent)).as_posix()
    picture = Picture(view.image, depth_path, view.K, round(view.width / view.height, 6), image_points)
    return picture, np.array(places).transpose(1, 0, 2)
