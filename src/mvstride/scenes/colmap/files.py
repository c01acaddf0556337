"""Where a folder keeps its poses, photographs and depth maps."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mvstride.errors import UserError
from mvstride.scenes.captures.colmap_model import read_model
from mvstride.scenes.captures.nerfstudio import frame_lens, frame_pose
from mvstride.scenes.captures.photos import Photo, image_size
from mvstride.scenes.importing import read_json, reading
from mvstride.scenes.measured import read_depth_map

TRANSFORMS = "transforms.json"
MARKERS = ("sparse", TRANSFORMS)
# nerfstudio keeps reduced copies beside the images, and people often share only those.
REDUCED = ("", "_2", "_4", "_8")


class Reconstruction(NamedTuple):
    """In the model's own coordinates. `depths` has a file for some of the photos, by name."""

    photos: list[Photo]
    depths: dict[str, Path]


def pose_files(folder: Path) -> list[Path]:
    """Each model's folder, or else the transforms.json. Two models of one folder share no coordinates."""
    models = [folder / "sparse", *sorted(folder.glob("sparse/[!.]*"), key=lambda p: (len(p.name), p.name))]
    found = [path for path in models if (path / "images.bin").exists() or (path / "images.txt").exists()]
    return found[: 1 if models[0] in found else None] or [folder / TRANSFORMS]


def read_reconstruction(folder: Path, poses: Path) -> Reconstruction:
    """The photos that have both a pose and a file."""
    if not poses.exists():
        raise UserError(f"{folder} has neither a model in sparse/ nor a {TRANSFORMS}")
    found, listed = _from_transforms(poses) if poses.is_file() else _from_model(folder, poses)
    if not found.photos:
        example = f", such as {listed[0]}" if listed else ""
        raise UserError(f"{folder} holds none of the {len(listed)} images that {poses} lists{example}")
    return found._replace(photos=sorted(found.photos, key=lambda photo: natural_order(photo.name)))


def natural_order(name: str) -> list[str]:
    """Puts 9.jpg before 10.jpg."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _image(folder: Path, name: str) -> Path | None:
    """The file that `name` means. It may have Windows' separators, or as in NeRF's data, no suffix."""
    path = folder / name.replace("\\", "/")
    tried = (
        path.parent.with_name(path.parent.name + reduced) / (path.name + suffix)
        for reduced in REDUCED
        for suffix in ("", ".png")
    )
    return next(filter(Path.is_file, tried), None)


def _from_model(folder: Path, model: Path) -> tuple[Reconstruction, list[str]]:
    posed, photos, depths = read_model(model), [], {}
    for name, (lens, pose) in posed.items():
        if path := _image(folder, f"images/{name}"):
            photos.append(Photo(name, lens, pose, path))
            if (depth := folder / "stereo" / "depth_maps" / f"{name}.geometric.bin").exists():
                depths[name] = depth
    return Reconstruction(photos, depths), [f"images/{name}" for name in posed]


def _from_transforms(file: Path) -> tuple[Reconstruction, list[str]]:
    stored, photos, depths = read_json(file), {}, {}
    with reading(file):
        for frame in stored["frames"]:
            if path := _image(file.parent, name := frame["file_path"]):
                photos[path] = Photo(
                    name, frame_lens(stored, frame, partial(image_size, path)), frame_pose(frame), path
                )
                if depth := _image(file.parent, frame.get("depth_file_path") or "-"):
                    depths[name] = depth
        return Reconstruction([*photos.values()], depths), [frame["file_path"] for frame in stored["frames"]]


def read_depth(path: Path) -> np.ndarray:
    """In the model's units. 0 is unknown."""
    if path.suffix not in (".bin", ".npy"):
        return read_depth_map(path)
    with reading(path):
        if path.suffix == ".npy":
            depth = np.squeeze(np.load(path)) / 1000
        else:
            import pycolmap

            stored = pycolmap.DepthMap()
            stored.read(path)
            depth = stored.to_array()
        return np.nan_to_num(depth, posinf=0).clip(0).astype(np.float32)
