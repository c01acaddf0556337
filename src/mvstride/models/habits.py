"""What a model was trained with, saved beside its weights so that evaluation uses the same."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from mvstride.models.location import locate
from mvstride.settings import Settings, load_settings, write_yaml

FILE = "mvstride.yaml"
BUDGETS = ("max_image_tokens", "max_video_tokens", "max_video_frames")

REASONING_PROMPT = (
    "Reason about the views inside <think> </think> tags. "
    "Then give the option's letter and text inside <answer> </answer> tags."
)


class Habits(Settings):
    """The defaults are those of a model that mvstride has not trained."""

    format: Literal[1] = 1
    max_image_tokens: PositiveInt = 768
    max_video_tokens: PositiveInt = 2048
    max_video_frames: PositiveInt = 32
    direct_prompt: str = ""
    reasoning_prompt: str = REASONING_PROMPT
    mode: Literal["direct", "reasoning"] = "direct"

    @classmethod
    def load(cls, model: str | Path) -> "Habits":
        """The habits of a model folder or a hub id."""
        path = locate(model, weights=False) / FILE
        return load_settings(cls, path) if path.exists() else cls()

    def changed(self, **values: object) -> "Habits":
        """These habits with each value that is not None."""
        return self.model_copy(update={key: value for key, value in values.items() if value is not None})

    def save(self, folder: Path) -> None:
        write_yaml(folder / FILE, self.model_dump())
