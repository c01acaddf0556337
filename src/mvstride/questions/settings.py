"""What `mvstride generate` can be told. data/generator.yaml lists every key with its default."""

import difflib
import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from mvstride.questions.chains.settings import ChainSettings
from mvstride.questions.filters import Filters, Share, Size, Style, omitted_at
from mvstride.questions.types.registry import load_types
from mvstride.scene_ids import room_of
from mvstride.settings import Settings

SPLITS = ("stage1", "stage2", "stage3", "test")


class Splits(Settings):
    """`test` is a share of all scenes. The stages divide the rest in proportion."""

    test: Share = 0.1
    stage1: Size = 0.6
    stage2: Size = 0.2
    stage3: Size = 0.2

    @model_validator(mode="after")
    def _leave_no_scene_out(self) -> Self:
        if self.test < 1 and not self.stage1 + self.stage2 + self.stage3:
            raise ValueError("one of stage1, stage2 and stage3 must be above 0, unless test is 1")
        return self

    def of(self, scene: str) -> str:
        """A scene's split depends on its room's name alone: not on the seed, nor on the other scenes."""
        digest = hashlib.sha256(room_of(scene).encode(errors="surrogateescape")).digest()
        held_out, stage = (int.from_bytes(digest[i : i + 6]) / 2**48 for i in (0, 6))
        if held_out < self.test:
            return "test"
        stage *= self.stage1 + self.stage2 + self.stage3
        return (
            "stage1" if stage < self.stage1 else "stage2" if stage < self.stage1 + self.stage2 else "stage3"
        )


class Balance(Settings):
    """How strongly the text, or one view, may predict an answer. Lower is stricter, and yields fewer."""

    text: Size = 0.5
    view: Size = 10
    candidates: PositiveInt = 16


class GeneratorSettings(Settings):
    seed: int = 0
    question_types: list[Path] = Field(default_factory=list)
    """Python files of your own, whose question types are added to the built-in ones."""
    types: list[str] | None = None
    per_scene: dict[str, NonNegativeInt] = Field(default_factory=dict)
    total: dict[str, NonNegativeInt] = Field(default_factory=dict)
    sub_questions: Share = 1.0
    wordings: PositiveInt | None = None
    styles: Annotated[tuple[Style, ...], Field(min_length=1)] = ("ego", "compass", "y_up", "z_up")
    option_counts: Annotated[tuple[Literal[2, 3, 4], ...], Field(min_length=1)] = omitted_at(
        (4, 4, 4, 4, 3, 2)
    )
    """A Level III question shows one of these numbers of options, or all it has if that is fewer."""
    bare_names: Share = omitted_at(0.5)
    """The share of Level III questions that say "the sofa", without "in image 2", where only one is shown."""
    chains: ChainSettings = omitted_at(ChainSettings())
    view_pairs: PositiveInt = 90
    view_sets: PositiveInt = 24
    splits: Splits = Splits()
    filters: Filters = Filters()
    balance: Balance = Balance()

    @field_validator("question_types", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | Path) else value or []

    @model_serializer(mode="wrap")
    def _without_unused_hooks(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A dataset is known by its stored settings, so those of built-in types alone omit this key."""
        return {key: value for key, value in serialize(self).items() if value or key != "question_types"}

    @model_validator(mode="after")
    def _check_type_names(self) -> Self:
        known = [*load_types(self.question_types), "level1", "level2", "level3"]
        for key in ("types", "per_scene", "total"):
            for name in getattr(self, key) or ():
                if name not in known:
                    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
                    raise ValueError(f"{key}: '{name}' is no level or type; did you mean '{nearest}'?")
        if self.types == []:
            raise ValueError("types is empty; leave it out to get every type")
        return self
