"""The settings of the built-in rooms."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mvstride.scenes.rooms.palette import Palette
from mvstride.scenes.scene import VIEW_SET_KINDS, ViewSetKind
from mvstride.settings import Listed, Settings, suggestion

MAX_TOUR_VIEWS, MAX_SET_VIEWS = 100, 32


def _later(default: Any, **limits: Any) -> Any:
    """Rooms are known by their stored settings, and older ones lack this key. Its default is not stored."""
    return Field(default=default, exclude_if=lambda value: value == default, **limits)


class RoomSettings(Settings):
    width: int = Field(default=640, ge=32, le=4096)
    height: int = Field(default=480, ge=32, le=4096)
    views: int = Field(default=10, ge=1, le=MAX_TOUR_VIEWS)
    """In each view set that gives no number of its own."""
    view_sets: Annotated[list[str], Listed] = _later([])
    """Each is KIND or KIND:VIEWS, such as `walk:32`. Without any, a room has one tour."""
    field_of_view: float | None = Field(default=None, ge=40, le=110)
    """Horizontal, in degrees. Without it, each room draws its own."""
    draft: bool = False
    """Leave out cast shadows and edge smoothing."""
    maps: bool = True
    """Write depth maps and instance masks."""
    figure: bool = False
    """Put a person in the room. The last view is theirs."""
    turned_head: bool = _later(False)
    """The figure looks ahead, or up to 80 degrees to one side."""
    retakes: int = _later(0, ge=0, le=MAX_SET_VIEWS)
    """Up to this many views are taken again, each after one object was moved."""
    small_moves: int = Field(default=0, ge=0)
    """How many of the views are one small move from an earlier one."""
    headlamp: bool = False
    """The camera carries the only light, so brightness is a cue to distance."""
    palette: Palette = _later("varied")
    """With `category`, each category has its own colours and nearly one size, as a tiny model needs."""
    assets: Path | None = _later(None)
    """A folder of models to furnish the rooms with."""
    aspect_ratio: Literal["fixed", "varied"] = _later("fixed")
    """Where `varied`, each room draws its own, and keeps the number of pixels. So it is with `assets`, unless
    a width or height is given."""
    path_tracer: bool = _later(False)
    samples: int = _later(32, ge=1, le=65536)
    """The path tracer's, for each pixel."""

    @model_validator(mode="before")
    @classmethod
    def _vary_what_is_not_given(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("assets") and not values.keys() & {"width", "height"}:
            return {"aspect_ratio": "varied", **values}
        return values

    def planned_sets(self) -> list[tuple[ViewSetKind, int]]:
        """Each view set's kind and number of views."""
        kinds, planned = {str(kind): kind for kind in VIEW_SET_KINDS}, []
        for entry in self.view_sets or ["tour"]:
            kind, colon, number = (part.strip() for part in entry.partition(":"))
            if kind not in kinds:
                raise ValueError(f"view_sets: '{kind}' is no kind of view set; {suggestion(kind, kinds)}")
            least, most = (1, MAX_TOUR_VIEWS) if kind == "tour" else (2, MAX_SET_VIEWS)
            number = number if colon else str(self.views)
            if not (number.isdecimal() and least <= int(number) <= most):
                raise ValueError(f"view_sets: {kind} takes {least} to {most} views, not '{number}'")
            planned.append((kinds[kind], int(number)))
        return planned

    @model_validator(mode="after")
    def _leave_a_view_to_start_from(self) -> Self:
        kind, views = self.planned_sets()[-1]
        if self.turned_head and not self.figure:
            raise ValueError("turned_head needs a figure: set both")
        if kind != "tour" and (self.small_moves or self.figure):
            raise ValueError("small moves and the figure's view belong to a tour: end view_sets with one")
        if views <= self.small_moves + self.figure:
            needed = self.small_moves + self.figure + 1
            raise ValueError(f"views must be at least {needed}: it counts small moves and the figure's view")
        return self

    @model_validator(mode="after")
    def _suit_the_furniture(self) -> Self:
        plain = {
            "palette: category": self.palette == "category",
            "headlamp": self.headlamp,
            "turned_head": self.turned_head,
        }
        if self.assets and any(plain.values()):
            raise ValueError(
                f"{max(plain, key=plain.__getitem__)} is for rooms without assets: leave out one of them"
            )
        if self.path_tracer and (not self.assets or self.draft):
            raise ValueError("path_tracer needs assets, and makes no draft")
        if self.samples != RoomSettings.model_fields["samples"].default and not self.path_tracer:
            raise ValueError("samples are the path tracer's: set path_tracer too")
        return self
