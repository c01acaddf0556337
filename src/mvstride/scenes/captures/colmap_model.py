"""The posed images of a COLMAP model. Its points, which are nearly all of it, are never read."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial.transform import Rotation

from mvstride.errors import UserError
from mvstride.scenes.captures.lens import Lens
from mvstride.scenes.importing import reading

Posed = dict[str, tuple[Lens, np.ndarray]]
"""By the image's name, its lens and its camera-to-world pose."""

_NUMBERS = re.compile(r"[-+.\deE\s]*")


def read_model(folder: Path) -> Posed:
    return _read_binary(folder) if (folder / "images.bin").exists() else _read_text(folder)


def _read_binary(folder: Path) -> Posed:
    import pycolmap

    with TemporaryDirectory() as scratch:
        for name in ("cameras.bin", "images.bin"):
            with reading(path := folder / name):
                Path(scratch, name).symlink_to(path.resolve(strict=True))
        Path(scratch, "points3D.bin").write_bytes(struct.pack("<Q", 0))  # pycolmap insists on the file
        try:
            model = pycolmap.Reconstruction(scratch)
        except (ValueError, IndexError, RuntimeError, MemoryError) as error:
            raise UserError(
                f"{folder}: cameras.bin or images.bin is damaged or cut short ({error})"
            ) from None
    with reading(folder / "cameras.bin"):
        lenses = {
            number: Lens(camera.model_name, camera.width, camera.height, tuple(camera.params.tolist()))
            for number, camera in model.cameras.items()
        }
    return {
        image.name: (
            lenses[image.camera_id],
            np.vstack([image.cam_from_world().inverse().matrix(), [0, 0, 0, 1]]),
        )
        for image in model.images.values()
    }


def _read_text(folder: Path) -> Posed:
    """Not by pycolmap, which refuses a byte-order mark, cuts names at a space and needs the empty lines."""
    lenses, posed = {}, {}
    with _lines(folder / "cameras.txt", "CAMERA_ID MODEL WIDTH HEIGHT PARAMS") as lines:
        for line in lines:
            number, model, width, height, *parameters = line.split()
            lenses[number] = Lens(model, int(width), int(height), tuple(map(float, parameters)))
    with _lines(folder / "images.txt", "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME") as lines:
        for line in lines:
            start = line[:400]
            if _NUMBERS.fullmatch(start) and (start != line or len(line.split()) % 3 == 0):
                continue  # keypoints, each of three numbers
            _, qw, qx, qy, qz, tx, ty, tz, camera, name = line.split(maxsplit=9)
            if camera not in lenses:
                raise ValueError(f"cameras.txt has no camera {camera}")
            pose = np.eye(4)
            pose[:3, :3] = Rotation.from_quat(list(map(float, (qx, qy, qz, qw)))).as_matrix().T
            pose[:3, 3] = -pose[:3, :3] @ list(map(float, (tx, ty, tz)))
            posed[name] = lenses[camera], pose
    return posed


@contextmanager
def _lines(path: Path, layout: str) -> Iterator[Iterator[str]]:
    """Yields the lines that hold data, and blames an error on the last one that was taken."""
    number = 0

    def data(lines: Iterator[str]) -> Iterator[str]:
        nonlocal number
        for line in map(str.strip, lines):
            number += 1
            if line and not line.startswith("#"):
                yield line

    with reading(path), path.open(encoding="utf-8-sig") as file:
        try:
            yield data(file)
        except ValueError as error:
            raise ValueError(f"line {number}, which should be {layout}: {error}") from None
