"""What a model was trained with, saved beside its weights so that evaluation uses the same."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from mvstride.models.location import locate
from mvstride.settings import Settings, load_settings, write_yaml

FILE = "mvstride.yaml"
BUDGETS = ("max_image_tokens", "max_total_image_tokens", "max_video_tokens", "max_video_frames")

REASONING_PROMPT = (
    "Reason about the views inside <think> </think> tags. "
    "Then give the option's letter and text inside <answer> </answer> tags."
)
GATED_PROMPT = (
    "Inside <think> </think> tags, locate the things, draft an answer, and say whether to measure on a depth "
    "map. Then give the option's letter inside <answer> </answer> tags."
)

AnswerMode = Literal["direct", "reasoning", "adaptive", "never"]
"""How a model is asked by default. The last two follow GATED_PROMPT, with and without a trained gate."""


class InferenceConfig(Settings):
    """The defaults are those of a model that mvstride has not trained."""

    format: Literal[1] = 1
    max_image_tokens: PositiveInt = 768
    max_total_image_tokens: PositiveInt | None = None
    """Of a record's images together. None: six times `max_image_tokens`."""
    max_video_tokens: PositiveInt = 2048
    max_video_frames: PositiveInt = 32
    direct_prompt: str = ""
    reasoning_prompt: str = REASONING_PROMPT
    mode: AnswerMode = "direct"
    max_completion_length: PositiveInt | None = None
    """The reply limit of its last stage, if that was GRPO."""
    longest_reply: PositiveInt | None = None
    """The most tokens that a record of its last supervised stage taught it to write."""

    @classmethod
    def load(cls, model: str | Path) -> "InferenceConfig":
        """The inference_config of a model folder or a hub id."""
        path = locate(model, weights=False) / FILE
        return load_settings(cls, path) if path.exists() else cls()

    def changed(self, **values: object) -> "InferenceConfig":
        """These inference_config with each value that is not None."""
        return self.model_copy(update={key: value for key, value in values.items() if value is not None})

    def save(self, folder: Path) -> None:
        write_yaml(folder / FILE, self.model_dump())
