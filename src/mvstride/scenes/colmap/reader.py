"""From a reconstruction to a scene. It has no objects, and knows its scale and up only if the user does."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from pydantic import Field, field_validator
from scipy.spatial.transform import Rotation

from mvstride.errors import UserError
from mvstride.scenes.batch import BatchResult, SceneTask, make_scenes
from mvstride.scenes.captures.lens import Lens
from mvstride.scenes.captures.photos import Photo, choose_frames, image_size, open_files, upright_images
from mvstride.scenes.captures.scans import CaptureSettings
from mvstride.scenes.colmap.files import MARKERS, TRANSFORMS, pose_files, read_depth, read_reconstruction
from mvstride.scenes.colmap.matching import find_features, overlaps
from mvstride.scenes.importing import names_digest, reading, spread
from mvstride.scenes.scene import Vector
from mvstride.scenes.store import find_folders
from mvstride.scenes.visibility import Frame
from mvstride.scenes.writing import Capture
from mvstride.terminal import Progress

# In metres, what is taken for the depth of a typical surface and the height of a typical camera. The first
# only gives the filters' lengths a meaning where the scale is unknown.
TYPICAL_DEPTH, TYPICAL_HEIGHT = 2.5, 1.5
# By EXIF orientation, where the sky lies in the camera's axes.
_SKY = {3: (0, 1, 0), 6: (-1, 0, 0), 8: (1, 0, 0)}
_MEDIA = ("images*/**/*", "depth*/*", "stereo/depth_maps/**/*.geometric.bin")
FILES = (
    "*.json",
    "sparse/**/cameras.*",
    "sparse/**/images.*",
    *_MEDIA,
    "*.[jJpP][pPnN][gG]",
    "*/*.[jJpP][pPnN][gG]",
)


class ColmapSettings(CaptureSettings):
    scale: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Metres in one unit of the model."""
    up: Vector | None = None
    """In the model's coordinates: three numbers, or an axis such as -y."""

    @field_validator("up", mode="before")
    @classmethod
    def _read_direction(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if axis := re.fullmatch(r"([-+]?)([xyz])", value.strip().lower()):
            return [float(f"{axis[1]}1") if name == axis[2] else 0 for name in "xyz"]
        if len(numbers := re.findall(r"[^\s,()\[\]]+", value)) != 3:
            raise ValueError("must be an axis such as -y, or three numbers such as 0,-0.98,0.2")
        return numbers

    @field_validator("up")
    @classmethod
    def _has_a_direction(cls, value: Vector | None) -> Vector | None:
        if value is not None and not 0 < np.linalg.norm(value) < np.inf:
            raise ValueError("must be a direction: finite, and not all zero")
        return value


def import_colmap(
    source: Path,
    out: Path,
    settings: ColmapSettings | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> BatchResult:
    """Import every reconstruction at or under `source`."""
    return make_scenes(colmap_tasks(source, settings or ColmapSettings()), out, workers, progress)


def colmap_tasks(source: Path, settings: ColmapSettings) -> list[SceneTask]:
    return [
        SceneTask(
            name,
            {"scan": _listing(folder, poses), **settings.model_dump(mode="json")},
            partial(capture_model, folder, poses, settings),
            source=folder,
        )
        for name, (folder, poses) in _find_models(source, settings).items()
    ]


def _find_models(source: Path, settings: ColmapSettings) -> dict[str, tuple[Path, Path]]:
    """By the scene's name, its folder and its poses. The models of one folder show one room."""
    source = Path(os.path.abspath(source))  # noqa: PTH100 (a link keeps its own name)
    if source.suffix == ".json" and source.is_file():
        models = [(source.parent, source)]
    elif source.parent.name == "sparse":
        models = [(source.parents[1], source)]
    else:
        folders = find_folders(source.parent if source.name == "sparse" else source, MARKERS)
        models = [(folder, poses) for folder in folders for poses in pose_files(folder)]
    if not models:
        raise UserError(f"there is no folder with sparse/ or {TRANSFORMS} in it at or under {source}")
    found: dict[str, tuple[Path, Path]] = {}
    for folder, poses in models:
        name = (
            folder.name
            if poses.is_file() or poses == pose_files(folder)[0]
            else f"{folder.name}@{poses.name}"
        )
        if (other := found.setdefault(name, (folder, poses))[0]) != folder:
            raise UserError(f"{other} and {folder} would both be named {name}: rename one")
    if len(found) > 1 and (settings.scale or settings.up):
        raise UserError(
            f"{source} holds {len(found)} models, and each has a scale and an up direction of its own: "
            "import them one at a time, naming a model as in sparse/0"
        )
    return found


def _listing(folder: Path, poses: Path) -> str:
    return f"{poses.relative_to(folder).as_posix()} {names_digest(folder, *_MEDIA)}"


def guess_up(photos: Sequence[Photo]) -> np.ndarray:
    """People tilt a camera freely but keep its horizon level, so up is at right angles to all horizons.

    Cameras that all face one way leave that open, and their mean up direction then settles it.
    """
    skies, horizons = [], []
    for photo in spread(photos, 200):
        with reading(photo.path), Image.open(photo.path) as image:
            sky = photo.pose[:3, :3] @ _SKY.get(image.getexif().get(ExifTags.Base.Orientation, 1), (0, -1, 0))
        skies.append(sky)
        horizons.append(np.cross(sky, photo.pose[:3, 2]))
    mean, level = np.mean(skies, axis=0), np.array(horizons)
    # A frame that lies on its side without saying so would pull the fit a long way.
    level = level[np.abs(level @ mean) <= max(np.linalg.norm(mean) / 2, np.abs(level @ mean).min())]
    return np.linalg.solve(level.T @ level / len(level) + 0.01 * np.eye(3), mean)


def _stored_lens(photo: Photo) -> Lens:
    """That of the file, which may be a reduced copy."""
    size = image_size(photo.path)
    return photo.lens.resized(*size) if photo.lens.fits(*size) else photo.lens


def capture_model(folder: Path, poses: Path, settings: ColmapSettings) -> Capture:
    photos, depths = read_reconstruction(folder, poses)
    if not (photos := [photo for photo in photos if np.isfinite(photo.pose).all()]):
        raise UserError(f"{poses} has no finite pose")
    world, side = np.eye(4), settings.max_side
    world[:3, :3] = Rotation.align_vectors([0, 0, 1], settings.up or guess_up(photos))[0].as_matrix()
    level = world @ np.array([photo.pose for photo in photos])
    try:
        chosen = choose_frames(level, settings.max_views)
    except UserError as error:
        raise UserError(f"{error}, and --up" if settings.up else str(error)) from None
    photos = [replace(photos[i], pose=level[i], lens=_stored_lens(photos[i])) for i in chosen]
    images = list(upright_images(photos, open_files(photos), side))
    shared = overlaps(find_features([photo.camera(side) for photo in photos], images))
    if len(photos) > 1 and np.count_nonzero(shared.covisibility) == len(photos):
        raise UserError(
            f"no two of its {len(photos)} views share features that agree with their poses. Check that "
            f"{poses} belongs to these images, or raise --max-views"
        )
    positions = np.array([photo.pose[:3, 3] for photo in photos])
    # Views without parallax were taken from one spot, whatever their poses' noise says.
    guessed = TYPICAL_DEPTH / (shared.typical_depth or 100 * np.ptp(positions, axis=0).max() or 1)
    scale, frames = settings.scale or guessed, []
    for photo in photos:
        photo.pose[:3, 3] *= scale
        camera = photo.camera(side)
        depth = np.zeros((camera.height, camera.width), np.float32)
        if settings.scale and photo.name in depths:
            depth = photo.depth(read_depth(depths[photo.name]) * scale, side)
        frames.append(Frame.of_depth(camera, depth))
    return Capture(
        source="colmap",
        objects=[],
        samples=None,
        frames=frames,
        images=images,
        floor_height=float(np.median(positions[:, 2])) * scale - TYPICAL_HEIGHT,
        image_suffix=".jpg",
        meta={"images": [photo.name for photo in photos]},
        scale_known=settings.scale is not None,
        up_known=settings.up is not None,
        complete_categories=[],
        covisibility=shared.covisibility,
    )
