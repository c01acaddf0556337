"""What differs between model families."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import torch

from mvstride.batching.sequence import MediaLayout, Pixels
from mvstride.errors import UserError
from mvstride.models.inference_config import InferenceConfig
from mvstride.records.record import Box, Image, Video

Part = Literal["vision", "projector", "language"]

LLAMA_TOKENWISE: tuple[str, ...] = ("self_attn.q_proj", "self_attn.o_proj", "post_attention_layernorm", "mlp")
"""The `tokenwise_modules` of a layer that is built like Llama's."""

FULL_SIZE_IMAGES = 6
"""Without `max_total_image_tokens`, a record's images share this many times `max_image_tokens`."""


class Family(ABC):
    """How one architecture lays images out in its text, and runs its vision tower. It holds no weights.

    `config` and `processor` are the model's own, and `inference_config` has the token budgets.
    """

    model_types: ClassVar[tuple[str, ...]] = ()
    """Of a built-in family: the `model_type` values in config.json that it serves."""
    prefixes: ClassVar[dict[str, Part]]
    """The part of each parameter whose name starts so. The first match wins, and the rest are "language"."""
    end_of_turn: str
    """The token that ends the assistant's turn."""
    placeholders: tuple[str, ...]
    """The tokens that stand for image or video features."""
    media_tokens = ""
    """A pattern for the special tokens that surround the placeholders."""
    tokenwise_modules: tuple[str, ...] = ()
    """A decoder layer's modules that treat each token apart, and on which no key or value depends.

    The last layer runs them only at the tokens that predict a target.
    """
    recurrent_layer_modules: ClassVar[tuple[str, ...]] = ()
    """Set by a family with gated delta-rule layers like Qwen3.5's: the modules of one that are compiled.

    Each takes one or more tensors whose last dimension but one counts tokens.
    """
    state_width = 0
    """How many numbers `encode` gives for each feature. With 0, the family has no `encode` and `project`."""

    def __init__(self, config: Any, processor: Any, inference_config: InferenceConfig) -> None:
        self.config, self.processor, self.inference_config = config, processor, inference_config
        self.max_frames = inference_config.max_video_frames
        self._layouts: dict[tuple[Any, ...], MediaLayout] = {}

    @property
    def is_built_in(self) -> bool:
        return type(self).__module__.startswith("mvstride.")

    def part(self, name: str) -> Part:
        """The part that a parameter or a module belongs to."""
        return next((part for prefix, part in self.prefixes.items() if name.startswith(prefix)), "language")

    def share_budget(self, images: Sequence[Image]) -> Sequence[Image]:
        """Small images keep their size, and the others get equal shares of what they leave."""
        each = self.inference_config.max_image_tokens
        left = self.inference_config.max_total_image_tokens or FULL_SIZE_IMAGES * each
        if len(images) * each <= left:
            return images
        needs = [self.layout(image).features for image in images]
        for done, need in enumerate(sorted(needs)):
            if need > (share := max(1, left // (len(images) - done))):
                return [
                    replace(image, max_tokens=share) if own > share else image
                    for image, own in zip(images, needs, strict=True)
                ]
            left -= need
        return images

    def box_text(self, box: Box, image: Image) -> str:
        return box.text

    def layout(self, media: Image | Video) -> MediaLayout:
        shape: tuple[Any, ...]
        if isinstance(media, Image):
            shape = (media.size, media.max_tokens)
        else:
            shape = (media.size, media.frame_count, media.fps, media.sampling)
        if shape not in self._layouts:
            if len(self._layouts) > 4096:
                self._layouts.clear()
            try:
                layout = self.image_layout(media) if isinstance(media, Image) else self.video_layout(media)
            except ValueError as error:
                raise UserError(
                    f"the model cannot take {media.size[0]}x{media.size[1]} pixels: {error}"
                ) from None
            key = "max_image_tokens" if isinstance(media, Image) else "max_video_tokens"
            budget = getattr(self.inference_config, key)
            if isinstance(media, Image) and media.max_tokens:
                key, budget = "max_total_image_tokens, which the record's images share", media.max_tokens
            if layout.features > budget:
                size = f"{media.size[0]}x{media.size[1]}"
                raise UserError(f"{size} pixels need at least {layout.features} tokens; raise {key}")
            self._layouts[shape] = layout
        return self._layouts[shape]

    def overview(self, image: Image) -> tuple[int, int]:
        """The rows and columns of the image's last run of features, which covers all of it."""
        _, rows, columns = self.layout(image).runs[-1].max(1) + 1
        return int(rows), int(columns)

    @abstractmethod
    def slot(self, media: Image | Video) -> tuple[str, str]:
        """The content type to give the chat template for `media`, and the text that it writes for that."""

    @abstractmethod
    def image_layout(self, image: Image) -> MediaLayout:
        """The text that replaces the image's slot, and its features' positions, from `image.size` alone."""

    def video_layout(self, video: Video) -> MediaLayout:
        """As `image_layout`, for a family that takes videos."""
        raise UserError("this model family takes no video")

    @abstractmethod
    def pixels(self, media: Image | Video) -> Pixels:
        """`media`, decoded and preprocessed. Each tensor joins other media's along its first dimension."""

    @abstractmethod
    def blank(self) -> Pixels:
        """The smallest pixels that the vision tower takes. Under ZeRO it must run on text-only rows too."""

    @abstractmethod
    def features(self, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        """One call of `model`'s vision tower on a row's joined `pixels`.

        Returns the input embeddings, then any DeepStack levels, each (tokens, width).
        """

    @property
    def has_halves(self) -> bool:
        """Whether `encode` and `project` make up `features`. Not so if a subclass replaces only the whole."""
        nearest = next(vars(c) for c in type(self).__mro__ if vars(c).keys() & {"features", "encode"})
        return self.state_width > 0 and "encode" in nearest

    def encode(self, model: Any, pixels: Pixels) -> list[torch.Tensor]:
        """The first half of `features`: the part "vision". If that is frozen, an image's states are kept.

        Along each tensor's first dimension, every medium has a share in proportion to its features.
        """
        raise NotImplementedError

    def project(self, model: Any, states: list[torch.Tensor]) -> list[torch.Tensor]:
        """The second half of `features`, on the joined results of `encode`."""
        raise NotImplementedError

    @abstractmethod
    def decoder(self, model: Any) -> Any:
        """The language model within `model`, without its output head."""

    def position_ids(self, positions: torch.Tensor) -> torch.Tensor:
        """`positions` in time, height and width, (3, batch, tokens), in the form that the decoder takes."""
        return positions

    def vision_blocks(self, model: Any) -> list[torch.nn.Module]:
        """The vision tower's blocks, if they take (patches, width) states and can be compiled."""
        return []

    def stock_inputs(self, tokens: torch.Tensor, pixels: Pixels) -> dict[str, torch.Tensor] | None:
        """What the stock model takes for these images, beside the (1, n) `tokens`.

        With None, the self-check leaves images out.
        """
        return None

    def tune(self, model: Any) -> None:  # noqa: B027
        """Swap in faster equivalents of the vision tower's steps."""
