"""GeoUG's sections of a recipe, `generation` and `gate`. docs/recipes.md describes each key."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from mvstride.models.location import HEAD
from mvstride.settings import Settings
from mvstride.training.config import RecipeSection, Share


def _sides(value: Any) -> Any:
    """`256` and `320x240` mean a width and a height."""
    if isinstance(value, int | str):
        sides = str(value).split("x")
        return sides * 2 if len(sides) == 1 else sides
    return value


class Architecture(Settings):
    """What a head's weights depend on. A stage that continues a head cannot change it."""

    vae: str | None = "stabilityai/sd-vae-ft-mse"
    size: Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_sides)] = (256, 256)
    patch: PositiveInt = 1
    channels: list[Annotated[int, Field(gt=0, multiple_of=16)]] = Field(default=[128, 256, 384], min_length=1)
    layers_per_block: PositiveInt = 2
    prediction: Literal["velocity", "sample"] = "velocity"
    depth_codec: Literal["multi", "single"] = "multi"
    source_image: bool = True


class Head(Architecture):
    """What is stored with a head."""

    sampling_steps: PositiveInt = 8
    sampling_shift: PositiveFloat = 3


class Generation(RecipeSection, Head):
    """The recipe's `generation` section: co-train a generation head in a supervised stage."""

    stages = ("sft", "cold_start")
    learns_targets = True
    module = HEAD

    learning_rate: NonNegativeFloat = 1e-4
    weight: PositiveFloat = 1
    shift: PositiveFloat = 1
    source_dropout: Share = 0.3
    warmup_steps: NonNegativeInt = 0

    def module_learning_rate(self) -> float:
        return self.learning_rate


class Gate(RecipeSection):
    """The recipe's `gate` section: let GRPO learn when to measure depth."""

    stages = ("grpo",)
    mode = "adaptive"

    cost: NonNegativeFloat = 0.1
    forced: NonNegativeInt = 4
    depth: str = "own"

    def check(self, recipe: Any) -> None:
        if recipe.use_vllm:
            raise ValueError("gate: only GRPO on the built-in sampler takes it")
        if self.forced >= recipe.num_generations:
            raise ValueError("gate.forced must be less than num_generations, or no rollout would decide")

    def before_earlier_stages(self, earlier: Sequence[RecipeSection]) -> Self:
        """The head that gives `own` depth is not trained yet, so the stored depth maps stand in for it."""
        if self.depth == "own" and any(isinstance(section, Generation) for section in earlier):
            return self.model_copy(update={"depth": "stored"})
        return self
