"""A record's media: what they are (`probe`), and an image's pixels (`load_image`)."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any

import PIL.Image
from PIL import ExifTags, ImageDraw, ImageFont, ImageOps

from mvstride.errors import UserError
from mvstride.records.media.depth import inspect_depth, load_depth
from mvstride.records.media.io import (
    Kind,
    MediaInfo,
    digest_of,
    file_stamp,
    naming,
    open_picture,
    read_encoded,
)
from mvstride.records.media.video import decode_frames, inspect_video
from mvstride.records.record import Image, Marker, Message, Part, Record, Target, Video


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


def load_image(image: Image, at_least: int | None = None) -> PIL.Image.Image:
    """The upright RGB picture at its own size, with transparency on white and its markers drawn.

    With `at_least`, a JPEG may be decoded at a smaller size, with sides no shorter than that.
    """
    with naming("image", image.source):
        picture = open_picture(read_encoded(image.source, image.digest))
        if at_least:
            picture.draft(None, (at_least, at_least))
        ImageOps.exif_transpose(picture, in_place=True)
        picture = _rgb(picture)
        if image.markers:
            _draw(picture, image.markers)
        return picture


def load_frames(video: Video, indices: Sequence[int]) -> list[Any]:
    """The frames of a probed video with these ascending numbers, as upright RGB arrays."""
    import numpy as np

    if isinstance(video.source, str):
        return decode_frames(video.source, video.digest, indices)
    return [np.asarray(load_image(video.source[index])) for index in indices]


def load_target(target: Target) -> Any:
    """A depth map as an array of metres, or else a picture."""
    if target.kind == "depth":
        return load_depth(target.source, target.scale, target.digest)
    return load_image(Image(target.source, digest=target.digest))


def image_size(source: str | bytes) -> tuple[int, int]:
    """The upright width and height, without checking the pixels."""
    with naming("image", source):
        return _upright_size(open_picture(read_encoded(source)))


def inspect_image(source: str | bytes) -> MediaInfo:
    """Decode the whole image, so that a truncated file fails here and not in the middle of a run."""
    with naming("image", source):
        encoded = read_encoded(source)
        picture = open_picture(encoded)
        size = _upright_size(picture)
        picture.draft(None, (1, 1))  # a JPEG is still read to its end, at a fraction of the cost
        picture.load()
        if picture.mode not in ("RGB", "RGBA", "L", "P"):
            _rgb(picture)
        return MediaInfo(digest_of(encoded), *size)


INSPECTORS: dict[Kind, Callable[[Any], MediaInfo]] = {
    "image": inspect_image,
    "video": inspect_video,
    "depth": inspect_depth,
}


@lru_cache(maxsize=4096)
def _file_info(path: str, kind: Kind, _stamp: tuple[int, int, int]) -> MediaInfo:
    return INSPECTORS[kind](path)


_embedded_info: dict[tuple[str, Kind], MediaInfo] = {}


def inspect(source: str | bytes, kind: Kind) -> MediaInfo:
    """The `MediaInfo` of one image or video, cached for later records that show it."""
    if isinstance(source, str):
        return _file_info(source, kind, file_stamp(source))
    key = digest_of(source), kind
    if (info := _embedded_info.get(key)) is None:
        if len(_embedded_info) >= 65536:
            _embedded_info.clear()
        info = _embedded_info[key] = INSPECTORS[kind](source)
    return info


def inspect_videos(records: Iterable[Record]) -> None:
    """Inspect their video files in threads, ahead of `probe`, which reports any that is unusable."""
    paths = {
        part.source: None
        for record in records
        for part in record.media
        if isinstance(part, Video) and isinstance(part.source, str) and not part.digest
    }
    with ThreadPoolExecutor(8) as pool:
        for path in paths:
            pool.submit(inspect, path, "video")


def _refuse_other_pictures(digests: Any, messages: tuple[Message, ...]) -> None:
    """A generated record knows how the digest of each of its images begins."""
    if not isinstance(digests, list):
        return
    images = [part for turn in messages for part in turn.parts if isinstance(part, Image)]
    for image, digest in zip(images, digests, strict=True) if len(images) == len(digests) else ():
        if not image.digest.startswith(str(digest)):
            with naming("image", image.source):
                raise UserError(
                    "is not the picture that this record was generated from, so its answer may be wrong; "
                    "generate the data again, or drop meta.image_digests if you only re-encoded it"
                )


def probe(record: Record, look_up: Callable[[str | bytes, Kind], MediaInfo] = inspect) -> Record:
    """`record` with each image's and video's info filled in. Raises `UserError` for an unusable one."""

    def image(part: Image) -> Image:
        if part.digest:
            return part
        info = look_up(part.source, "image")
        return Image(part.source, part.markers, info.digest, (info.width, info.height))

    def fill(part: Part) -> Part:
        if isinstance(part, str) or part.digest:
            return part
        if isinstance(part, Image):
            return image(part)
        if isinstance(part.source, str):
            digest, width, height, frame_count, fps = look_up(part.source, "video")
            return Video(part.source, digest, (width, height), frame_count, fps, part.sampling)
        frames = tuple(map(image, part.source))
        if not frames:
            raise UserError("a video has no frames")
        if len(sizes := {frame.size for frame in frames}) > 1:
            raise UserError(f"a video's frames must have one size, not {sorted(sizes)[:4]}")
        # This text is part of the data's fingerprint in stored runs, which resume only if it stays the same.
        digest = digest_of(repr([(frame.digest, frame.markers) for frame in frames]).encode())
        return replace(part, source=frames, digest=digest, size=frames[0].size, frame_count=len(frames))

    messages = tuple(turn.with_parts(tuple(map(fill, turn.parts))) for turn in record.messages)
    _refuse_other_pictures(record.meta.get("image_digests"), messages)
    if (target := record.target) and not target.digest:
        info = look_up(target.source, target.kind)
        target = replace(target, digest=info.digest, size=(info.width, info.height))
    return Record(
        record.id, messages, record.solution, record.meta, record.columns, target, record.loss_weight
    )
