"""What `mvstride generate` can be told. data/generator.yaml lists every key with its default."""

import difflib
import hashlib
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from mvstride.settings import Settings

SPLITS = ("stage1", "stage2", "stage3", "test")

Share = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0)]
Style = Literal["ego", "compass", "y_up", "z_up"]


class Filters(Settings):
    min_visible: Share = 0.5
    max_truncation: Share = 0.4
    min_box_side: Share = 0.04
    min_area: Share = 0.003
    min_countable: Share = 0.2
    min_measurable: Share = 0.75
    max_center_error: Size = 0.25
    ignore_categories: tuple[str, ...] = ()

    max_tilt: Annotated[float, Field(ge=0, le=80)] = 60
    max_roll: Annotated[float, Field(ge=0, le=45)] = 20
    min_baseline: Size = 0.2
    min_turn: Size = 5
    max_baseline: Size = 6
    max_turn: Size = 150
    min_overlap: Share = 0.08
    min_shared_objects: PositiveInt = 1

    sector_margin: Annotated[float, Field(ge=1, le=20)] = 6
    min_separation: Annotated[float, Field(ge=0.2)] = 0.5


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
        """A scene's split depends on its name alone: not on the seed, nor on which other scenes there are."""
        digest = hashlib.sha256(scene.encode(errors="surrogateescape")).digest()
        held_out, stage = (int.from_bytes(digest[i : i + 6]) / 2**48 for i in (0, 6))
        if held_out < self.test:
            return "test"
        stage *= self.stage1 + self.stage2 + self.stage3
        return (
            "stage1" if stage < self.stage1 else "stage2" if stage < self.stage1 + self.stage2 else "stage3"
        )


class Balance(Settings):
    """The lead that the sampler's own guesser may have on a question. Lower is stricter, and yields fewer."""

    text: Size = 0.5
    view: Size = 10
    candidates: PositiveInt = 16


class GeneratorSettings(Settings):
    seed: int = 0
    types: list[str] | None = None
    per_scene: dict[str, NonNegativeInt] = Field(default_factory=dict)
    total: dict[str, NonNegativeInt] = Field(default_factory=dict)
    sub_questions: Share = 1.0
    wordings: PositiveInt | None = None
    styles: Annotated[tuple[Style, ...], Field(min_length=1)] = ("ego", "compass", "y_up", "z_up")
    view_pairs: PositiveInt = 90
    view_sets: PositiveInt = 24
    splits: Splits = Splits()
    filters: Filters = Filters()
    balance: Balance = Balance()

    @model_validator(mode="after")
    def _check_type_names(self) -> Self:
        from mvstride.questions.types.registry import TYPES

        known = [*TYPES, "level1", "level2", "level3"]
        for key in ("types", "per_scene", "total"):
            for name in getattr(self, key) or ():
                if name not in known:
                    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
                    raise ValueError(f"{key}: '{name}' is no level or type; did you mean '{nearest}'?")
        if self.types == []:
            raise ValueError("types is empty; leave it out to get every type")
        return self
