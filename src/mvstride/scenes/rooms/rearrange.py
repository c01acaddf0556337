"""Moving one object, so that a view can be taken again with it somewhere else."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np

from mvstride.scenes.rooms.layout import ATTEMPTS, FloorPlan
from mvstride.scenes.rooms.shapes import Placed
from mvstride.scenes.visibility import Frame

MOVABLE = ("person", "chair", "stool", "plant", "floor lamp", "cardboard box", "trash can")
DISTANCES = (0.8, 1.8)
# The object covers this share of the view that is taken again.
MIN_SHARE = 0.005


def move_one(room: FloorPlan, frames: Sequence[Frame], rng: Random) -> tuple[int, int, Placed] | None:
    """A view, a thing that it shows, and a free place for that thing which the view has in frame too."""
    numbers = Counter(thing.model.category for thing in room.things)
    movable = [
        index
        for index, thing in enumerate(room.things)
        if thing.model.category.endswith(MOVABLE) and numbers[thing.model.category] == 1 and thing.z == 0
    ]
    shown = [
        (view, index)
        for view, frame in enumerate(frames)
        for index in movable
        if (frame.mask == index + 1).mean() >= MIN_SHARE
    ]
    for view, index in rng.sample(shown, len(shown)):
        thing = room.things[index]
        for _ in range(ATTEMPTS):
            way, distance = rng.uniform(0, math.tau), rng.uniform(*DISTANCES)
            moved = replace(thing, x=thing.x + distance * math.cos(way), y=thing.y + distance * math.sin(way))
            ends = np.array([(moved.x, moved.y, share * thing.model.size[2]) for share in (0.2, 0.9)])
            if room.is_vacant(moved, but=thing) and frames[view].camera.project(ends)[0].all():
                return view, index, moved
    return None
