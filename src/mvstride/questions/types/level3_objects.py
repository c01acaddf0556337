"""Level III: where objects and regions lie."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

from mvstride.questions.geometry import sector
from mvstride.questions.phrases import clockwise, listed
from mvstride.questions.regions import AREAS
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import (
    AHEAD,
    BEHIND,
    DIAGONAL,
    Line,
    choose_frame,
    course,
    direction,
    name_of,
    sector_between,
    solve,
)
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

FROM_A_CAMERA = [
    "Where is {b} relative to {a}?",
    "Standing at {a} and facing as it does, in which direction is {b}?",
    "From the viewpoint of {a}, where would you find {b}?",
    "You are holding {a}. In which direction is {b}?",
    "Seen from {a}, where is {b}?",
]
AMONG_THREE = {
    "compass": [
        "Suppose {b} is due {premise} of {a}. In which direction is {c} from {a}?",
        "Seen from {a}, {b} lies to the {premise}. Where does {c} lie, seen from {a}?",
        "If going from {a} to {b} means heading {premise}, which way leads from {a} to {c}?",
        "With {b} to the {premise} of {a}, where is {c} in relation to {a}?",
    ],
    "ego": [
        "You stand at {a}, facing {b}. Where is {c}?",
        "Imagine being at {a} and looking toward {b}. In which direction is {c}?",
        "From {a}, with {b} straight ahead, where does {c} lie?",
        "If I stand by {a} and face {b}, which way is {c}?",
        "Someone at {a} is looking at {b}. Where is {c} for them?",
    ],
}


def _from_a_camera(draw: Draw) -> Problem:
    here, there = draw.slots(2)
    a, b = ObjectRef(here), draw.object(there, unseen_in=here)
    # What lies straight ahead is in view, so no option says "front".
    return direction(draw, (a, b), Line(a), Line(a, b), "ego", variant="", sets=(AHEAD, DIAGONAL, BEHIND))


def _apart(draw: Draw) -> tuple[ObjectRef, ObjectRef]:
    """Two objects, each missing from the other's image."""
    first, second = draw.slots(2)
    return draw.object(first, unseen_in=second), draw.object(second, unseen_in=first)


def _among_three(draw: Draw, third: ObjectRef) -> Problem:
    a, b, c = draw.shuffled(*_apart(draw), third)
    require(len({draw.layout.things[ref.thing or 0].id for ref in (a, b, c)}) == 3)
    return direction(draw, (a, b, c), Line(a, b), Line(a, c), draw.style("compass", "ego"))


@multiple_choice(FROM_A_CAMERA, needs=("scale", "up"))
def camera_object(draw: Draw) -> Problem:
    return _from_a_camera(draw)


@multiple_choice(FROM_A_CAMERA, many=True, needs=("scale", "up"))
def many_camera_object(draw: Draw) -> Problem:
    return _from_a_camera(draw)


@multiple_choice(AMONG_THREE, needs=("scale", "up"))
def object_object(draw: Draw) -> Problem:
    return _among_three(draw, draw.object())


@multiple_choice(AMONG_THREE, many=True, needs=("scale", "up"))
def many_object_object(draw: Draw) -> Problem:
    return _among_three(draw, draw.object())


@multiple_choice(AMONG_THREE, needs=("scale", "up"))
def object_region(draw: Draw) -> Problem:
    slot = draw.choice((0, 1))
    areas = [
        region
        for region, name in draw.layout.sights[draw.views[slot]].regions.items()
        if name in AREAS.values()
    ]
    return _among_three(draw, ObjectRef(slot, draw.choice(areas)))


@multiple_choice(
    {
        "ego": [
            "You stand at {a}, facing the same way as its front. Where is {b}?",
            "Taking the front of {a} as ahead, in which direction from it is {b}?",
            "Going by the way {a} faces, where does {b} lie from it?",
            "From the viewpoint of {a}, where would you find {b}?",
        ],
        "compass": [
            "Suppose {a} faces {premise}. In which direction is {b} from it?",
            "The front of {a} points due {premise}. Where does {b} lie relative to it?",
            "If the front of {a} is its {premise} side, which way leads from it to {b}?",
            "Given that {a} faces {premise}, where is {b} in relation to {a}?",
        ],
        "third": [
            "Suppose {a} faces {premise}. In which direction is {b} from {c}?",
            "The front of {a} points due {premise}. Where does {b} lie relative to {c}?",
            "If the front of {a} is its {premise} side, which way leads from {c} to {b}?",
        ],
    },
    needs=("scale", "up"),
)
def facing(draw: Draw) -> Problem:
    here, there = draw.slots(2)
    a, b = draw.object(here, front=True), draw.object(there, unseen_in=here)
    style = draw.style("ego", "compass", "compass")
    if style == "ego" or draw.rng.random() < 0.5:
        return direction(draw, (a, b), Line(a), Line(a, b), style)
    c = draw.object()
    require(c.thing != a.thing)
    return direction(draw, (a, b, c), Line(a), Line(c, b), style, variant="third")


@dataclass(slots=True, kw_only=True)
class WhichObject(Problem):
    """Roles: the pivot, a landmark and the four options. Classes only number the options."""

    asked: int

    @property
    def key(self) -> Hashable:
        return self.views, self.named(self.roles[:2]), self.roles[2 + self.answer].thing

    @property
    def casts(self) -> list[tuple[ObjectRef, ...]]:
        return [(*self.roles[:2], option) for option in self.roles[2:]]

    @property
    def meanings(self) -> tuple[float, ...]:
        return (self.asked,) * len(self.classes)

    def pose(self, group: Group) -> Posed:
        pivot, landmark, *choices = self.roles
        choose_frame(group, Line(pivot, landmark), [landmark, *(choices[i] for i in group.shown)])
        start, clause = solve(group, Line(pivot, landmark))
        # In the order of the options, so that the chain does not know the answer before it has looked.
        angles = {i: group.relative(group.course(pivot, choices[i]), start) for i in group.shown}
        require(all((sector(angle, 1) == self.asked) == (i == self.answer) for i, angle in angles.items()))
        premise = group.rng.randrange(8)
        options = [group.mention(ref) for ref in choices]
        north, asked = name_of("compass", 0, premise), name_of("compass", self.asked, premise)
        fields = {"a": group.mention(pivot), "b": group.mention(landmark), "premise": north, "asked": asked}
        if group.writer.derives:
            conclusion = (
                f"Measured from {north}, {asked} is at {180 if self.asked == -180 else self.asked}°, and "
                f"the nearest to that, at {angles[self.answer]}°, is {options[self.answer]}."
            )
            return Posed(fields, options, conclusion, [f"{angles.get(i)}°" for i in range(len(choices))])
        turns = listed([f"{options[i]} lies {clockwise(angle)}" for i, angle in angles.items()])
        conclusion = (
            f"From camera 1's heading, {clause}, which is {north}. From that line, {turns}. "
            f"As {asked} is {clockwise(self.asked)}, the answer is {options[self.answer]}."
        )
        return Posed(fields, options, conclusion)


def _crowded_pairs(layout: SceneLayout) -> list[Views]:
    """Those with enough objects for a premise and four options."""
    return [
        (a, b) for a, b in layout.pairs if len({*layout.sights[a].subjects, *layout.sights[b].subjects}) >= 6
    ]


@lru_cache(maxsize=256)
def _by_sector(layout: SceneLayout, views: Views, pivot: int, landmark: int) -> dict[int, list[ObjectRef]]:
    """What lies round `pivot`. The way of `landmark` is left out: it has the premise's own word."""
    found: dict[int, list[ObjectRef]] = {}
    if axis := course(layout, pivot, landmark):
        for slot, view in enumerate(views):
            for thing in layout.sights[view].subjects:
                if (line := course(layout, pivot, thing)) and (angle := sector_between(layout, axis, line)):
                    found.setdefault(angle, []).append(ObjectRef(slot, thing))
    return found


@multiple_choice(
    [
        "Suppose {b} is due {premise} of {a}. Which object lies {asked} of {a}?",
        "Seen from {a}, {b} lies to the {premise}. What lies to the {asked} of {a}?",
        "If going from {a} to {b} means heading {premise}, which of these is {asked} of {a}?",
        "With {b} to the {premise} of {a}, what would you reach by walking {asked} from {a}?",
    ],
    pool=_crowded_pairs,
    needs=("scale", "up"),
)
def which_object(draw: Draw) -> Problem:
    # No image shows both ends of the premise, so none can rule out even one option.
    pivot, landmark = _apart(draw)
    around = _by_sector(draw.layout, draw.views, pivot.thing or 0, landmark.thing or 0)
    require(len(around) >= 4)
    # Any of the four could have been asked for, so the options say nothing about the answer.
    chosen = [(angle, draw.choice(around[angle])) for angle in draw.rng.sample([*around], 4)]
    answer = draw.choice(range(4))
    roles = (pivot, landmark, *(ref for _, ref in chosen))
    return WhichObject(draw.views, roles, (0, 1, 2, 3), answer, asked=chosen[answer][0])
