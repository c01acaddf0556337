"""InternVL 3.5 and 3, in transformers' own format: square tiles, with positions along one axis."""

import math
from typing import Any, ClassVar

import numpy as np
import torch

from mvstride.batching.sequence import MediaLayout, Pixels
from mvstride.batching.video import choose_frames, read_frames
from mvstride.models.families.base import LLAMA_TOKENWISE, Family, Part
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.wrapping import replaced
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image, Video

IMAGE, VIDEO = "<IMG_CONTEXT>", "<video>"
MOST_TILES = 12  # beside the overview, as in the published processors


class InternVL(Family):
    """An image is a grid of tiles and an overview, or a single tile. A video has a tile for each frame."""

    model_types: ClassVar[tuple[str, ...]] = ("internvl",)
    prefixes: ClassVar[dict[str, Part]] = {
        "model.vision_tower": "vision",
        "model.multi_modal_projector": "projector",
    }
    end_of_turn = "<|im_end|>"
    placeholders = (IMAGE, VIDEO)
    media_tokens = r"</?img>"
    tokenwise_modules = LLAMA_TOKENWISE

    def __init__(self, config: Any, processor: Any, inference_config: InferenceConfig) -> None:
        super().__init__(config, processor, inference_config)
        # The published configs say it for the language model alone, and transformers then assumes a tie.
        config.tie_word_embeddings = config.text_config.tie_word_embeddings
        self.tile_tokens, self.merge = processor.image_seq_length, round(1 / config.downsample_ratio)
        self.state_width = self.merge**2 * config.vision_config.hidden_size
        processor.image_processor.max_patches = self._tiling(0)["max_patches"]
        self.max_frames = min(self.max_frames, inference_config.max_video_tokens // self.tile_tokens)

    def _tiling(self, tokens: int) -> dict[str, Any]:
        """The image processor's settings for a budget, of which the overview takes one tile."""
        tiles = (tokens or self.inference_config.max_image_tokens) // self.tile_tokens
        return {"crop_to_patches": True, "min_patches": 1, "max_patches": min(MOST_TILES, max(1, tiles - 1))}

    def slot(self, media: Image | Video) -> tuple[str, str]:
        return ("image", IMAGE) if isinstance(media, Image) else ("video", VIDEO)

    def overview(self, image: Image) -> tuple[int, int]:
        return math.isqrt(self.tile_tokens), math.isqrt(self.tile_tokens)

    def _tiles(self, expanded: str) -> MediaLayout:
        text = expanded.replace(IMAGE * self.tile_tokens, IMAGE)
        return MediaLayout(text, (np.tile(np.arange(self.tile_tokens), (3, 1)),) * text.count(IMAGE))

    def image_layout(self, image: Image) -> MediaLayout:
        count = self.processor.image_processor.get_number_of_image_patches
        tiles = count(*image.size[::-1], self._tiling(image.max_tokens))
        return self._tiles(self.processor.replace_image_token({"num_patches": [tiles]}, 0))

    def video_layout(self, video: Video) -> MediaLayout:
        frames = np.array(choose_frames(video, self.max_frames).frames_indices)
        return self._tiles(self.processor.replace_video_token({"pixel_values_videos": [frames]}, 0))

    def pixels(self, media: Image | Video) -> Pixels:
        """Frames go through the image processor too: InternVL3.5's video processor has the wrong size."""
        if isinstance(media, Image):
            pictures, settings = [load_image(media)], self._tiling(media.max_tokens)
        else:
            pictures = list(read_frames(media, choose_frames(media, self.max_frames)))
            settings = {"crop_to_patches": False, "input_data_format": "channels_last"}
        output = self.processor.image_processor(pictures, return_tensors="pt", **settings)
        return {"pixel_values": output["pixel_values"]}

    def blank(self) -> Pixels:
        height, width = self.config.vision_config.patch_size
        return {"pixel_values": torch.zeros(1, 3, self.merge * height, self.merge * width)}

    def features(self, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        return self.project(model, self.encode(model, pixels))

    def encode(self, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        with replaced(model.model, ["multi_modal_projector"], lambda _: torch.nn.Identity()):
            return [model.model.get_image_features(pixels["pixel_values"]).pooler_output]

    def project(self, model: Any, states: list[torch.Tensor]) -> list[torch.Tensor]:
        return [model.model.multi_modal_projector(states[0]).flatten(0, 1)]

    def stock_inputs(self, tokens: torch.Tensor, pixels: Pixels) -> dict[str, torch.Tensor]:
        return pixels

    def decoder(self, model: Any) -> Any:
        return model.model.language_model

    def position_ids(self, positions: torch.Tensor) -> torch.Tensor:
        return positions[0]
