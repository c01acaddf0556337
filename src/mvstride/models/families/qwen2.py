"""Qwen2-VL, the forerunner of Qwen2.5-VL."""

from typing import Any, ClassVar

from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

from mvstride.batching.sequence import MediaLayout
from mvstride.batching.video import choose_frames
from mvstride.models.families.qwen import VIDEO, Qwen25VL
from mvstride.models.inference_config import InferenceConfig
from mvstride.records.record import Box, Image, Video


class Qwen2VL(Qwen25VL):
    """Boxes are in 0-1000, and a video's time counts pairs of frames, whatever their rate."""

    model_types: ClassVar[tuple[str, ...]] = ("qwen2_vl",)

    def __init__(self, config: Any, processor: Any, inference_config: InferenceConfig) -> None:
        super().__init__(config, processor, inference_config)
        # This tower's `hidden_size` is the width of its output.
        self.state_width = config.vision_config.spatial_merge_size**2 * config.vision_config.embed_dim

    def box_text(self, box: Box, image: Image) -> str:
        return box.text

    def video_layout(self, video: Video) -> MediaLayout:
        frames = len(choose_frames(video, self.max_frames).frames_indices)
        resized = smart_resize(*video.size[::-1], self.cell, *self.video_pixel_range(frames))
        return MediaLayout(VIDEO, (self.grid(resized, frames // self.slice_frames),))
