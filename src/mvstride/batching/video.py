"""A video's frames. qwen-vl-utils chooses how many; PyAV decodes them; the model's processor resizes them.

qwen-vl-utils' own default decoder needs `torchvision.io.read_video`, which current torchvision lacks.
"""

import numpy as np
from qwen_vl_utils.vision_process import FPS, FRAME_FACTOR, calculate_video_frame_range, smart_nframes
from transformers.video_utils import VideoMetadata

from mvstride.errors import UserError
from mvstride.records.media.loading import load_frames
from mvstride.records.record import Video


def choose_frames(video: Video, most: int) -> VideoMetadata:
    """Evenly spread frames, in pairs, up to `most`: all of a list, and by default two a second of a file."""
    total, most = video.frame_count, max(FRAME_FACTOR, most - most % FRAME_FACTOR)
    settings, first = dict(video.sampling), 0
    fps = video.fps or settings.get("sample_fps", FPS)
    if isinstance(video.source, str) and total >= FRAME_FACTOR:
        if (asked := max(settings.get("nframes", 0), settings.get("min_frames", 0))) > most:
            raise UserError(f"its video asks for {asked:g} frames, but gets {most}; raise max_video_frames")
        try:
            first, _, total = calculate_video_frame_range(settings, total, fps)
            ceiling = min(most, total, settings.get("max_frames", most))
            if settings.get("fps", 0) > fps:  # It would warn that the video has fewer frames than that.
                settings["fps"], settings["min_frames"] = 0, ceiling - ceiling % FRAME_FACTOR
            count = smart_nframes(settings | {"max_frames": ceiling}, total, fps)
        except ValueError as error:
            raise UserError(f"its video does not fit {dict(video.sampling)}: {error}") from None
    else:
        count = min(most, total + -total % FRAME_FACTOR)
    indices = np.linspace(first, first + max(total, count) - 1, count).round().clip(max=first + total - 1)
    return VideoMetadata(total_num_frames=total, fps=fps, frames_indices=indices.astype(int).tolist())


def read_frames(video: Video, chosen: VideoMetadata) -> np.ndarray:
    """The chosen frames, upright, as (frames, height, width, 3)."""
    return np.stack(load_frames(video, chosen.frames_indices))
