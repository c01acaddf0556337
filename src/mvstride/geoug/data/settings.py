"""What `mvstride geoug data` can be told. docs/geoug-data.md lists every key."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from mvstride.questions.filters import Filters, Share, Size
from mvstride.questions.settings import Splits
from mvstride.settings import Settings

Stage = Literal["stage1", "stage2", "stage3"]
Task = Literal["depth", "distance"]


class DepthSettings(Settings):
    per_scene: NonNegativeInt = 100


class ViewSettings(Settings):
    per_scene: NonNegativeInt = 24
    min_overlap: Share = 0.3
    metres_step: PositiveFloat = 0.05
    degrees_step: PositiveFloat = 1
    max_parts: Annotated[int, Field(ge=1, le=6)] = 6
    styles: Annotated[tuple[Literal["plain", "film"], ...], Field(min_length=1)] = ("plain", "film")


class EgoSettings(Settings):
    per_scene: NonNegativeInt = 24
    min_overlap: Share = 0.15


class References(Settings):
    """How often questions refer to things in each way. A point suits every question, a name the fewest."""

    point: Size = 1
    box: Size = 0
    name: Size = 0

    @model_validator(mode="after")
    def _allow_one(self) -> Self:
        if not self.point + self.box + self.name:
            raise ValueError("one of point, box and name must be above 0")
        return self


class MinGaps(Settings):
    """In metres."""

    depth: Size = 0.1
    distance: Size = 0.2


class QuestionSettings(Settings):
    per_scene: NonNegativeInt = 40
    test_per_scene: NonNegativeInt = 24
    tasks: Annotated[tuple[Task, ...], Field(min_length=1)] = ("depth", "distance")
    balanced: tuple[Stage | Literal["test"], ...] = ("stage1", "stage2", "stage3", "test")
    matched: bool = True
    farther: bool = True
    references: References = References()
    say_kinds: bool = False
    """Say "the lamp at" a point or a box, not "the object at". A kind hints at its depth."""
    reply_boxes: bool = True
    min_gap: MinGaps = MinGaps()

    def wanted(self, split: str) -> int:
        """Questions for each scene of `split`, on average."""
        return self.test_per_scene if split == "test" else self.per_scene


class DataSettings(Settings):
    seed: int = 0
    short: bool = False
    wordings: PositiveInt | None = None
    splits: Splits = Splits()
    generation_from: tuple[Stage, ...] = ("stage1",)
    filters: Filters = Filters()
    depth: DepthSettings = DepthSettings()
    view: ViewSettings = ViewSettings()
    ego: EgoSettings = EgoSettings()
    questions: QuestionSettings = QuestionSettings()
