"""The view sets and objects that these types draw, and their numeric options."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import pairwise

from mvstride.questions.geometry import OFF_THE_FLOOR
from mvstride.questions.references import SHAPELESS
from mvstride.questions.regions import crosses_a_wall
from mvstride.questions.scene_layout import Knowledge, SceneLayout, Views
from mvstride.questions.types.base import (
    Draw,
    ObjectRef,
    QuestionType,
    Wordings,
    eligible,
    question_type,
    require,
)
from mvstride.questions.types.directions import where
from mvstride.questions.types.problem import Problem

# A true value lies within this of its option, in logarithms, and a chain's value within the second.
SPREAD, WORKED_SPREAD = 0.08, 0.11
# What hangs higher than this, in metres, is no place to stand or walk to.
OVERHEAD = 2.0
# From this size, in metres, a thing on the floor blocks a straight walk.
BULKY_LENGTH, BULKY_HEIGHT = 1.0, 0.3


def pairs_and_sets(layout: SceneLayout) -> list[Views]:
    return [*layout.pairs[: len(layout.sets) or None], *layout.sets]


def sets_and_walks(layout: SceneLayout) -> list[Views]:
    """As many of each, although a scene has few walks."""
    return [*layout.sets, *layout.walks * math.ceil((len(layout.sets) or 1) / (len(layout.walks) or 1))]


def walks(layout: SceneLayout) -> list[Views]:
    return layout.walks


def estimate(
    wordings: Wordings, needs: Collection[Knowledge] = ("scale", "up")
) -> Callable[[Callable[[Draw], Problem]], QuestionType]:
    """A type that asks for a number from a walk. Its function returns an `Estimate`."""
    return question_type(3, 3, wordings, has_options=False, pool=walks, needs=needs)


@lru_cache(maxsize=128)
def unique_slots(layout: SceneLayout, views: Views, size: bool) -> dict[int, list[int]]:
    """The images that can name each object that is alone of its kind, and with `size` measure it."""
    found: dict[int, list[int]] = {}
    for slot, view in enumerate(views):
        for thing in eligible(layout, view, None, False, size):
            item = layout.things[thing]
            if thing in layout.unique and item.z <= OVERHEAD and not (size and item.category in SHAPELESS):
                found.setdefault(thing, []).append(slot)
    return found


def unique_objects(draw: Draw, fewest: int, most: int = 0, *, size: bool = False) -> list[ObjectRef]:
    """Objects that need no "in image 2". They are named in images that lie close together, since a chain
    has to link those.
    """
    slots = unique_slots(draw.layout, draw.views, size)
    require(len(slots) >= fewest)
    things = draw.rng.sample([*slots], min(len(slots), most or fewest))
    middle = sorted([draw.choice(slots[thing]) for thing in things])[len(things) // 2]
    return [ObjectRef(min(slots[thing], key=lambda slot: abs(slot - middle)), thing) for thing in things]


def require_open_way(draw: Draw, stops: Sequence[ObjectRef]) -> None:
    """Nobody walks to a cup or a clock, nor through a wall or a table."""
    sizes = (draw.layout.things[stop.thing].sizes for stop in stops if stop.thing is not None)
    require(all(not each or each["top"] - each["height"] <= OFF_THE_FLOOR for each in sizes))
    for ends in pairwise(stops):
        start, end = (where(draw.layout, draw.views, stop) for stop in ends)
        require(not crosses_a_wall(draw.layout.rooms, start, end))
        in_the_way = (t for t in _bulky(draw.layout) if draw.layout.things[t].lies_across(start, end))
        require({stop.thing for stop in ends}.issuperset(in_the_way))


@lru_cache(maxsize=8)
def _bulky(layout: SceneLayout) -> list[int]:
    """The furniture that one can neither step over nor sidestep."""
    moved = {after for _, after in layout.moves.values()}
    return [
        index
        for index, thing in enumerate(layout.things)
        if thing.sizes
        and index not in moved
        and not (thing.raised or thing.flat)
        and thing.sizes["length"] >= BULKY_LENGTH
        and thing.sizes["height"] >= BULKY_HEIGHT
    ]


def rungs(draw: Draw, ladder: Sequence[float], value: float) -> tuple[tuple[float, ...], int]:
    """Four neighbouring rungs of `ladder`, and which of them `value` is close to."""
    right = draw.choice([i for i, rung in enumerate(ladder) if abs(math.log(value / rung)) <= SPREAD])
    lowest = draw.choice(range(max(right - 3, 0), min(right, len(ladder) - 4) + 1))
    return tuple(ladder[lowest : lowest + 4]), right - lowest


def require_near(worked: float, option: float) -> None:
    require(worked > 0 and abs(math.log(worked / option)) <= WORKED_SPREAD)
