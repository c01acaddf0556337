"""A scan's frames, from its `.sens` file or from the folders that ScanNet's exporters write."""

import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from mvstride.errors import UserError
from mvstride.scenes.captures.lens import Lens
from mvstride.scenes.captures.photos import Photo, image_size, open_files
from mvstride.scenes.importing import read_key_values, reading
from mvstride.scenes.measured import read_depth_map

_HEADER, _FRAME = struct.Struct("<64f2i4IfQ"), struct.Struct("<16f4Q")
RAW, ZLIB = 0, 1


def _lens(width: int, height: int, matrix: Sequence[float]) -> Lens:
    """`matrix` is 4x4, row by row."""
    return Lens.pinhole(width, height, *(float(matrix[index]) for index in (0, 5, 2, 6)))


def _take(file: BinaryIO, count: int) -> bytes:
    if len(content := file.read(count)) < count:
        raise ValueError("it ends early: download it again")
    return content


class SensFile:
    """Opening it reads each frame's pose, and seeks past its pixels."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path), path.open("rb", buffering=0) as file:
            version, name_length = struct.unpack("<IQ", _take(file, 12))
            if version != 4:
                raise ValueError(f"it has version {version}, and ScanNet v2's files have 4")
            file.seek(name_length, 1)
            (
                *matrices,
                self._colour_codec,
                self._depth_codec,
                width,
                height,
                across,
                down,
                self._divisor,
                count,
            ) = _HEADER.unpack(_take(file, _HEADER.size))
            self._lens, self._depth_shape = _lens(width, height, matrices), (down, across)
            poses, self._payloads = [], []
            for _ in range(count):
                *pose, _, _, colour, depth = _FRAME.unpack(_take(file, _FRAME.size))
                poses.append(pose)
                self._payloads.append((file.tell(), colour, depth))
                file.seek(colour + depth - 1, 1)
                _take(file, 1)
        self.poses = np.reshape(poses, (-1, 4, 4))
        self.numbers = np.arange(count)

    def photo(self, index: int, pose: np.ndarray) -> Photo:
        return Photo(str(index), self._lens, pose, self.path, index)

    def pictures(self, photos: Sequence[Photo]) -> Iterator[Image.Image]:
        for photo in photos:
            start, length, _ = self._payloads[int(photo.name)]
            with reading(self.path):
                content, size = self._read(start, length), (self._lens.width, self._lens.height)
                raw = self._colour_codec == RAW
                yield Image.frombytes("RGB", size, content) if raw else Image.open(BytesIO(content))

    def depth(self, photo: Photo) -> np.ndarray:
        start, colour, length = self._payloads[int(photo.name)]
        with reading(self.path):
            if self._depth_codec not in (RAW, ZLIB):
                raise ValueError(
                    "its depth is in Occipital's format: export its frames with ScanNet's reader"
                )
            content = self._read(start + colour, length)
            values = np.frombuffer(zlib.decompress(content) if self._depth_codec == ZLIB else content, "<u2")
            return values.reshape(self._depth_shape) / np.float32(self._divisor)

    def _read(self, start: int, length: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return _take(file, length)


class ExportedFrames:
    """The Python exporter's `color/7.jpg` and `pose/7.txt`, or the C++ one's `frame-000007.color.jpg`."""

    def __init__(self, scan: Path) -> None:
        self._scan = scan
        colours, poses = self._files("color", "jpg", "png"), self._files("pose", "txt")
        self.numbers = np.array(sorted(colours.keys() & poses.keys()))
        if not len(self.numbers):
            raise UserError(f"{scan} has neither {scan.name}.sens nor exported frames in color/ and pose/")
        self._colours, self._depths = colours, self._files("depth", "png", "pgm")
        self.poses = np.array([_matrix(poses[number]) for number in self.numbers]).reshape(-1, 4, 4)
        if (info := scan / "_info.txt").exists():
            with reading(info):
                matrix = list(map(float, read_key_values(info)["m_calibrationColorIntrinsic"].split()))
        else:
            matrix = _matrix(info := scan / "intrinsic" / "intrinsic_color.txt")
        # The exporter can shrink the images, and leaves the intrinsics as they were. So the size that those
        # are for is the one of ScanNet's two whose middle is nearer to their principal point.
        with reading(info):
            self._lens = _lens(*((1296, 968) if matrix[2] > 484 else (640, 480)), matrix)
        self._lens = self._lens.resized(*image_size(colours[self.numbers[0]]))

    def _files(self, kind: str, *suffixes: str) -> dict[int, Path]:
        name = re.compile(rf"(?:frame-)?(\d+)(?:\.{kind})?\.(?:{'|'.join(suffixes)})")
        paths = (*self._scan.glob(f"{kind}/*"), *self._scan.glob(f"frame-*.{kind}.*"))
        return {int(found[1]): path for path in paths if (found := name.fullmatch(path.name))}

    def photo(self, index: int, pose: np.ndarray) -> Photo:
        return Photo(str(self.numbers[index]), self._lens, pose, self._colours[self.numbers[index]])

    def pictures(self, photos: Sequence[Photo]) -> Iterator[Image.Image]:
        return open_files(photos)

    def depth(self, photo: Photo) -> np.ndarray:
        return read_depth_map(self._depths.get(int(photo.name), self._scan / "depth" / f"{photo.name}.png"))


def _matrix(path: Path) -> list[float]:
    with reading(path):
        # Windows' C library prints the -inf of a lost pose as -1.#INF.
        words = path.read_text(encoding="utf-8-sig").split()
        if len(words) != 16:
            raise ValueError(f"it has {len(words)} numbers, and a 4x4 matrix has 16")
        return [np.nan if "#" in word else float(word) for word in words]


def open_frames(scan: Path) -> SensFile | ExportedFrames:
    return SensFile(path) if (path := scan / f"{scan.name}.sens").exists() else ExportedFrames(scan)
