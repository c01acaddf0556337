"""Questions that point at things, with coordinates in the text or with dots drawn on the image."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mvstride.evaluation.comparison import POINT_NOTE, Comparison
from mvstride.evaluation.items import Item
from mvstride.evaluation.sources import Marks
from mvstride.records.record import Marker

CUE = "2D cue"
"""The tag that says whether the 2D rule gives a question's answer."""
CUE_NAMES = {True: "agrees", False: "conflicts"}

_NOTE = {"text": POINT_NOTE, "drawn": ""}


class Pointer:
    """Words one question's points, and collects the markers that those words need."""

    def __init__(self, marks: Marks, width: float, height: float) -> None:
        self._marks, self._width, self._height = marks, width, height
        self.markers: tuple[Marker, ...] = ()
        self.note = _NOTE[marks]

    def name(self, thing: str, x: float, y: float, colour: str) -> str:
        """How the question refers to `thing`, which is at (x, y) of the width and height given."""
        x, y = 1000 * x / self._width, 1000 * y / self._height
        if self._marks == "text":
            return f"{thing} at [{round(x)}, {round(y)}]"
        self.markers += (Marker((x, y), colour),)
        return f"{thing} at the {colour} dot"


def scaled(pixels: Sequence[float], width: float, height: float) -> Any:
    """A point or a box in 0-1000, kept inside the image."""
    sides = (width, height) * (len(pixels) // 2)
    return tuple(min(max(round(1000 * at / side), 0), 1000) for at, side in zip(pixels, sides, strict=True))


def with_cue(item: Item, comparison: Comparison) -> Item:
    """`item`, tagged by whether the 2D rule answers it. A tie gets no tag; a benchmark's own tag is kept."""
    if CUE in item.tags or (letter := comparison.cue()) is None:
        return item
    return replace(item, tags=item.tags | {CUE: CUE_NAMES[letter == item.record.solution]})


def comparing(item: Item, comparison: Comparison) -> Item:
    """`item` with its things located, so that they can be measured. Its options must differ."""
    if len(set(item.options)) != len(comparison.things):
        return item
    record = replace(item.record, meta=item.record.meta | comparison.as_meta(item.options))
    return with_cue(replace(item, record=record), comparison)
