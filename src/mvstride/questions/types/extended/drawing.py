"""The view sets and objects that these types draw, and their numeric options."""

import math
from collections.abc import Sequence

from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types.base import Draw, ObjectRef, require

# A true value lies within this of its option, in logarithms, and a chain's value within the second.
SPREAD, WORKED_SPREAD = 0.08, 0.11
# What hangs higher than this, in metres, is no place to stand or walk to.
OVERHEAD = 2.0


def pairs_and_sets(layout: SceneLayout) -> list[Views]:
    return [*layout.pairs[: len(layout.sets) or None], *layout.sets]


def sets_and_walks(layout: SceneLayout) -> list[Views]:
    """As many of each, although a scene has few walks."""
    return [*layout.sets, *layout.walks * math.ceil((len(layout.sets) or 1) / (len(layout.walks) or 1))]


def unique_objects(draw: Draw, count: int) -> list[ObjectRef]:
    """Up to `count` objects that need no "in image 2". They are named in images that lie close together,
    since a chain has to link those.
    """
    layout, found = draw.layout, dict[int, int]()
    names = [layout.sights[view].subjects for view in draw.views]
    for _ in range(4 * count):
        slot = draw.choice(range(len(names)))
        thing = draw.choice(names[slot] or [-1])
        if thing in layout.unique and layout.things[thing].z <= OVERHEAD:
            found.setdefault(thing, slot)
        if len(found) == count:
            break
    middle = draw.choice(sorted(found.values())[len(found) // 2 :][:1])
    slots = sorted(range(len(names)), key=lambda slot: abs(slot - middle))
    return [ObjectRef(next(s for s in slots if thing in names[s]), thing) for thing in draw.shuffled(*found)]


def rungs(draw: Draw, ladder: Sequence[float], value: float) -> tuple[tuple[float, ...], int]:
    """Four neighbouring rungs of `ladder`, and which of them `value` is close to."""
    right = draw.choice([i for i, rung in enumerate(ladder) if abs(math.log(value / rung)) <= SPREAD])
    lowest = draw.choice(range(max(right - 3, 0), min(right, len(ladder) - 4) + 1))
    return tuple(ladder[lowest : lowest + 4]), right - lowest


def require_near(worked: float, option: float) -> None:
    require(worked > 0 and abs(math.log(worked / option)) <= WORKED_SPREAD)
