"""Where the areas and corners of a room lie."""

from mvstride.questions.regions import lone_regions
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import AHEAD, BEHIND, DIAGONAL, Line, direction
from mvstride.questions.types.extended.drawing import pairs_and_sets
from mvstride.questions.types.problem import Problem, multiple_choice


def _region(draw: Draw, slot: int, unseen_in: int) -> ObjectRef:
    own, other = (draw.layout.sights[draw.views[each]] for each in (slot, unseen_in))
    return ObjectRef(slot, draw.choice([region for region in lone_regions(own) if region not in other.seen]))


@multiple_choice(
    [
        "When you took image {n}, in which direction from you was {b}?",
        "From the viewpoint of image {n}, in which direction is {b}?",
        "You are standing where image {n} was taken, facing the same way. In which direction is {b}?",
    ],
    pool=pairs_and_sets,
    needs=("scale", "up"),
)
def camera_region(draw: Draw) -> Problem:
    here, there = draw.slots(2)
    a, b = ObjectRef(here), _region(draw, there, here)
    return direction(draw, (a, b), Line(a), Line(a, b), "ego", variant="", sets=(AHEAD, DIAGONAL, BEHIND))


@multiple_choice(
    [
        "Image {n} was taken facing {premise}. In which direction is {c} from {b}?",
        "If the camera faces {premise} in image {n}, where is {c} relative to {b}?",
        "Suppose the camera points {premise} in image {n}. Which way would you walk from {b} to {c}?",
    ],
    pool=pairs_and_sets,
    needs=("scale", "up"),
)
def region_region(draw: Draw) -> Problem:
    here, there = draw.slots(2)
    b, c = _region(draw, here, there), _region(draw, there, here)
    require(any(draw.layout.things[ref.thing or 0].id for ref in (b, c)))  # at most one is a corner
    # Best is a third image: in either of these two, what is out of view is mostly behind the camera.
    a = ObjectRef(draw.choice([s for s in range(len(draw.views)) if s not in (here, there)] or (here, there)))
    return direction(draw, (a, b, c), Line(a), Line(b, c), "compass", variant="")
