"""Images and videos: what they are (`probe`) and their pixels (`load_image`)."""

import hashlib
import io
import stat
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import PIL.Image
from PIL import ExifTags, ImageDraw, ImageFont, ImageOps

from mvstride.errors import UserError
from mvstride.records.limits import MAX_IMAGE_BYTES, MAX_PIXELS
from mvstride.records.record import Image, Marker, Message, Part, Record, Video

# Pillow also opens formats that run other programs (EPS), and FFmpeg playlists that name URLs.
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000")
_VIDEO_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,flv,ogg,asf,gif"}


class Facts(NamedTuple):
    """What decoding an image or a video file showed."""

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
def _naming(kind: str, source: str | bytes) -> Iterator[None]:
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


def _file_size(path: str) -> int:
    status = Path(path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise UserError("is not a file")
    return status.st_size


def _encoded(source: str | bytes) -> bytes:
    if (len(source) if isinstance(source, bytes) else _file_size(source)) > MAX_IMAGE_BYTES:
        raise UserError(f"is larger than the limit of {MAX_IMAGE_BYTES >> 20} MiB")
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def _limit_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(f"is {width}x{height}, more than the limit of {MAX_PIXELS:,} pixels")


def _open(encoded: bytes) -> PIL.Image.Image:
    with warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning):
        picture = PIL.Image.open(io.BytesIO(encoded), formats=_IMAGE_FORMATS)
    _limit_pixels(*picture.size)
    return picture


def _upright_size(picture: PIL.Image.Image) -> tuple[int, int]:
    if picture.format == "TIFF":  # Pillow turns these itself, as it loads them
        picture.load()
    turned = picture.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (picture.height, picture.width) if turned else picture.size


def _eight_bit(picture: PIL.Image.Image) -> PIL.Image.Image:
    """16-bit and float grey levels scaled to 0-255, where Pillow's own conversion clips them."""
    import numpy as np

    levels, white = np.asarray(picture), 1 if picture.mode == "F" else 65535
    if not 0 <= levels.min() <= levels.max() <= white:
        raise UserError(f"has values outside 0-{white}; save it with 8 or 16 bits")
    return PIL.Image.fromarray(np.rint(levels * np.float32(255 / white)).astype(np.uint8))


def _rgb(picture: PIL.Image.Image) -> PIL.Image.Image:
    if picture.mode.startswith(("I", "F")):
        picture = _eight_bit(picture)
    if picture.has_transparency_data:
        picture = PIL.Image.alpha_composite(
            PIL.Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
        )
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _draw(picture: PIL.Image.Image, markers: tuple[Marker, ...]) -> None:
    """Marks grow with the picture, so that they look the same once the processor has resized it."""
    pen, side = ImageDraw.Draw(picture), max(picture.size)
    line, radius, letter = max(1, round(side / 200)), max(2, round(side / 80)), max(10, round(side / 36))
    for marker in markers:
        xs = [x * picture.width / 1000 for x in marker.coordinates[0::2]]
        ys = [y * picture.height / 1000 for y in marker.coordinates[1::2]]
        if len(xs) == 1:
            pen.circle((xs[0], ys[0]), radius, marker.colour, "white", max(1, line // 2))
            left, top = xs[0] + radius + line, ys[0] - letter / 2
        else:
            right, bottom = min(max(xs), picture.width - 1), min(max(ys), picture.height - 1)
            left, top = min(*xs, right), min(*ys, bottom)
            pen.rectangle((left, top, right, bottom), outline=marker.colour, width=line)
            left, top = left + 2 * line, top + line
        if marker.label:
            font = ImageFont.load_default(letter)
            left = max(0, min(left, picture.width - pen.textlength(marker.label, font)))
            top = max(0, min(top, picture.height - 1.25 * letter))
            pen.text(
                (left, top), marker.label, marker.colour, font, stroke_width=line / 2, stroke_fill="white"
            )


def load_image(image: Image) -> PIL.Image.Image:
    """The upright RGB picture at its own size, with transparency on white and its markers drawn."""
    with _naming("image", image.source):
        encoded = _encoded(image.source)
        if image.digest and digest_of(encoded) != image.digest:
            raise UserError("has changed since the data was checked")
        picture = _open(encoded)
        ImageOps.exif_transpose(picture, in_place=True)
        picture = _rgb(picture)
        if image.markers:
            _draw(picture, image.markers)
        return picture


def image_size(source: str | bytes) -> tuple[int, int]:
    """The upright width and height, without checking the pixels."""
    with _naming("image", source):
        return _upright_size(_open(_encoded(source)))


def inspect_image(source: str | bytes) -> Facts:
    """Decode the whole image, so that a truncated file fails here and not in the middle of a run."""
    with _naming("image", source):
        encoded = _encoded(source)
        picture = _open(encoded)
        size = _upright_size(picture)
        picture.draft(None, (1, 1))  # a JPEG is still read to its end, at a fraction of the cost
        picture.load()
        if picture.mode not in ("RGB", "RGBA", "L", "P"):
            _rgb(picture)
        return Facts(digest_of(encoded), *size)


def _count_frames(container: Any, stream: Any) -> tuple[int, int]:
    """The number of frames shown and the time of the last key frame. Refuses a file that ends early."""
    shown, last_key, end = 0, 0, 0.0
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index and packet.size:
            if packet.is_corrupt:
                raise UserError("is truncated or damaged")
            shown += not packet.is_discard
            last_key = packet.pts if packet.is_keyframe and packet.pts else last_key
    # These two formats state their length up front; the others' is only an estimate.
    stated = (container.duration or 0) / 1e6 if container.format.name.startswith(("mov", "matroska")) else 0
    if end < stated - 0.5:
        raise UserError(f"is truncated: it ends at {end:.1f} of {stated:.1f} s")
    return shown, last_key


def inspect_video(path: str) -> Facts:
    """Read every packet, and decode the first frame and the last ones; all frames would take minutes."""
    import av

    with _naming("video", path):
        _file_size(path)
        with av.open(path, container_options=_VIDEO_OPTIONS) as container:
            if not container.streams.video:
                raise UserError("has no video stream")
            stream = container.streams.video[0]
            _limit_pixels(stream.width, stream.height)
            count, last_key = _count_frames(container, stream)
            fps = stream.average_rate or stream.guessed_rate
        with av.open(path, container_options=_VIDEO_OPTIONS) as container:
            first = next(container.decode(video=0), None)
            if first is None or not fps:
                raise UserError("has no frames")
            if last_key:
                container.seek(last_key, stream=container.streams.video[0])
                for _ in container.decode(video=0):
                    pass
        with Path(path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        size = (first.height, first.width) if first.rotation % 180 == 90 else (first.width, first.height)
        return Facts(digest, *size, count, float(fps))


@lru_cache(maxsize=4096)
def _file_facts(path: str, is_video: bool, _stamp: tuple[int, int, int]) -> Facts:
    return inspect_video(path) if is_video else inspect_image(path)


_embedded_facts: dict[str, Facts] = {}


def inspect(source: str | bytes, is_video: bool) -> Facts:
    """The facts about one image or video, remembered for the next records that show it."""
    if isinstance(source, str):
        return _file_facts(source, is_video, file_stamp(source))
    digest = digest_of(source)
    if (facts := _embedded_facts.get(digest)) is None:
        if len(_embedded_facts) >= 65536:
            _embedded_facts.clear()
        facts = _embedded_facts[digest] = inspect_image(source)
    return facts


def probe(record: Record, look_up: Callable[[str | bytes, bool], Facts] = inspect) -> Record:
    """`record` with each image's and video's facts filled in. Raises `UserError` for an unusable one."""

    def image(part: Image) -> Image:
        if part.digest:
            return part
        facts = look_up(part.source, False)
        return Image(part.source, part.markers, facts.digest, (facts.width, facts.height))

    def fill(part: Part) -> Part:
        if isinstance(part, str) or part.digest:
            return part
        if isinstance(part, Image):
            return image(part)
        if isinstance(part.source, str):
            digest, width, height, frame_count, fps = look_up(part.source, True)
            return Video(part.source, digest, (width, height), frame_count, fps)
        frames = tuple(map(image, part.source))
        if not frames:
            raise UserError("a video has no frames")
        if len(sizes := {frame.size for frame in frames}) > 1:
            raise UserError(f"a video's frames must have one size, not {sorted(sizes)[:4]}")
        digest = digest_of(repr([(frame.digest, frame.markers) for frame in frames]).encode())
        return replace(part, source=frames, digest=digest, size=frames[0].size, frame_count=len(frames))

    messages = tuple(
        Message(turn.role, tuple(map(fill, turn.parts)), turn.weight) for turn in record.messages
    )
    return Record(record.id, messages, record.solution, record.meta, record.columns)
