"""SmolVLM (the Idefics3 architecture): square tiles, with positions along one axis."""

import math
from typing import Any, ClassVar

import numpy as np
import torch

from mvstride.batching.sequence import MediaLayout, Pixels
from mvstride.batching.video import choose_frames, read_frames
from mvstride.models.families.base import LLAMA_TOKENWISE, Family, Part
from mvstride.models.inference_config import InferenceConfig
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image, Video

IMAGE = "<image>"


class SmolVLM(Family):
    """The model knows no video, so it sees a video's frames as images of one tile each."""

    model_types: ClassVar[tuple[str, ...]] = ("idefics3",)
    prefixes: ClassVar[dict[str, Part]] = {"model.vision_model": "vision", "model.connector": "projector"}
    end_of_turn = "<end_of_utterance>"
    placeholders = (IMAGE,)
    media_tokens = r"<fake_token_around_image>|<global-img>|<row_\d+_col_\d+>"
    tokenwise_modules = LLAMA_TOKENWISE

    def __init__(self, config: Any, processor: Any, inference_config: InferenceConfig) -> None:
        super().__init__(config, processor, inference_config)
        images = processor.image_processor
        self.tile_tokens = processor.image_seq_len
        self.state_width = config.scale_factor**2 * config.vision_config.hidden_size
        self.tile = {"longest_edge": images.max_image_size["longest_edge"]}
        splitting = self._splitting(inference_config.max_image_tokens)
        images.do_image_splitting = splitting["do_image_splitting"]
        images.size.longest_edge = splitting["size"]["longest_edge"]
        self.max_frames = min(
            inference_config.max_video_frames, inference_config.max_video_tokens // self.tile_tokens
        )

    def _splitting(self, tokens: int) -> dict[str, Any]:
        """The image processor's settings for a budget."""
        tiles = (tokens or self.inference_config.max_image_tokens) // self.tile_tokens
        # A split image is at most side x side tiles and one overview; the model was trained up to 4 x 4.
        side = min(4, max(1, math.isqrt(max(0, tiles - 1))))
        return {"do_image_splitting": side > 1, "size": {"longest_edge": side * self.tile["longest_edge"]}}

    def slot(self, media: Image | Video) -> tuple[str, str]:
        return "image", IMAGE

    def overview(self, image: Image) -> tuple[int, int]:
        return math.isqrt(self.tile_tokens), math.isqrt(self.tile_tokens)

    def _tiles(self, rows: int, columns: int, repeats: int = 1) -> MediaLayout:
        text = self.processor.replace_image_token({"rows": [[rows]], "cols": [[columns]]}, 0)
        text = text.replace(IMAGE * self.tile_tokens, IMAGE) * repeats
        return MediaLayout(text, (np.tile(np.arange(self.tile_tokens), (3, 1)),) * text.count(IMAGE))

    def image_layout(self, image: Image) -> MediaLayout:
        count = self.processor.image_processor.get_number_of_image_patches
        return self._tiles(*count(*image.size[::-1], self._splitting(image.max_tokens))[1:])

    def video_layout(self, video: Video) -> MediaLayout:
        return self._tiles(0, 0, len(choose_frames(video, self.max_frames).frames_indices))

    def pixels(self, media: Image | Video) -> Pixels:
        if isinstance(media, Image):
            splitting = self._splitting(media.max_tokens)
            output = self.processor.image_processor([[load_image(media)]], return_tensors="pt", **splitting)
        else:
            output = self.processor.image_processor(
                [list(read_frames(media, choose_frames(media, self.max_frames)))],
                size=self.tile,
                do_image_splitting=False,
                input_data_format="channels_last",
                return_tensors="pt",
            )
        return {"tiles": output["pixel_values"][0]}

    def blank(self) -> Pixels:
        side = self.config.vision_config.patch_size * self.config.scale_factor
        return {"tiles": torch.zeros(1, 3, side, side)}

    def features(self, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        return self.project(model, self.encode(model, pixels))

    def encode(self, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        return [model.model.vision_model(pixels["tiles"].to(model.dtype)).last_hidden_state]

    def project(self, model: Any, states: list[torch.Tensor]) -> list[torch.Tensor]:
        return [model.model.connector(states[0]).flatten(0, 1)]

    def stock_inputs(self, tokens: torch.Tensor, pixels: Pixels) -> dict[str, torch.Tensor]:
        return {"pixel_values": pixels["tiles"][None]}

    def decoder(self, model: Any) -> Any:
        return model.model.text_model

    def position_ids(self, positions: torch.Tensor) -> torch.Tensor:
        return positions[0]
