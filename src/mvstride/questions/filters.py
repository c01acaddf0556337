"""The thresholds that decide which objects, views and directions are clear enough to ask about."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from mvstride.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0)]
Style = Literal["ego", "compass", "y_up", "z_up"]
# Kinds that one would count together, and that no one takes for each other.
KINDRED = (
    ("door", "window"),
    ("chair", "stool"),
    ("sofa", "armchair"),
    ("floor lamp", "table lamp"),
    ("bowl", "plate"),
)


def omitted_at(default: Any) -> Any:
    """A key that is stored only when changed, so that datasets older than it keep their settings."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Filters(Settings):
    min_visible: Share = 0.5
    max_truncation: Share = 0.4
    min_box_side: Share = 0.04
    min_area: Share = 0.003
    min_countable: Share = 0.2
    min_measurable: Share = 0.75
    max_center_error: Size = 0.25
    ignore_categories: tuple[str, ...] = ()
    small_objects: bool = omitted_at(False)
    """Whether objects that are hard to recognise are still counted, located and asked about in groups."""
    counted_together: tuple[tuple[str, ...], ...] = omitted_at(KINDRED)
    """A count over several images may add up two kinds from one of these lists."""

    max_tilt: Annotated[float, Field(ge=0, le=80)] = 60
    max_roll: Annotated[float, Field(ge=0, le=45)] = 20
    min_baseline: Size = 0.2
    min_turn: Size = 5
    max_baseline: Size = 6
    max_turn: Size = 150
    min_overlap: Share = 0.08
    min_shared_objects: PositiveInt = 1
    good_overlap: Share | None = omitted_at(0.3)

    sector_margin: Annotated[float, Field(ge=1, le=20)] = 6
    min_separation: Annotated[float, Field(ge=0.2)] = 0.5
