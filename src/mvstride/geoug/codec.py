"""The multi-scale metric depth codec: metres as three channels that an image generator can make."""

from typing import Literal

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt

Scales = Literal["multi", "single"]

PIVOTS: dict[Scales, tuple[float, ...]] = {"multi": (2.0, 8.0, 32.0), "single": (5.0, 5.0, 5.0)}
NEAREST, FARTHEST = 1e-5, 10_000.0  # metres
SATURATED = 1 - 1e-4


def _pivots(scales: Scales, device: torch.device) -> torch.Tensor:
    return torch.tensor(PIVOTS[scales], device=device)[:, None, None]


def encode_depth(depth: torch.Tensor, scales: Scales = "multi") -> torch.Tensor:
    """Metres, (..., H, W), as (..., 3, H, W) in [-1, 1]: (d - c) / (d + c) for each channel's pivot c.

    A hole (no positive, finite depth) becomes zeros, which decode to a depth too: keep a mask beside them.
    """
    depth, pivots = depth.float().unsqueeze(-3), _pivots(scales, depth.device)
    return torch.where(depth.isfinite() & (depth > NEAREST), (depth - pivots) / (depth + pivots), 0)


def decode_depth(code: torch.Tensor, scales: Scales = "multi") -> torch.Tensor:
    """The inverse of `encode_depth`. Each channel counts by how far it is from saturation."""
    if code.ndim < 3 or code.shape[-3] != 3:
        raise ValueError(f"a depth code has the shape (..., 3, H, W), not {tuple(code.shape)}")
    code = code.float()
    if scales == "single":
        code = code.mean(-3, keepdim=True).expand_as(code)
    code = code.clamp(-SATURATED, SATURATED)
    depths = _pivots(scales, code.device) * (1 + code) / (1 - code)
    weights = ((1 - code**2) ** 2).clamp(min=1e-12)
    return ((weights * depths).sum(-3) / weights.sum(-3)).clamp(max=FARTHEST)


def fill_holes(depth: np.ndarray) -> np.ndarray:
    """Each hole (0) takes its nearest depth. A VAE would smear a hole's code over the pixels around it."""
    holes = depth <= 0
    if not holes.any() or holes.all():
        return depth
    return depth[tuple(distance_transform_edt(holes, return_distances=False, return_indices=True))]
