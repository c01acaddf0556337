"""COLMAP's camera models, and photographs redrawn as a pinhole camera would have taken them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from PIL import Image
from scipy import sparse

from mvstride.errors import UserError
from mvstride.scenes.camera import Camera

MODELS = {"PINHOLE": 0, "OPENCV": 4, "OPENCV_FISHEYE": 4}  # with the number of distortion coefficients


@dataclass(frozen=True)
class Lens:
    """`parameters` are fx, fy, cx, cy, then k1 k2 p1 p2 for OPENCV or k1 k2 k3 k4 for OPENCV_FISHEYE."""

    model: str
    width: int
    height: int
    parameters: tuple[float, ...]

    def __post_init__(self) -> None:
        if self.model not in MODELS or len(self.parameters) != 4 + MODELS[self.model]:
            raise ValueError(
                f"a {self.model} camera with {len(self.parameters)} parameters is not ScanNet++'s"
            )

    @property
    def is_pinhole(self) -> bool:
        return self.model != "OPENCV_FISHEYE" and not any(self.parameters[4:])

    def pixels(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the ray (x, y, 1) lands in the photograph."""
        fx, fy, cx, cy, *k = self.parameters
        r2 = x * x + y * y
        if self.model == "OPENCV_FISHEYE":
            radius = np.maximum(np.sqrt(r2), 1e-9)
            angle = np.arctan(radius)
            scale = angle * np.polyval([*k[::-1], 1], angle * angle) / radius
            x, y = x * scale, y * scale
        elif self.model == "OPENCV":
            radial = 1 + k[0] * r2 + k[1] * r2 * r2
            x, y = (
                x * radial + 2 * k[2] * x * y + k[3] * (r2 + 2 * x * x),
                y * radial + 2 * k[3] * x * y + k[2] * (r2 + 2 * y * y),
            )
        return fx * x + cx, fy * y + cy

    def camera(self, pose: np.ndarray, max_side: int) -> Camera:
        """The pinhole camera that stands in for this lens."""
        return Camera(self._matrix, pose, self.width, self.height).at_most(max_side)

    @cached_property
    def _matrix(self) -> np.ndarray:
        """The lens's own focal lengths, made longer where the frame would reach past the photograph."""
        fx, fy, cx, cy = self.parameters[:4]
        across, down = np.meshgrid(
            np.linspace(0.5, self.width - 0.5, 33), np.linspace(0.5, self.height - 0.5, 33)
        )
        for zoom in np.arange(1, 2, 0.005):
            u, v = self.pixels((across - cx) / (fx * zoom), (down - cy) / (fy * zoom))
            if min(u.min(), v.min(), self.width - u.max(), self.height - v.max()) >= 0:
                break
        return np.array([[fx * zoom, 0, cx], [0, fy * zoom, cy], [0, 0, 1]])

    def redraw(self, photograph: Image.Image, max_side: int, name: str) -> np.ndarray:
        """The image of `camera`."""
        if abs(photograph.width * self.height / (photograph.height * self.width) - 1) > 0.01:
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
