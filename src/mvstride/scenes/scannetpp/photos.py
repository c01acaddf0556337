"""A scan's photographs with their lenses, and their poses in the mesh's frame."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from mvstride.errors import UserError
from mvstride.scenes.captures.colmap_model import Posed, read_model
from mvstride.scenes.captures.lens import Lens
from mvstride.scenes.captures.nerfstudio import frame_lens, frame_pose
from mvstride.scenes.captures.photos import Photo, open_files
from mvstride.scenes.importing import read_json, reading

# The nerfstudio files swap the world's X and Y and negate its Z, besides using OpenGL's camera axes.
FROM_NERFSTUDIO_WORLD = np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])
IPHONE_SIZE = (1920, 1440)


def dslr_photos(scan: Path) -> list[Photo]:
    """Undistorted images have other focal lengths than COLMAP's fisheye: only their own file gives them."""
    folder = scan / "dslr"
    undistorted = folder / "nerfstudio" / "transforms_undistorted.json"
    ready = [folder / name for name in ("resized_undistorted_images", "undistorted_images")]
    images = next(
        (path for path in ready if path.is_dir() and undistorted.exists()), folder / "resized_images"
    )
    transforms = undistorted if images in ready else folder / "nerfstudio" / "transforms.json"
    posed = _read_colmap(folder / "colmap") if (folder / "colmap" / "images.txt").exists() else {}
    if transforms.exists() or not posed:
        lens, poses, bad = _read_transforms(transforms)
        poses = {name: pose for name, (_, pose) in posed.items()} or poses
        posed = {name: (lens, pose) for name, pose in poses.items() if name not in bad}
    return _with_files(posed, images)


def iphone_photos(scan: Path) -> list[Photo]:
    folder = scan / "iphone"
    if (folder / "colmap" / "images.txt").exists():
        posed = _read_colmap(folder / "colmap")
    elif (folder / "nerfstudio" / "transforms.json").exists():
        lens, poses, _ = _read_transforms(folder / "nerfstudio" / "transforms.json")
        posed = {name: (lens, pose) for name, pose in poses.items()}
    else:
        posed = _read_arkit(folder / "pose_intrinsic_imu.json")
    videos = [path for path in (folder / "rgb.mkv", folder / "rgb.mp4") if path.exists()]
    if any(folder.glob("rgb/*")) or not videos:
        return _with_files(posed, folder / "rgb")
    return [Photo(name, *posed[name], videos[0], int(name.rpartition("_")[2])) for name in sorted(posed)]


def open_photos(photos: Sequence[Photo]) -> Iterator[Image.Image]:
    """Each photo's picture, in order."""
    if photos[0].frame is None:
        return open_files(photos)
    return _decode(photos[0].path, [photo.frame for photo in photos])


def _decode(video: Path, numbers: list[int | None]) -> Iterator[Image.Image]:
    import av

    with reading(video), av.open(video) as container:
        frames = enumerate(container.decode(video=0))
        for number in numbers:
            if (frame := next((frame for index, frame in frames if index == number), None)) is None:
                raise UserError(f"{video} ends before frame {number}")
            yield frame.to_image()


def _key(name: str) -> str:
    """A photo's name without the folder, hash or extension that one file adds and another does not."""
    stem = Path(name).stem
    return stem[stem.find("DSC") :] if "DSC" in stem else stem


def _with_files(posed: Posed, folder: Path) -> list[Photo]:
    files = {_key(path.name): path for path in sorted(folder.glob("[!.]*"))}
    photos = [Photo(name, *posed[name], files[name]) for name in sorted(posed) if name in files]
    if not photos:
        raise UserError(f"{folder} holds none of the {len(posed)} images that have a pose")
    return photos


def _read_colmap(folder: Path) -> Posed:
    return {_key(name): entry for name, entry in read_model(folder).items()}


def _read_transforms(path: Path) -> tuple[Lens, dict[str, np.ndarray], set[str]]:
    """The lens, each photo's pose, and the photos marked as bad."""
    stored = read_json(path)
    with reading(path):
        frames = {
            _key(frame["file_path"]): frame for frame in stored["frames"] + stored.get("test_frames", [])
        }
        poses = {name: FROM_NERFSTUDIO_WORLD @ frame_pose(frame) for name, frame in frames.items()}
        bad = {name for name, frame in frames.items() if frame.get("is_bad")}
        return frame_lens(stored, {}, lambda: (stored["w"], stored["h"])), poses, bad


def _read_arkit(path: Path) -> Posed:
    stored, posed = read_json(path), {}
    with reading(path):
        for name, entry in stored.items():
            (fx, _, cx), (_, fy, cy), _ = entry["intrinsic"]
            pose = np.array(entry["aligned_pose"], dtype=float)
            pose[:3, :3] = Rotation.from_matrix(pose[:3, :3]).as_matrix()  # Alignment may have scaled it.
            posed[name] = Lens("PINHOLE", *IPHONE_SIZE, (fx, fy, cx, cy)), pose
    return posed
