"""Video files, decoded by PyAV."""

import hashlib
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.records.media.io import CHANGED, MediaInfo, file_size, limit_pixels, naming

# FFmpeg also opens playlists, which name URLs.
_VIDEO_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,flv,ogg,asf,gif"}
_MOST_BYTES_HELD = 256 << 20  # of a file whose packets are all in memory at once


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


def _opened(path: str) -> Any:
    import av

    try:
        return av.open(path, container_options=_VIDEO_OPTIONS)
    except av.InvalidDataError:  # Most MP4 files end with their index, so a cut one does not even open.
        raise UserError("cannot be read: it is truncated, damaged, or not a video") from None


def inspect_video(path: str) -> MediaInfo:
    """Read every packet, and decode the first frame and the last ones; all frames would take minutes."""
    with naming("video", path):
        file_size(path)
        with _opened(path) as container:
            if not container.streams.video:
                raise UserError("has no video stream")
            stream = container.streams.video[0]
            limit_pixels(stream.width, stream.height)
            count, last_key = _count_frames(container, stream)
            fps = stream.average_rate or stream.guessed_rate
        with _opened(path) as container:
            first = next(container.decode(video=0), None)
            if first is None or not fps:
                raise UserError("has no frames")
            if last_key:
                container.seek(last_key, stream=container.streams.video[0])
                for _ in container.decode(video=0):
                    pass
        size = (first.height, first.width) if first.rotation % 180 == 90 else (first.width, first.height)
        return MediaInfo(_digest(path), *size, count, float(fps))


def _upright(frame: Any) -> Any:
    import numpy as np

    return np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)


def _decoded_in_turn(container: Any, indices: Sequence[int]) -> dict[int, Any]:
    numbered = zip(range(indices[-1] + 1), container.decode(video=0), strict=False)
    return {index: _upright(frame) for index, frame in numbered if index in indices}


def _decoded_sparsely(container: Any, indices: Sequence[int]) -> dict[int, Any]:
    """Decodes only what these frames depend on. It finds none unless packets give their frames' times."""
    from av.video.frame import PictureType

    if not container.format.name.startswith(("mov", "matroska")) or container.size > _MOST_BYTES_HELD:
        return {}
    packets = [packet for packet in container.demux(video=0) if packet.size]
    if len({packet.pts for packet in packets} - {None}) < len(packets):
        return {}
    shown = sorted((packet.pts, place) for place, packet in enumerate(packets) if not packet.is_discard)
    keys = sorted((packet.pts, place) for place, packet in enumerate(packets) if packet.is_keyframe)
    wanted = {shown[index]: index for index in indices if index < len(shown)}
    # From each key frame, the last packet that is needed.
    stops: dict[int, int] = {}
    for time, place in wanted:
        start = keys[before - 1][1] if (before := bisect_right(keys, (time, place))) else 0
        stops[start] = max(place, stops.get(start, 0))
    by_time, frames = {time: index for (time, _), index in wanted.items()}, {}
    decoder = container.streams.video[0].codec_context
    for start, stop in stops.items():
        starts_whole = False
        for packet in (*packets[start : stop + 1], None):
            decoder.skip_frame = "DEFAULT" if packet is None or packet.pts in by_time else "NONREF"
            for frame in decoder.decode(packet):
                starts_whole |= frame.pts == packets[start].pts and frame.pict_type == PictureType.I
                if frame.pts in by_time:
                    frames[by_time[frame.pts]] = _upright(frame)
        if not starts_whole:  # With intra refresh, a key frame holds only a strip of the picture.
            return {}
        decoder.flush_buffers()
    return frames


def decode_frames(path: str, digest: str, indices: Sequence[int]) -> list[Any]:
    """The frames with these ascending numbers, as upright RGB arrays."""
    with naming("video", path):
        if _digest(path) != digest:
            raise UserError(CHANGED)
        for decoded in (_decoded_sparsely, _decoded_in_turn):
            with _opened(path) as container:
                frames = decoded(container, indices)
            if frames.keys() == set(indices):
                return [frames[index] for index in indices]
        raise UserError(f"ends before frame {indices[-1]}")
