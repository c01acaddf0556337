"""A scene: posed views of boxed objects, with what each view shows of each object.

One convention holds everywhere: metres, world +Z up, camera-to-world poses with OpenCV camera axes (x right,
y down, z forward), and pixel (u, v) covering [u, u + 1) x [v, v + 1).
"""

import math
import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

Vector = tuple[float, float, float]
Matrix3 = tuple[Vector, Vector, Vector]
Row4 = tuple[float, float, float, float]
Share = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[float, Field(gt=0)]


def _check_name(name: str) -> str:
    """Names end up in prompts, where an angle bracket could pass for an <image> or <think> tag."""
    if not name or re.search(r"[\x00-\x1f<>]", name):
        raise ValueError("must be one line of text, without < or >")
    return name


Name = Annotated[str, AfterValidator(_check_name)]

# How far from exact a rotation or a unit vector may be; enough for values written with three decimals.
TOLERANCE = 5e-3

# In metres. Furniture and vehicles are far smaller, and in millimetres, centimetres or inches far larger.
LARGEST_TYPICAL_OBJECT = 15
FARTHEST_NEAREST_OBJECT = 100

# The key of `Scene.meta` that lists whose eyes a view is seen through: `object`, `view` and `description`.
FIRST_PERSON = "first_person"

# How the camera moves within a view set, from the easiest to follow to the hardest.
ViewSetKind = Literal["turn", "look", "step", "orbit", "walk", "tour"]
VIEW_SET_KINDS: tuple[ViewSetKind, ...] = get_args(ViewSetKind)

CORNER_SIGNS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], dtype=float)


def _check_rotation(rows: Any, name: str) -> None:
    """In plain Python, which for one 3x3 matrix is ten times as fast as NumPy."""
    (a, b, c, *_), (d, e, f, *_), (g, h, i, *_) = rows[:3]
    errors = (
        *(a * a + b * b + c * c - 1, d * d + e * e + f * f - 1, g * g + h * h + i * i - 1),
        *(a * d + b * e + c * f, a * g + b * h + c * i, d * g + e * h + f * i),
    )
    if max(map(abs, errors)) > TOLERANCE:
        raise ValueError(f"{name} is not a rotation: its axes must have length 1 and be at right angles")
    if a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g) < 0:
        raise ValueError(f"{name} is a reflection: negate one of its axes")


class _Stored(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True
    )


class SceneObject(_Stored):
    """An oriented box. `size[i]` is the full extent along column `i` of `rotation`."""

    id: Name
    category: Name
    center: Vector
    size: tuple[Length, Length, Length]
    rotation: Matrix3
    front: Vector | None = None
    gaze: Vector | None = None
    """Where a person's face points, where that is known apart from the body's `front`."""
    size_trusted: bool = True
    """False where the box only locates the object: ask nothing about its size."""
    center_error: Annotated[float, Field(ge=0)] = 0.0
    """How far, in metres, the true centre may lie from `center`."""

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        _check_rotation(self.rotation, "rotation")
        for name, vector in (("front", self.front), ("gaze", self.gaze)):
            if vector is not None and abs(sum(x * x for x in vector) - 1) > TOLERANCE:
                raise ValueError(f"{name} must be a unit vector, or null where it is unknown")
        return self

    @property
    def corners(self) -> np.ndarray:
        """The box's eight corners in the world, (8, 3)."""
        return np.array(self.center) + (CORNER_SIGNS * self.size / 2) @ np.array(self.rotation).T


class Sighting(_Stored):
    """What one view shows of one object. A single pixel makes a sighting, so no sighting means absent."""

    box: Row4
    """x1, y1, x2, y2 in pixels, around the visible part; x2 and y2 are exclusive."""
    pixels: Annotated[int, Field(ge=1)]
    visible: Share
    """Of the object's part inside the frame, the share that nothing hides."""
    truncation: Share
    """The share of the object that lies outside the frame."""


class View(_Stored):
    """One pinhole image. File names are relative to the scene's folder."""

    image: Name
    width: Annotated[int, Field(gt=0)]
    height: Annotated[int, Field(gt=0)]
    K: Matrix3
    camera_to_world: tuple[Row4, Row4, Row4, Row4]
    depth: Name | None = None
    """A 16-bit PNG of planar depth in millimetres; 0 is unknown."""
    mask: Name | None = None
    """A PNG in which value n marks `objects[n - 1]`, and 0 anything else."""
    sightings: dict[str, Sighting] | None = None
    """By object id. Never None in a loaded scene."""

    @model_validator(mode="after")
    def _check_camera(self) -> Self:
        (fx, skew, cx), (zero, fy, cy), last_row = self.K
        if min(fx, fy) <= 0 or skew or zero or last_row != (0, 0, 1):
            raise ValueError("K must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with positive focal lengths")
        if not (0 < cx < self.width and 0 < cy < self.height) or min(fx, fy) < self.width / 20:
            raise ValueError(f"K does not fit a {self.width}x{self.height} image: give it in pixels")
        if self.camera_to_world[3] != (0, 0, 0, 1):
            raise ValueError("the last row of camera_to_world must be [0, 0, 0, 1]; is it transposed?")
        _check_rotation(self.camera_to_world, "camera_to_world")
        return self

    @property
    def pose(self) -> np.ndarray:
        """`camera_to_world` as an array: columns right, down, forward and position."""
        return np.array(self.camera_to_world)


class Region(_Stored):
    """A room: its kind, such as "bedroom", and its floor's outline as world (x, y) corners."""

    category: Name
    polygon: Annotated[list[tuple[float, float]], Field(min_length=3)]


class ViewSet(_Stored):
    """Views that were taken in one go, in this order. An orbit circles `object`."""

    kind: ViewSetKind
    views: Annotated[list[NonNegativeInt], Field(min_length=1)]
    object: Name | None = None


class Retake(_Stored):
    """View number `view` taken again, from the same pose, after `object` was moved to `center`."""

    view: NonNegativeInt
    image: Name
    object: Name
    center: Vector
    sightings: dict[str, Sighting]


class Scene(_Stored):
    format: Literal[1]
    source: Name = "custom"
    """rooms, the name of an importer, or any name that the user gives."""
    scale_known: bool = Field(default=True, exclude_if=bool)
    """False where lengths are only roughly metres."""
    up_known: bool = Field(default=True, exclude_if=bool)
    """False where +Z is only roughly up."""
    complete_categories: list[Name] | None = Field(default=None, exclude_if=lambda value: value is None)
    """The categories of which every instance is among `objects`. None means all."""
    floor_height: float | None = None
    """Never None in a loaded scene."""
    regions: list[Region] = []
    objects: list[SceneObject]
    views: Annotated[list[View], Field(min_length=1)]
    view_sets: list[ViewSet] = []
    """Without any, the views are one tour."""
    retakes: list[Retake] = []
    """Kept apart from `views`, in all of which every object is in its one place."""
    covisibility: list[list[Share]] | None = None
    """[i][j] is the share of view i's pixels whose surface view j sees too. Never None in a loaded scene."""
    meta: dict[str, Any] = {}
    """How the scene was made, or anything else worth keeping."""
    folder: Path = Field(default=Path(), exclude=True)
    """Set by `load_scene`; not stored."""

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for kind, names in (
            ("object id", [o.id for o in self.objects]),
            ("image", [v.image for v in self.views]),
        ):
            if len(set(names)) < len(names):
                raise ValueError(f"{kind} '{Counter(names).most_common(1)[0][0]}' is used more than once")
        for view in self.views:
            if unknown := (view.sightings or {}).keys() - self.by_id.keys():
                raise ValueError(f"{view.image} has a sighting of '{min(unknown)}', which is no object's id")
        count = len(self.views)
        if self.covisibility is not None and [len(row) for row in self.covisibility] != [count] * count:
            raise ValueError(f"covisibility must be {count}x{count}, a row and a column for each view")
        return self

    @model_validator(mode="after")
    def _check_view_sets(self) -> Self:
        for index, view_set in enumerate(self.view_sets):
            where, views = f"view_sets[{index}]", view_set.views
            if max(views) >= len(self.views):
                raise ValueError(f"{where} has view {max(views)}, but views are 0 to {len(self.views) - 1}")
            if len(set(views)) < len(views):
                raise ValueError(f"{where} has view {Counter(views).most_common(1)[0][0]} more than once")
            if view_set.object is not None and view_set.object not in self.by_id:
                raise ValueError(f"{where} circles '{view_set.object}', which is no object's id")
        return self

    @model_validator(mode="after")
    def _check_retakes(self) -> Self:
        for index, retake in enumerate(self.retakes):
            where = f"retakes[{index}]"
            if retake.view >= len(self.views):
                raise ValueError(f"{where} has view {retake.view}, but views are 0 to {len(self.views) - 1}")
            if unknown := {retake.object, *retake.sightings} - self.by_id.keys():
                raise ValueError(f"{where} has '{min(unknown)}', which is no object's id")
        return self

    @model_validator(mode="after")
    def _check_units(self) -> Self:
        if not self.objects or self.meta.get("units") == "metres":
            return self
        size = median(max(item.size) for item in self.objects)
        eye = [row[3] for row in self.views[0].camera_to_world[:3]]
        distance = min(math.dist(eye, item.center) for item in self.objects)
        if size > LARGEST_TYPICAL_OBJECT or distance > FARTHEST_NEAREST_OBJECT:
            raise ValueError(
                f"lengths must be in metres, but its typical object is {size:.4g} long and the nearest is "
                f"{distance:.4g} from the first camera; if they are millimetres or centimetres, convert "
                "every center, size and camera position. If they are metres, say so with "
                '"meta": {"units": "metres"}'
            )
        return self

    @model_validator(mode="after")
    def _unify_categories(self) -> Self:
        """Were "Floor_lamp" and "floor lamp" two kinds, counts would be wrong and references ambiguous."""
        spellings: dict[str, str] = {}
        for item in self.objects:
            words = " ".join(item.category.replace("_", " ").split()) or item.category
            item.category = spellings.setdefault(words.casefold(), words)
        return self

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def views_and_retakes(self) -> list[View]:
        """As a record's `meta.views` numbers them."""
        return self.views + [
            self.views[retake.view].model_copy(
                update={"image": retake.image, "sightings": retake.sightings, "depth": None, "mask": None}
            )
            for retake in self.retakes
        ]

    @cached_property
    def by_id(self) -> dict[str, SceneObject]:
        return {item.id: item for item in self.objects}
