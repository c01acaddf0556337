"""How reasoning chains are written: the `chains` section of the generator's settings."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from mvstride.settings import Settings

Reasoning = Literal["landmarks", "walls", "compact", "motion", "summary"]


class ChainSettings(Settings):
    reasoning: Annotated[tuple[Reasoning, ...], Field(min_length=1)] = ("landmarks", "walls")
    """Each chain takes one of these styles at random. docs/chains.md shows them."""
    wordings: PositiveInt | None = None
    """Use only the first so many ways to word a step."""
    check_options: bool | None = None
    """Whether a chain ends by going through the options. By default all styles but `summary` do."""
    max_length: PositiveInt = 4000
    """A question whose reasoning takes more characters than this is dropped."""
