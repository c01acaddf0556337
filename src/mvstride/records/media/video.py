"""Video files, decoded by PyAV."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.records.media.io import CHANGED, MediaInfo, file_size, limit_pixels, naming

# FFmpeg also opens playlists, which name URLs.
_VIDEO_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,flv,ogg,asf,gif"}


def _digest(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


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


def inspect_video(path: str) -> MediaInfo:
    """Read every packet, and decode the first frame and the last ones; all frames would take minutes."""
    import av

    with naming("video", path):
        file_size(path)
        with av.open(path, container_options=_VIDEO_OPTIONS) as container:
            if not container.streams.video:
                raise UserError("has no video stream")
            stream = container.streams.video[0]
            limit_pixels(stream.width, stream.height)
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
        size = (first.height, first.width) if first.rotation % 180 == 90 else (first.width, first.height)
        return MediaInfo(_digest(path), *size, count, float(fps))


def decode_frames(path: str, digest: str, indices: Sequence[int]) -> list[Any]:
    """The frames with these ascending numbers, as upright RGB arrays."""
    import av
    import numpy as np

    with naming("video", path):
        if _digest(path) != digest:
            raise UserError(CHANGED)
        with av.open(path, container_options=_VIDEO_OPTIONS) as container:
            frames = {
                index: np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
                for index, frame in zip(range(indices[-1] + 1), container.decode(video=0), strict=False)
                if index in indices
            }
        if indices[-1] not in frames:
            raise UserError(f"ends before frame {indices[-1]}")
        return [frames[index] for index in indices]
