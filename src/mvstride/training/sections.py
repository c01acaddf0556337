"""The recipe's `generation` and `gate` sections. docs/recipes.md describes each key."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from mvstride.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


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


class Generation(Head):
    learning_rate: NonNegativeFloat = 1e-4
    weight: PositiveFloat = 1
    shift: PositiveFloat = 1
    source_dropout: Share = 0.3
    warmup_steps: NonNegativeInt = 0


class Gate(Settings):
    cost: NonNegativeFloat = 0.1
    forced: NonNegativeInt = 4
    depth: str = "own"
