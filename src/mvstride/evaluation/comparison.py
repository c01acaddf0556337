"""Comparison questions: which thing is closer to the camera, or to another thing.

A record's `meta.comparison` locates the things. Each is tied to its option's text, not to a letter, so it
follows the option when the options are reordered.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS
from typing import Any

from mvstride.errors import UserError
from mvstride.records.record import Record

POINT_NOTE = " Points are [x, y], from 0 to 1000 across the image's width and height."
"""Follows a question that gives points as coordinates."""

GAP_EDGES = (0.10, 0.16, 0.25, 0.40)
GAP_BINS = ("0.10-0.16", "0.16-0.25", "0.25-0.40", "0.40-1.00")


@dataclass(frozen=True)
class Thing:
    """Coordinates run from 0 to 1000 on each axis of the image."""

    name: str
    point: tuple[int, int]
    box: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class Comparison:
    things: dict[str, Thing]
    """By option letter, in order."""
    anchor: Thing | None = None
    """None in a depth question."""
    closer: bool = True
    """False where the question asks for the farther."""
    aspect: float = 1.0
    """The image's width over its height."""
    by_boxes: bool = False
    """True where the points are only the middles of boxes, whose lower edges are then the depth cue."""

    @property
    def task(self) -> str:
        return "distance" if self.anchor else "depth"

    def pick(self, values: Mapping[str, float]) -> str:
        """The letter that these depths or distances imply."""
        return (min if self.closer else max)(self.things, key=values.__getitem__)

    def cue(self) -> str | None:
        """The letter that the 2D rule gives, or None on a tie.

        The rule takes what is lower in the image, or nearer to the anchor in the image, to be closer.
        """
        apparent = {letter: self._apparent_distance(thing) for letter, thing in self.things.items()}
        letter = self.pick(apparent)
        return letter if list(apparent.values()).count(apparent[letter]) == 1 else None

    def _apparent_distance(self, thing: Thing) -> float:
        x, y = thing.point
        if self.anchor:
            return math.hypot((x - self.anchor.point[0]) * self.aspect, y - self.anchor.point[1])
        return -(thing.box[3] if self.by_boxes and thing.box else y)

    def as_meta(self, options: Sequence[str]) -> dict[str, Any]:
        """What `comparison_of` reads back, given the options' texts in this order."""
        things = zip(options, self.things.values(), strict=True)
        return {
            "options": list(options),
            "comparison": {
                "things": [{"option": option, **vars(thing)} for option, thing in things],
                "anchor": dict(vars(self.anchor)) if self.anchor else None,
                "closer": self.closer,
                "aspect": self.aspect,
                **({"by_boxes": True} if self.by_boxes else {}),
            },
        }


def gap_bin(gap: float) -> str | None:
    """The bin of a relative gap, |a - b| / max(a, b). None below the first."""
    place = bisect_right(GAP_EDGES, gap)
    return GAP_BINS[place - 1] if place else None


def comparison_of(record: Record) -> Comparison | None:
    """The comparison that `record` asks for, under the letters that its options now have."""
    stored = record.meta.get("comparison")
    if not isinstance(stored, dict) or "things" not in stored:  # Other data may use the key for its own ends.
        return None
    try:
        by_option = {thing["option"]: thing for thing in stored["things"]}
        options = record.meta["options"]
        if len(options) < 2 or sorted(options) != sorted(by_option):
            raise ValueError("it needs one thing for each of two or more different meta.options")
        closer, aspect = stored.get("closer"), float(stored.get("aspect") or 1)
        if not isinstance(closer, bool | None) or not 0 < aspect < math.inf:
            raise ValueError("closer must be true or false, and aspect a positive number")
        return Comparison(
            {letter: _thing(by_option[text]) for letter, text in zip(LETTERS, options, strict=False)},
            _thing(stored["anchor"]) if stored.get("anchor") else None,
            closer is not False,
            aspect,
            bool(stored.get("by_boxes")),
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise UserError(f"record {record.id!r} has an unusable meta.comparison: {cause}") from None


def _thing(stored: Mapping[str, Any]) -> Thing:
    box = _coordinates(stored["box"], 4) if stored.get("box") else None
    return Thing(str(stored.get("name") or "point"), _coordinates(stored["point"], 2), box)


def _coordinates(values: Sequence[float], count: int) -> Any:
    if len(values) != count or not all(0 <= value <= 1000 for value in values):
        raise ValueError(f"{values} is not {count} numbers from 0 to 1000")
    return tuple(map(round, values))
