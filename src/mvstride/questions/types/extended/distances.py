"""How far apart things are, and how large the room is."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mvstride.questions.phrases import listed
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import needs_several_views, where
from mvstride.questions.types.extended.drawing import require_near, rungs, sets_and_walks, unique_objects
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

METRES = (1.0, 1.3, 1.7, 2.2, 2.9, 3.8, 5.0, 6.5, 8.5, 11.0)
SQUARE_METRES = (5, 7, 9, 12, 16, 21, 27, 35, 46, 60, 80)
# Every other object is farther than the closest by this factor, and by this many metres.
FACTOR, MARGIN = 1.25, 0.5


def _apart(draw: Draw, a: ObjectRef, b: ObjectRef) -> float:
    return math.dist(*(where(draw.layout, draw.views, ref) for ref in (a, b)))


@dataclass(slots=True)
class Gap(Problem):
    @property
    def key(self) -> Hashable:
        """Other views of the same two objects would only repeat the answer."""
        return frozenset(thing for _, thing in self.roles)

    def words(self, layout: SceneLayout) -> Sequence[Hashable]:
        return [tuple(sorted(layout.things[thing or 0].category for _, thing in self.roles))]

    def factors(self, layout: SceneLayout) -> Sequence[tuple[Hashable, float, int]]:
        """Each kind has its share in the distance: a door is far from most things, and a table is near."""
        kinds = (layout.things[thing or 0].category for _, thing in self.roles)
        return [(kind, math.sqrt(self.classes[self.answer]), 1) for kind in kinds]

    def pose(self, group: Group) -> Posed:
        a, b = self.roles
        group.work_from(a.slot)
        distance = group.distance(a, b)
        require_near(distance, self.classes[self.answer])
        options = [f"about {metres:g} m" for metres in self.classes]
        fields = {"a": group.name(a, bare=True), "b": group.name(b, bare=True)}
        return Posed(fields, options, f"They are {distance} m apart, which is {options[self.answer]}.")


@multiple_choice(
    [
        "How far apart are the centers of {a} and {b}, measured along the floor?",
        "On a floor plan, what is the distance between the centers of {a} and {b}?",
        "Ignoring height, how far is the middle of {a} from the middle of {b}?",
    ],
    pool=sets_and_walks,
    needs=("scale", "up"),
)
def object_gap(draw: Draw) -> Problem:
    roles = tuple(unique_objects(draw, 2))
    require(needs_several_views(draw, roles))
    return Gap(draw.views, roles, *rungs(draw, METRES, max(_apart(draw, *roles), 0.01)))


@dataclass(slots=True)
class Closest(Problem):
    """Roles: the object to measure from, and the options. Classes only number the options."""

    allowance = 0

    @property
    def key(self) -> Hashable:
        return self.roles[0].thing, self.roles[1 + self.answer].thing

    @property
    def casts(self) -> list[tuple[ObjectRef, ...]]:
        return [(self.roles[0], option) for option in self.roles[1:]]

    @property
    def meanings(self) -> tuple[float, ...]:
        return (0,) * len(self.classes)

    def measure(self, group: Group, option: ObjectRef) -> float:
        return group.distance(self.roles[0], option)

    def pose(self, group: Group) -> Posed:
        pivot, *choices = self.roles
        shown = [choices[i] for i in group.shown]
        require(needs_several_views(Draw(group.layout, self.views, group.rng), [pivot, *shown]))
        group.work_from(pivot.slot)
        distances = {i: self.measure(group, choices[i]) for i in group.shown}
        least = distances[self.answer]
        require(sum(distance <= least for distance in distances.values()) == 1)
        options = [group.name(ref, bare=True) for ref in choices]
        each = listed([f"{distance} m to {options[i]}" for i, distance in distances.items()])
        conclusion = (
            f"From {group.name(pivot, bare=True)} it is {each}, so the closest is {options[self.answer]}."
        )
        return Posed({"a": group.name(pivot, bare=True)}, options, conclusion)


@multiple_choice(
    [
        "On a floor plan, which of these is closest to {a}, measured from center to center?",
        "Seen from above and measured between centers, which of these is nearest to {a}?",
        "Measure between centers, and ignore height. Which of these is closest to {a}?",
    ],
    pool=sets_and_walks,
    needs=("scale", "up"),
)
def closest_object(draw: Draw) -> Problem:
    pivot, *choices = found = unique_objects(draw, 3, 5)
    answer = clearly_least(draw, found, [_apart(draw, pivot, ref) for ref in choices])
    return Closest(draw.views, tuple(found), tuple(range(len(choices))), answer)


def clearly_least(draw: Draw, roles: Sequence[ObjectRef], distances: Sequence[float]) -> int:
    least, runner_up = sorted(distances)[:2]
    require(least >= draw.layout.filters.min_separation and runner_up >= max(FACTOR * least, least + MARGIN))
    require(needs_several_views(draw, roles))
    return distances.index(least)


def three_corners(draw: Draw) -> tuple[tuple[ObjectRef, ...], float]:
    """Three corners in order round the room, which no image shows together, and the room's area."""
    corners, start, sights = draw.choice(draw.layout.corners), draw.choice(range(4)), draw.layout.sights
    roles = tuple(
        ObjectRef(
            draw.choice([s for s, view in enumerate(draw.views) if corner in sights[view].regions]), corner
        )
        for corner in (corners[start - 2], corners[start - 1], corners[start])
    )
    require(needs_several_views(draw, roles))
    return roles, _apart(draw, *roles[:2]) * _apart(draw, *roles[1:])


def floor_area(group: Group, corners: Sequence[ObjectRef]) -> tuple[float, str]:
    """The area from `three_corners`, and the start of the sentence that concludes it."""
    first, middle, last = corners
    group.work_from(middle.slot)
    length, width = group.distance(middle, first), group.distance(middle, last)
    area = round(length * width, 1)
    walls = f"Two walls of {length} m and {width} m meet at {group.label(middle)}"
    return area, f"{walls}, and {length} * {width} = {area}"


@dataclass(slots=True)
class RoomSize(Problem):
    """Roles: three corners, in order round the room."""

    @property
    def key(self) -> Hashable:
        return self.classes

    def factors(self, layout: SceneLayout) -> Sequence[tuple[Hashable, float, int]]:
        return [(None, self.classes[self.answer], 1)]

    def pose(self, group: Group) -> Posed:
        area, working = floor_area(group, self.roles)
        require_near(area, self.classes[self.answer])
        options = [f"about {size} m²" for size in self.classes]
        return Posed({}, options, f"{working}, which is {options[self.answer]}.")


@multiple_choice(
    [
        "How large is this room?",
        "What is the floor area of the room that these images show?",
        "About how many square meters is this room?",
    ],
    pool=sets_and_walks,
    needs=("scale", "up"),
)
def room_size(draw: Draw) -> Problem:
    roles, area = three_corners(draw)
    return RoomSize(draw.views, roles, *rungs(draw, SQUARE_METRES, area))
