"""nerfstudio's `transforms.json`, and Instant-NGP's dialect of it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from mvstride.scenes.captures.lens import Lens

_COEFFICIENTS = ("k1", "k2", "k3", "k4", "p1", "p2")
_MODELS = {"OPENCV_FISHEYE": True} | dict.fromkeys(
    ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"), False
)


def frame_pose(frame: dict[str, Any]) -> np.ndarray:
    """Camera-to-world with OpenCV's camera axes. The file has OpenGL's."""
    matrix = np.array(frame["transform_matrix"], dtype=float)
    if matrix.shape not in ((4, 4), (3, 4)) or matrix[3:, :3].any():
        raise ValueError(f"the transform_matrix of {frame['file_path']} must be 4x4, ending in [0, 0, 0, 1]")
    pose = np.vstack([matrix[:3] * (1, -1, -1, 1), [0, 0, 0, 1]])
    if np.isfinite(pose).all():
        pose[:3, :3] = Rotation.from_matrix(
            pose[:3, :3]
        ).as_matrix()  # A change of scale may have stretched it.
    return pose


def frame_lens(stored: dict[str, Any], frame: dict[str, Any], size: Callable[[], tuple[int, int]]) -> Lens:
    """Each key may stand in the frame or at the top. `size` gives the image's, for a file that lacks it."""
    values = {key: value for key, value in (stored | frame).items() if value is not None}

    def number(key: str, default: float | None = None) -> float:
        try:
            return float(values[key] if default is None else values.get(key, default))
        except (TypeError, ValueError):
            raise ValueError(f"{key} must be a number, not {values[key]!r}") from None

    width, height = (round(number("w")), round(number("h"))) if "w" in values else size()
    if "fl_x" not in values and "camera_angle_x" in values:
        values["fl_x"] = width / 2 / math.tan(number("camera_angle_x") / 2)
    pinhole = (
        number("fl_x"),
        number("fl_y", number("fl_x")),
        number("cx", width / 2),
        number("cy", height / 2),
    )
    k1, k2, k3, k4, p1, p2 = map(
        float, values.get("distortion_params") or [number(key, 0) for key in _COEFFICIENTS]
    )
    if (model := values.get("camera_model", "OPENCV").strip().upper()) not in _MODELS:
        raise ValueError(f"camera_model '{model}' is not one of {', '.join(_MODELS)}")
    if _MODELS[model] or values.get("is_fisheye"):
        return Lens("OPENCV_FISHEYE", width, height, (*pinhole, k1, k2, k3, k4))
    if k4:
        raise ValueError("k4 is set for a camera that is no fisheye: undistort the images first")
    if any((k1, k2, k3, p1, p2)):
        return Lens("FULL_OPENCV", width, height, (*pinhole, k1, k2, p1, p2, k3, 0, 0, 0))
    return Lens("PINHOLE", width, height, pinhole)
