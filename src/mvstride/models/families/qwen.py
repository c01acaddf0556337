"""Qwen3-VL and Qwen2.5-VL: images of any shape, with positions in time, height and width."""

from typing import Any, ClassVar

import numpy as np
import PIL.Image
import torch
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize
from transformers.models.qwen3_vl.video_processing_qwen3_vl import smart_resize as smart_resize_video

from mvstride.batching.sequence import MediaLayout, Pixels
from mvstride.batching.video import choose_frames, read_frames
from mvstride.models import qwen_vision
from mvstride.models.families import qwen_pixels
from mvstride.models.families.base import LLAMA_TOKENWISE, Family, Part
from mvstride.models.inference_config import InferenceConfig
from mvstride.records.media.loading import load_image
from mvstride.records.record import Box, Image, Video

IMAGE, VIDEO = "<|image_pad|>", "<|video_pad|>"


class Qwen25VL(Family):
    model_types: ClassVar[tuple[str, ...]] = ("qwen2_5_vl",)
    prefixes: ClassVar[dict[str, Part]] = {
        "model.visual.merger": "projector",
        "model.visual.deepstack_merger_list": "projector",
        "model.visual": "vision",
    }
    end_of_turn = "<|im_end|>"
    placeholders = (IMAGE, VIDEO)
    media_tokens = r"<\|vision_\w+\|>"
    tokenwise_modules = LLAMA_TOKENWISE

    def __init__(self, config: Any, processor: Any, inference_config: InferenceConfig) -> None:
        super().__init__(config, processor, inference_config)
        images = processor.image_processor
        self.cell = images.patch_size * images.merge_size  # pixels along one token's side
        self.slice_frames = images.temporal_patch_size
        levels = 1 + len(getattr(config.vision_config, "deepstack_visual_indexes", ()))
        self.state_width = levels * images.merge_size**2 * config.vision_config.hidden_size
        size = self.image_bounds(inference_config.max_image_tokens)
        images.size.shortest_edge, images.size.longest_edge = size["shortest_edge"], size["longest_edge"]

    def image_bounds(self, tokens: int) -> dict[str, int]:
        """The image processor's `size`: the least and the most pixels."""
        most = (tokens or self.inference_config.max_image_tokens) * self.cell**2
        # Enlarging a small image rounds up, so the floor stays well below the budget.
        least = min(self.processor.image_processor.size.shortest_edge, most // 2)
        return {"shortest_edge": least, "longest_edge": most}

    def slot(self, media: Image | Video) -> tuple[str, str]:
        return ("image", IMAGE) if isinstance(media, Image) else ("video", VIDEO)

    def grid(self, resized: tuple[int, int], slices: int = 1) -> np.ndarray:
        return np.indices((slices, *(side // self.cell for side in resized))).reshape(3, -1)

    def resized(self, image: Image) -> tuple[int, int]:
        """The height and width at which the model sees `image`."""
        return smart_resize(*image.size[::-1], self.cell, *self.image_bounds(image.max_tokens).values())

    def image_layout(self, image: Image) -> MediaLayout:
        return MediaLayout(IMAGE, (self.grid(self.resized(image)),))

    def box_text(self, box: Box, image: Image) -> str:
        """In pixels of the resized image."""
        sides = self.resized(image)[::-1]
        return str([round(share * sides[axis % 2]) for axis, share in enumerate(box.coordinates)])

    def video_pixel_range(self, frames: int) -> tuple[int, int]:
        """The video processor's bounds, which here apply to each frame."""
        tokens = min(
            self.inference_config.max_image_tokens,
            self.inference_config.max_video_tokens * self.slice_frames // frames,
        )
        return self.cell**2, max(1, tokens) * self.cell**2

    def video_layout(self, video: Video) -> MediaLayout:
        metadata = choose_frames(video, self.max_frames)
        frames = len(metadata.frames_indices)
        resized = smart_resize(*video.size[::-1], self.cell, *self.video_pixel_range(frames))
        run = self.grid(resized, frames // self.slice_frames)
        # In fp32, as the model has it.
        seconds_per_slice = torch.tensor(self.slice_frames / metadata.sampled_fps)
        interval = self.config.vision_config.tokens_per_second * seconds_per_slice
        run[0] = (torch.from_numpy(run[0]) * interval).long().numpy()
        return MediaLayout(VIDEO, (run,))

    def pixels(self, media: Image | Video) -> Pixels:
        if isinstance(media, Image):
            return qwen_pixels.of_image(self.processor, load_image(media), self.resized(media))
        frames = read_frames(media, choose_frames(media, self.max_frames))
        least, most = self.video_pixel_range(len(frames))
        output = self.processor.video_processor(
            videos=[frames],
            size={"shortest_edge": least, "longest_edge": most},
            do_sample_frames=False,
            do_rescale=False,
            do_normalize=False,
            cap_pixels_per_frame=False,
            input_data_format="channels_last",
            return_tensors="pt",
        )
        return qwen_pixels.of_video(output["pixel_values_videos"], output["video_grid_thw"])

    def blank(self) -> Pixels:
        size = self.cell, self.cell
        return qwen_pixels.of_image(self.processor, PIL.Image.new("RGB", size), size)

    def features(self, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        return self.project(model, self.encode(model, pixels))

    def encode(self, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        patches = qwen_pixels.patches(self.processor, pixels, model.dtype)
        return qwen_vision.encode(model.model.visual, patches, pixels["grids"])

    def project(self, model: Any, states: list[torch.Tensor]) -> list[torch.Tensor]:
        return qwen_vision.project(model.model.visual, states)

    def vision_blocks(self, model: Any) -> list[torch.nn.Module]:
        return list(model.model.visual.blocks)

    def stock_inputs(self, tokens: torch.Tensor, pixels: Pixels) -> dict[str, torch.Tensor]:
        kinds = (tokens == self.config.image_token_id).int()
        return {
            "pixel_values": qwen_pixels.patches(self.processor, pixels, torch.float32),
            "image_grid_thw": pixels["grids"],
            "mm_token_type_ids": kinds,
        }

    def decoder(self, model: Any) -> Any:
        return model.model.language_model

    def tune(self, model: Any) -> None:
        qwen_vision.tune(model.model.visual, self.decoder(model))


class Qwen3VL(Qwen25VL):
    """A video is a series of two-frame images, each after its time in words."""

    model_types: ClassVar[tuple[str, ...]] = ("qwen3_vl", "qwen3_vl_moe")

    def slot(self, media: Image | Video) -> tuple[str, str]:
        return (
            ("image", IMAGE)
            if isinstance(media, Image)
            else ("video", f"<|vision_start|>{VIDEO}<|vision_end|>")
        )

    def box_text(self, box: Box, image: Image) -> str:
        return box.text

    def video_pixel_range(self, frames: int) -> tuple[int, int]:
        """This video processor's bounds apply to all frames together."""
        least, most = super().video_pixel_range(frames)
        return least * frames, most * frames

    def video_layout(self, video: Video) -> MediaLayout:
        metadata = choose_frames(video, self.max_frames)
        frames = len(metadata.frames_indices)
        bounds = self.video_pixel_range(frames)
        resized = smart_resize_video(frames, *video.size[::-1], self.slice_frames, self.cell, *bounds)
        slices, merge = frames // self.slice_frames, self.processor.video_processor.merge_size
        one_token_a_slice = {
            "video_grid_thw": torch.tensor([[slices, merge, merge]]),
            "video_metadata": [metadata],
        }
        return MediaLayout(
            self.processor.replace_video_token(one_token_a_slice, 0), (self.grid(resized),) * slices
        )
