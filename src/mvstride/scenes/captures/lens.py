"""COLMAP's camera models, and photographs redrawn as a pinhole camera would have taken them."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from PIL import Image
from scipy import sparse

from mvstride.errors import UserError
from mvstride.scenes.camera import Camera, resized_map


@dataclass(frozen=True)
class Lens:
    """One of COLMAP's camera models, with its parameters in COLMAP's order."""

    model: str
    width: int
    height: int
    parameters: tuple[float, ...]

    @classmethod
    def pinhole(cls, width: float, height: float, fx: float, fy: float, cx: float, cy: float) -> Self:
        """From OpenCV's convention, in which the first pixel's centre is at 0 and not at 0.5."""
        return cls("PINHOLE", int(width), int(height), (fx, fy, cx + 0.5, cy + 0.5))

    def __post_init__(self) -> None:
        if self.model != "PINHOLE" or len(self.parameters) != 4:
            _colmap_camera(self)
        fx, fy, cx, cy = self._intrinsics
        fits = min(fx, fy) >= self.width / 20 and 0 < cx < self.width and 0 < cy < self.height
        if not fits or not np.isfinite(self.parameters).all():
            raise ValueError(
                f"the camera parameters {self.parameters} do not fit a {self.width}x{self.height} image: "
                "give the focal length and the principal point in pixels"
            )

    @property
    def _intrinsics(self) -> tuple[float, ...]:
        if self.model == "PINHOLE":
            return self.parameters
        lens = _colmap_camera(self)
        return lens.focal_length_x, lens.focal_length_y, lens.principal_point_x, lens.principal_point_y

    @property
    def is_pinhole(self) -> bool:
        """A fisheye is none, even where all its coefficients are 0."""
        if self.model == "PINHOLE":
            return True
        return _colmap_camera(self).is_perspective_pinhole() and _colmap_camera(self).is_undistorted()

    def pixels(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Where the rays (x, y, 1) land in the photograph, (2, n)."""
        return _colmap_camera(self).img_from_cam(np.column_stack([x, y, np.ones(len(x))])).T

    def camera(self, pose: np.ndarray, max_side: int) -> Camera:
        """The pinhole camera that stands in for this lens."""
        return Camera(self._matrix, pose, self.width, self.height).at_most(max_side)

    @cached_property
    def _matrix(self) -> np.ndarray:
        """The lens's own focal lengths, made longer where the frame would reach past the photograph."""
        fx, fy, cx, cy = self._intrinsics
        grid = np.meshgrid(np.linspace(0.5, self.width - 0.5, 33), np.linspace(0.5, self.height - 0.5, 33))
        (across, down), zoom = np.reshape(grid, (2, -1)), 1.0
        for zoom in () if self.is_pinhole else np.arange(1, 2, 0.005):
            u, v = self.pixels((across - cx) / (fx * zoom), (down - cy) / (fy * zoom))
            if min(u.min(), v.min(), self.width - u.max(), self.height - v.max()) >= 0:
                break
        return np.array([[fx * zoom, 0, cx], [0, fy * zoom, cy], [0, 0, 1]])

    def resized(self, width: int, height: int) -> "Lens":
        """The lens of copies of its images that were reduced to this size."""
        if (width, height) == (self.width, self.height):
            return self
        camera = copy(_colmap_camera(self))
        camera.rescale(width, height)
        return Lens(self.model, width, height, tuple(camera.params.tolist()))

    def fits(self, width: int, height: int) -> bool:
        """Whether an image of this size can be one of the lens's, perhaps reduced."""
        return abs(width * self.height / (height * self.width) - 1) <= 0.01

    def redraw(self, photograph: Image.Image, max_side: int, name: str) -> np.ndarray:
        """The image of `camera`."""
        if not self.fits(*photograph.size):
            found = f"{photograph.width}x{photograph.height}"
            raise UserError(f"{name} is {found}, but its camera's images are {self.width}x{self.height}")
        camera = self.camera(np.eye(4), max_side)
        size = camera.width, camera.height
        photograph.draft("RGB", size)
        pixels = np.asarray(photograph.convert("RGB").resize(size, Image.Resampling.LANCZOS))
        if self.is_pinhole:
            return pixels
        return (
            (_resampling(self, max_side) @ pixels.reshape(-1, 3) + 0.5).astype(np.uint8).reshape(pixels.shape)
        )

    def redraw_depth(self, depth: np.ndarray, max_side: int) -> np.ndarray:
        """The depth map of `camera`. Each pixel takes one measurement, since a blend lies on no surface."""
        camera = self.camera(np.eye(4), max_side)
        depth = resized_map(depth, camera)
        if self.is_pinhole:
            return depth
        blend = _resampling(self, max_side)
        nearest = blend.indices[np.arange(0, blend.nnz, 4) + blend.data.reshape(-1, 4).argmax(axis=1)]
        return depth.ravel()[nearest].reshape(depth.shape)


@lru_cache(maxsize=256)
def _colmap_camera(lens: Lens) -> Any:
    import pycolmap

    if lens.model not in pycolmap.CameraModelId.__members__.keys() - {"INVALID", "EQUIRECTANGULAR"}:
        raise ValueError(
            f"the camera model {lens.model} is not one of COLMAP's perspective or fisheye models"
        )
    camera = pycolmap.Camera(model=lens.model, width=lens.width, height=lens.height, params=lens.parameters)
    if not camera.verify_params():
        raise ValueError(
            f"a {lens.model} camera has {camera.params_info}, not {len(lens.parameters)} numbers"
        )
    return camera


@lru_cache(maxsize=1)
def _resampling(lens: Lens, max_side: int) -> sparse.csr_array:
    """Bilinear undistortion as one matrix, built once for all of a scan's photographs."""
    camera = lens.camera(np.eye(4), max_side)
    x, y, _ = camera.all_rays().T
    u, v = lens.pixels(x, y)
    u = np.clip(u * camera.width / lens.width - 0.5, 0, camera.width - 1.001)
    v = np.clip(v * camera.height / lens.height - 0.5, 0, camera.height - 1.001)
    across, down = u % 1, v % 1
    weights = np.stack(
        [(1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down], axis=1
    )
    corners = (v.astype(int) * camera.width + u.astype(int))[:, None] + [0, 1, camera.width, camera.width + 1]
    starts = np.arange(0, weights.size + 1, 4)
    return sparse.csr_array(
        (weights.astype(np.float32).ravel(), corners.ravel(), starts), shape=(len(u), len(u))
    )
