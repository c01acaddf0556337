"""What happens from one image to the next: an object is moved, or comes into view."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from mvstride.questions.geometry import azimuth, wrap
from mvstride.questions.phrases import listed
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import Line, direction
from mvstride.questions.types.extended.drawing import walks
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

MAX_SIDEWAYS = 70
# Sets of four rearrangements. Each is a group, so it looks the same whichever of its members is the truth.
ORDERS = [
    [(0, 1, 2, 3), (1, 0, 2, 3), (0, 1, 3, 2), (1, 0, 3, 2)],
    [(0, 1, 2, 3), (2, 1, 0, 3), (0, 3, 2, 1), (2, 3, 0, 1)],
    [(0, 1, 2, 3), (3, 1, 2, 0), (0, 2, 1, 3), (3, 2, 1, 0)],
    [(0, 1, 2, 3), (1, 0, 3, 2), (2, 3, 0, 1), (3, 2, 1, 0)],
]


def _shows_front(layout: SceneLayout, view: int, thing: int) -> bool:
    """From the side, a washing machine is only a box."""
    at, front = layout.things[thing].at, layout.things[thing].front
    return front is None or abs(wrap(azimuth(at, layout.cameras[view].frame.at) - front)) <= MAX_SIDEWAYS


def _before_and_after(layout: SceneLayout) -> list[Views]:
    return [(view, retake) for retake in layout.moves for view in layout.neighbours[retake]]


@multiple_choice(
    [
        "Between the two images, {object} was moved. Taking forward as the way the camera looks in image 1, which way did it go?",  # noqa: E501
        "After image 1 was taken, {object} changed position. If forward is the way you were looking in that image, in which direction did it move?",  # noqa: E501
        "Forward is the way the camera looks in image 1. Which way did {object} move between the two images?",
    ],
    pool=_before_and_after,
    needs=("scale", "up"),
)
def object_motion(draw: Draw) -> Problem:
    before, after = map(ObjectRef, (0, 1), draw.layout.moves[draw.views[1]])
    sights = [draw.layout.sights[view] for view in draw.views]
    category = draw.layout.things[before.thing or 0].category
    require(all(sights[ref.slot].names.get(ref.thing or 0) == category for ref in (before, after)))
    require(all(ref.thing in sights[ref.slot].subjects for ref in (before, after)))
    require(draw.layout.shared(*draw.views))
    roles = ObjectRef(0), before, after
    problem = direction(draw, roles, Line(roles[0]), Line(before, after), "move", variant="")
    problem.fields = {"object": f"the {category}"}
    return problem


@dataclass(slots=True, kw_only=True)
class Order(Problem):
    """Roles: four objects, each in the first image that names it. Classes only number `orders`."""

    orders: list[tuple[ObjectRef, ...]]
    allowance = 2

    @property
    def key(self) -> Hashable:
        return self.views, frozenset(self.roles)

    @property
    def casts(self) -> list[tuple[ObjectRef, ...]]:
        return [(first, second, last) for first, second, _, last in self.orders]

    @property
    def meanings(self) -> tuple[float, ...]:
        return (0,) * 4

    def pose(self, group: Group) -> Posed:
        names = {ref: group.layout.things[ref.thing or 0].category for ref in self.roles}
        for ref in self.roles:
            group.bearing(ref)
            group.link(f"The {names[ref]} is first in clear view in image {ref.slot + 1}.")
        options = [", ".join(names[ref] for ref in order) for order in self.orders]
        images = listed([str(ref.slot + 1) for ref in self.orders[self.answer]])
        fields = {"things": listed([f"the {names[ref]}" for ref in self.roles])}
        return Posed(fields, options, f"Going by images {images}, the order is {options[self.answer]}.")


@lru_cache(maxsize=4)
def _first_sights(layout: SceneLayout, views: Views) -> tuple[dict[int, int], dict[int, int]]:
    """The first image with a pixel of each object, and the first that plainly shows each unique one."""
    glimpsed, named = dict[int, int](), dict[int, int]()
    for slot, view in reversed([*enumerate(views)]):
        glimpsed |= dict.fromkeys(layout.sights[view].seen, slot)
        subjects = layout.unique.intersection(layout.sights[view].subjects)
        named |= {thing: slot for thing in subjects if _shows_front(layout, view, thing)}
    return glimpsed, named


@multiple_choice(
    [
        "In what order do {things} first come into view?",
        "The images are frames of a video. In which order do you first see {things}?",
        "In which order do {things} first appear in these frames?",
    ],
    pool=walks,
    needs=("scale", "up"),
)
def appearance_order(draw: Draw) -> Problem:
    glimpsed, named = _first_sights(draw.layout, draw.views)
    things = draw.shuffled(*sorted(named))[:4]
    truth = sorted(ObjectRef(named[thing], thing) for thing in things)
    # The order is the same whether a first pixel counts or only a clear view.
    require(len(truth) == 4 and all(a.slot < glimpsed[b.thing or 0] for a, b in pairwise(truth)))
    orders = draw.shuffled(*(tuple(truth[i] for i in order) for order in draw.choice(ORDERS)))
    roles = tuple(ObjectRef(named[thing], thing) for thing in things)
    return Order(draw.views, roles, (0, 1, 2, 3), orders.index(tuple(truth)), orders=orders)
