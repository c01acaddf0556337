"""What reading any media file takes: limits, digests, and errors that name the file."""

import hashlib
import io
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import PIL.Image

from mvstride.errors import UserError
from mvstride.records.limits import MAX_IMAGE_BYTES, MAX_PIXELS

Kind = Literal["image", "video", "depth"]
CHANGED = "has changed since the data was checked"

# Pillow also opens formats that run other programs (EPS).
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000")


class MediaInfo(NamedTuple):
    """What decoding a media file showed."""

    digest: str
    width: int
    height: int
    frame_count: int = 0
    fps: float = 0.0


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def file_stamp(path: str) -> tuple[int, int, int]:
    """Changes whenever the file does: a copy can preserve the modification time, but not the change time."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return (-1, 0, 0)
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@contextmanager
def naming(kind: str, source: str | bytes) -> Iterator[None]:
    """Decoders raise nearly any exception on damaged input; each becomes a `UserError` about `source`."""
    name = f"{kind} {source}" if isinstance(source, str) else f"an embedded {kind}"
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{name} does not exist (relative paths start at image_root)") from None
    except PIL.UnidentifiedImageError:
        raise UserError(f"{name} is not in a known format ({', '.join(_IMAGE_FORMATS)})") from None
    except PIL.Image.DecompressionBombError:
        raise UserError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels") from None
    except UserError as error:
        raise UserError(f"{name} {error}") from None
    except Exception as error:
        raise UserError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def file_size(path: str) -> int:
    status = Path(path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise UserError("is not a file")
    return status.st_size


def read_encoded(source: str | bytes, digest: str = "") -> bytes:
    if (len(source) if isinstance(source, bytes) else file_size(source)) > MAX_IMAGE_BYTES:
        raise UserError(f"is larger than the limit of {MAX_IMAGE_BYTES >> 20} MiB")
    encoded = source if isinstance(source, bytes) else Path(source).read_bytes()
    if digest and digest_of(encoded) != digest:
        raise UserError(CHANGED)
    return encoded


def limit_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(f"is {width}x{height}, more than the limit of {MAX_PIXELS:,} pixels")


def open_picture(encoded: bytes) -> PIL.Image.Image:
    with warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning):
        picture = PIL.Image.open(io.BytesIO(encoded), formats=_IMAGE_FORMATS)
    limit_pixels(*picture.size)
    return picture
