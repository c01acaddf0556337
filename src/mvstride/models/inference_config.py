"""What a model was trained with, saved beside its weights so that evaluation uses the same."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveInt

from mvstride import extensions
from mvstride.models.location import locate
from mvstride.settings import Settings, load_settings, write_yaml

FILE = "mvstride.yaml"
BUDGETS = ("max_image_tokens", "max_total_image_tokens", "max_video_tokens", "max_video_frames")

REASONING_PROMPT = (
    "Reason about the views inside <think> </think> tags. "
    "Then give the option's letter and text inside <answer> </answer> tags."
)
PLAIN_MODES = ("direct", "reasoning")
"""The ways to answer that need no extension."""

# The mode that a model was trained in, and is asked in by default.
if TYPE_CHECKING:
    TrainedMode = str
else:
    TrainedMode = Literal[(*PLAIN_MODES, *extensions.names("trained_modes"))]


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
    mode: TrainedMode = "direct"
    max_completion_length: PositiveInt | None = None
    """The reply limit of its last stage, if that was GRPO."""
    longest_reply: PositiveInt | None = None
    """The most tokens that a record of its last supervised stage taught it to write."""

    @classmethod
    def load(cls, model: str | Path) -> "InferenceConfig":
        """The settings of a model folder or a hub id."""
        path = locate(model, weights=False) / FILE
        return load_settings(cls, path) if path.exists() else cls()

    def changed(self, **values: object) -> "InferenceConfig":
        """A copy with each of `values` that is not None."""
        return self.model_copy(update={key: value for key, value in values.items() if value is not None})

    def save(self, folder: Path) -> None:
        write_yaml(folder / FILE, self.model_dump())
