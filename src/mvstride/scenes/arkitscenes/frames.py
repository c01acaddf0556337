"""A video's frames: colour, depth, intrinsics and poses, joined by their timestamps."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation, Slerp

from mvstride.errors import UserError
from mvstride.scenes.captures.lens import Lens
from mvstride.scenes.captures.photos import Photo, choose_frames
from mvstride.scenes.importing import reading
from mvstride.scenes.measured import read_depth_map

TRAJECTORY = "lowres_wide.traj"
COLOUR_STREAMS = ("vga_wide", "wide", "lowres_wide")
# In seconds: between files of one moment, and between a frame and the nearest pose, which is interpolated.
SAME_MOMENT, NEAR_POSE = 0.005, 0.04


class Stream(NamedTuple):
    """The files `<video>_<seconds>.<suffix>` of one folder, in order of time."""

    folder: Path
    times: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, folder: Path, suffix: str) -> "Stream":
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (paths are slow to build)
        names = [name for name in names if name.endswith(suffix) and name[0] != "."]
        try:
            timed = sorted((float(name.removesuffix(suffix).rpartition("_")[2]), name) for name in names)
        except ValueError as error:
            raise UserError(f"{folder} holds a file without a timestamp in its name: {error}") from None
        return cls(folder, np.array([time for time, _ in timed]), [name for _, name in timed])

    def at(self, time: float) -> Path | None:
        [index] = _nearest(self.times, np.array([time]), SAME_MOMENT)
        return None if index < 0 else self.folder / self.names[index]


def _nearest(times: np.ndarray, wanted: np.ndarray, tolerance: float) -> np.ndarray:
    """For each of `wanted`, the index of the nearest of `times`, or -1."""
    if not len(times):
        return np.full(len(wanted), -1)
    index = np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
    return np.where(np.abs(times[index] - wanted) <= tolerance, index, -1)


def frames_folder(video: Path) -> Path:
    return nested if (nested := video / f"{video.name}_frames").is_dir() else video


def read_frames(video: Path, count: int) -> list[tuple[Photo, np.ndarray]]:
    """Up to `count` photos, each with its depth map. Only their own files are opened."""
    folder = frames_folder(video)
    known, rotations, positions = _read_trajectory(folder / TRAJECTORY)
    streams = (Stream.of(folder / name, ".png") for name in COLOUR_STREAMS)
    if not (colour := next((stream for stream in streams if stream.names), None)):
        raise UserError(f"{folder} has no images in {'/, '.join(COLOUR_STREAMS)}/: are they still zipped?")
    lenses = Stream.of(folder / f"{colour.folder.name}_intrinsics", ".pincam")
    depths, confidences = Stream.of(folder / "lowres_depth", ".png"), Stream.of(folder / "confidence", ".png")
    whole = np.arange(len(colour.times))
    for stream in (lenses, depths):
        whole = whole[_nearest(stream.times, colour.times[whole], SAME_MOMENT) >= 0]
        if not len(whole):
            raise UserError(f"{stream.folder} has no file for any image in {colour.folder.name}/")
    nearest = _nearest(colour.times[whole], known, NEAR_POSE)
    posed = whole[np.unique(nearest[nearest >= 0])]
    times = colour.times[posed]
    covered = (times >= known[0] - SAME_MOMENT) & (times <= known[-1] + SAME_MOMENT)
    if not covered.any():
        raise UserError(f"{folder / TRAJECTORY} has no pose at the time of any image")
    posed, times = posed[covered], times[covered]
    poses = np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3] = Slerp(known, rotations)(times.clip(known[0], known[-1])).as_matrix()
    poses[:, :3, 3] = np.column_stack([np.interp(times, known, axis) for axis in positions.T])
    found = []
    for index in choose_frames(poses, count, times=times, upside_down=True):
        name, lens, depth = colour.names[posed[index]], lenses.at(times[index]), depths.at(times[index])
        assert lens and depth
        with reading(lens):
            pinhole = Lens.pinhole(*map(float, lens.read_text(encoding="utf-8-sig").split()))
        metres = read_depth_map(depth)
        if confidence := confidences.at(times[index]):
            with reading(confidence), Image.open(confidence) as image:
                metres[np.asarray(image) == 0] = 0
        found.append((Photo(Path(name).stem, pinhole, poses[index], colour.folder / name), metres))
    return found


def _read_trajectory(path: Path) -> tuple[np.ndarray, Rotation, np.ndarray]:
    """Times, with the camera's rotation and position. The file holds world-to-camera poses."""
    with reading(path):
        rows = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
        if rows.shape[1] != 7 or len(rows) < 2:
            raise ValueError("it must have two or more lines of seven numbers")
        rows = rows[np.isfinite(rows).all(axis=1)]
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        rotations = Rotation.from_rotvec(rows[:, 1:4]).inv()
        return rows[:, 0], rotations, -rotations.apply(rows[:, 4:])
