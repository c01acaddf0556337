"""How far apart objects are at their closest points."""

import math
from dataclasses import dataclass
from functools import lru_cache

from mvstride.questions.chains.arithmetic import combine
from mvstride.questions.phrases import tenths
from mvstride.questions.quantities import miss
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import needs_several_views
from mvstride.questions.types.extended.distances import Closest, clearly_least
from mvstride.questions.types.extended.drawing import estimate, unique_objects, walks
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Estimate, Posed, Problem, multiple_choice

# Where gaps are only compared, a chain's may be off by this many tolerances.
ROUGH = 2


_gap = lru_cache(maxsize=256)(lambda layout, a, b: layout.things[a].gap(layout.things[b]))


def true_gap(layout: SceneLayout, a: ObjectRef, b: ObjectRef) -> float:
    return _gap(layout, a.thing, b.thing)


def _reach(group: Group, ref: ObjectRef, a: ObjectRef, b: ObjectRef) -> float:
    """How far `ref`, which is `a` or `b`, extends from its centre along the line between the two."""
    length, width, _ = group.dimensions(ref).values()
    name = group.label(ref)
    if not group.layout.things[ref.thing or 0].oblong:
        reach = round((length + width) / 4, 2)
        group.link(f"{name} reaches about ({length:.2f} + {width:.2f}) / 4 = {reach:.2f} m on every side.")
        return reach
    course, axis = group.course(a, b), group.axis(ref)
    if heading := group.heading(ObjectRef(ref.slot)):
        axis, working = combine(heading, "+", axis)
        group.link(f"On the map, the length of {name} lies along {working}.")
    angle, working = combine(course, "-", axis)
    along, across = (abs(function(math.radians(angle))) for function in (math.cos, math.sin))
    reach = round((length * along + width * across) / 2, 2)
    extent = f"({length:.2f} |cos {angle}°| + {width:.2f} |sin {angle}°|) / 2"
    group.link(
        f"The line from {group.label(a)} to {group.label(b)} meets the length of {name} at {working}, so "
        f"{name} reaches {extent} = {reach:.2f} m along it."
    )
    return reach


def work_gap(group: Group, a: ObjectRef, b: ObjectRef) -> float:
    """The distance between two centres, less how far each object reaches toward the other."""
    distance = group.distance(a, b)
    first, second = (_reach(group, ref, a, b) for ref in (a, b))
    gap = tenths(distance - first - second)
    between = f"Between {group.label(a)} and {group.label(b)}"
    group.link(f"{between}, that leaves {distance} - {first:.2f} - {second:.2f} = {gap} m.")
    return gap


@dataclass(slots=True, kw_only=True)
class Distance(Estimate):
    quantity = "distance"

    def pose(self, group: Group) -> Posed:
        a, b = self.roles
        group.work_from(a.slot)
        gap = f"{work_gap(group, a, b)} m"
        fields = {"a": group.name(a, bare=True), "b": group.name(b, bare=True)}
        return Posed(fields, [f"{self.classes[0]} m"], f"The gap is {gap}.", worked=gap)


@estimate(
    [
        "How many meters apart are {a} and {b} at their closest points?",
        "What is the shortest distance between any part of {a} and any part of {b}, in meters?",
        "The images are frames of a video. How wide is the gap between {a} and {b}, in meters?",
    ]
)
def walk_distance(draw: Draw) -> Problem:
    roles = tuple(unique_objects(draw, 2, size=True))
    gap = true_gap(draw.layout, *roles)
    require(gap >= draw.layout.filters.min_separation and needs_several_views(draw, roles))
    return Distance(draw.views, roles, (tenths(gap),))


@dataclass(slots=True)
class SmallestGap(Closest):
    def measure(self, group: Group, option: ObjectRef) -> float:
        # Were some left out, those with short chains would be the ones to stay, unknown to the balancer.
        require(len(group.shown) == len(self.classes))
        gap = work_gap(group, self.roles[0], option)
        require(miss("distance", gap, true_gap(group.layout, self.roles[0], option)) <= ROUGH)
        return gap


@multiple_choice(
    [
        "Measuring between their closest points, which of these is nearest to {a}?",
        "Which of these objects comes closest to {a}, at their nearest points?",
        "Measured edge to edge, which of these is closest to {a}?",
    ],
    pool=walks,
    needs=("scale", "up"),
)
def smallest_gap(draw: Draw) -> Problem:
    pivot, *choices = found = unique_objects(draw, 3, draw.choice((3, 4, 5)), size=True)
    answer = clearly_least(draw, found, [true_gap(draw.layout, pivot, ref) for ref in choices])
    return SmallestGap(draw.views, tuple(found), tuple(range(len(choices))), answer)
