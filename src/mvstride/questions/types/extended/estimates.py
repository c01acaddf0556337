"""A number from a walk through the room: how many, how large an object is, and how large the room."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mvstride.questions.references import plural, rivals
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import needs_several_views
from mvstride.questions.types.extended.distances import floor_area, three_corners
from mvstride.questions.types.extended.drawing import estimate, unique_objects
from mvstride.questions.types.group import Group
from mvstride.questions.types.level1 import MIN_SIZE
from mvstride.questions.types.level3_counts import tally
from mvstride.questions.types.problem import Estimate, Posed, Problem


@dataclass(slots=True, kw_only=True)
class Total(Estimate):
    """Roles: the cameras of the frames that between them plainly show every instance."""

    category: str
    quantity, guessable = "count", 1 / 2

    @property
    def key(self) -> Hashable:
        return self.category

    def words(self, layout: SceneLayout) -> Sequence[Hashable]:
        return [self.category]

    def pose(self, group: Group) -> Posed:
        total, conclusion = tally(group, [ref.slot for ref in self.roles], [self.category])
        things = plural(self.category)
        group.link(f"The other frames show no further {things}.")
        return Posed({"things": things}, [str(self.classes[0])], conclusion, worked=str(total))


@estimate(
    [
        "How many {things} are there in this place?",
        "The images are frames of a video. How many different {things} does it show?",
        "Counting each only once, how many {things} appear in these frames?",
    ],
    needs=(),
)
def walk_count(draw: Draw) -> Problem:
    layout, category = draw.layout, draw.choice(draw.layout.categories)
    # The walk must show every one in the scene, and the scene hold nothing that could be taken for one.
    left = {i for i, thing in enumerate(layout.things) if rivals(category, thing.category)}
    left -= {moved for _, moved in layout.moves.values()}
    total = len(left)
    require(total > 1 and needs_several_views(draw, [ObjectRef(0, thing) for thing in left]))
    sights = (layout.sights[view] for view in draw.views)
    shown = {i: s.instances.get(category, ()) for i, s in enumerate(sights) if category not in s.doubtful}
    slots = []
    while left:
        slots.append(max(shown, key=lambda slot: len(left.intersection(shown[slot])), default=0))
        require(not left.isdisjoint(shown.get(slots[-1], ())))
        left.difference_update(shown[slots[-1]])
    return Total(draw.views, tuple(map(ObjectRef, sorted(slots))), (total,), category=category)


@dataclass(slots=True, kw_only=True)
class Longest(Estimate):
    quantity = "length"

    def pose(self, group: Group) -> Posed:
        [ref] = self.roles
        sides = [f"{side:.2f}" for side in group.dimensions(ref).values()]
        longest = max(sides, key=float)
        worked, true = (f"{round(100 * metres)} cm" for metres in (float(longest), self.classes[0]))
        conclusion = (
            f"The greatest of {sides[0]}, {sides[1]} and {sides[2]} is {longest} m, which is {worked}."
        )
        return Posed({"a": group.name(ref, bare=True)}, [true], conclusion, worked=worked)


@estimate(
    [
        "What is the longest dimension of {a}, in centimeters?",
        "The images are frames of a video. What is the largest dimension of {a}, in centimeters?",
        "Find {a} in these frames. How many centimeters does it measure along its longest dimension?",
    ]
)
def walk_size(draw: Draw) -> Problem:
    [ref] = unique_objects(draw, 1, size=True)
    sizes = draw.layout.things[ref.thing or 0].sizes or {}
    longest = max(sizes["height"], sizes["length"])
    require(longest >= MIN_SIZE)
    return Longest(draw.views, (ref,), (round(longest, 2),))


@dataclass(slots=True, kw_only=True)
class Area(Estimate):
    quantity, guessable = "area", 1 / 2

    @property
    def key(self) -> Hashable:
        return self.views

    def pose(self, group: Group) -> Posed:
        area, working = floor_area(group, self.roles)
        return Posed({}, [f"{self.classes[0]} m²"], f"{working}, which is {area} m².", worked=f"{area} m²")


@estimate(
    [
        "What is the floor area of this room, in square meters?",
        "The images are frames of a video. About how many square meters is the room?",
        "These frames come from a walk through a room. How large is the room, in square meters?",
    ]
)
def walk_area(draw: Draw) -> Problem:
    roles, area = three_corners(draw)
    return Area(draw.views, roles, (round(area, 1),))
