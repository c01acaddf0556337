"""Depth maps: 16-bit PNG or TIFF, float TIFF, and NumPy's .npy."""

import io
from typing import TYPE_CHECKING

from mvstride.errors import UserError
from mvstride.records.media.io import MediaInfo, digest_of, limit_pixels, naming, open_picture, read_encoded

if TYPE_CHECKING:
    import numpy as np


def _metres(encoded: bytes, scale: float | None) -> "np.ndarray":
    import numpy as np

    if encoded.startswith(np.lib.format.MAGIC_PREFIX):
        stored = np.load(io.BytesIO(encoded), allow_pickle=False)
    else:
        stored = np.asarray(open_picture(encoded))
    if stored.ndim == 3 and 1 in (stored.shape[0], stored.shape[2]):
        stored = stored[0] if len(stored) == 1 else stored[..., 0]
    if stored.ndim != 2 or stored.dtype.kind not in "fiu" or stored.itemsize < 2:
        raise UserError(
            f"holds {stored.dtype} values of shape {stored.shape}; depth needs one channel of 16 bits or "
            "more, and a picture of a depth map has lost its metres"
        )
    limit_pixels(*stored.shape[::-1])
    known = np.isfinite(stored) & (stored > 0)
    if stored.dtype == np.uint16:  # many sensors mark a missing return with the largest value
        known &= stored < 65535
    if not known.any():
        raise UserError("has no pixel with a depth above 0")
    scale = scale or (1 if stored.dtype.kind == "f" else 1000)
    return np.where(known, stored, 0).astype(np.float32) / np.float32(scale)


def load_depth(source: str | bytes, scale: float | None = None, digest: str = "") -> "np.ndarray":
    """Metres, (height, width), with 0 in holes.

    `scale` is the stored units per metre: by default 1,000 for whole numbers and 1 for floats.
    """
    with naming("depth map", source):
        return _metres(read_encoded(source, digest), scale)


def inspect_depth(source: str | bytes) -> MediaInfo:
    with naming("depth map", source):
        encoded = read_encoded(source)
        return MediaInfo(digest_of(encoded), *_metres(encoded, None).shape[::-1])
