"""A video's frames. qwen-vl-utils chooses how many; PyAV decodes them; the model's processor resizes them.

qwen-vl-utils' own default decoder needs `torchvision.io.read_video`, which current torchvision lacks.
"""

import numpy as np
from qwen_vl_utils.vision_process import FPS, FRAME_FACTOR, smart_nframes
from transformers.video_utils import VideoMetadata

from mvstride.records.media import load_image
from mvstride.records.record import Video
from mvstride.records.video import decode_frames


def choose_frames(video: Video, most: int) -> VideoMetadata:
    """Evenly spread frames, in pairs: two a second of a file, and all of a list, up to `most`."""
    total, most = video.frame_count, max(FRAME_FACTOR, most - most % FRAME_FACTOR)
    if isinstance(video.source, str) and total >= FRAME_FACTOR:
        count = smart_nframes({"max_frames": min(most, total)}, total, video.fps or FPS)
    else:
        count = min(most, total + -total % FRAME_FACTOR)
    indices = np.linspace(0, max(total, count) - 1, count).round().clip(max=total - 1).astype(int)
    return VideoMetadata(total_num_frames=total, fps=video.fps or FPS, frames_indices=indices.tolist())


def read_frames(video: Video, chosen: VideoMetadata) -> np.ndarray:
    """The chosen frames, upright, as (frames, height, width, 3)."""
    indices = chosen.frames_indices
    if not isinstance(video.source, str):
        return np.stack([np.asarray(load_image(video.source[index])) for index in indices])
    return np.stack(decode_frames(video.source, video.digest, indices))
