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
    mention_again,
    name_of,
    require_standing_room,
    sector_between,
    solve,
    stance,
)
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

FROM_A_CAMERA = [
    "Where is {b} relative to {a}?",
    "If you stand at {a} and look the way it points, in which direction is {b}?",
    "From the viewpoint of {a}, where would you find {b}?",
    "You are looking through {a}. In which direction is {b}?",
    "Seen from {a}, where is {b}?",
]
AMONG_THREE = {
    "compass": [
        "Suppose {b} is directly {premise} of {a}. In which direction is {c} from {again}?",
        "Seen from {a}, {b} lies to the {premise}. In which direction from {again} is {c}?",
        "Going from {a} to {b}, you head {premise}. Which way would you head from {again} to {c}?",
        "If {b} is to the {premise} of {a}, where is {c} in relation to {again}?",
    ],
    "ego": [
        "You are standing {by} {a}, facing {b}. Where is {c}?",
        "Imagine standing {by} {a} and looking toward {b}. In which direction is {c}?",
        "You are {by} {a}, with {b} straight ahead. Where is {c}?",
        "If I stand {by} {a} and face {b}, which way is {c}?",
        "Someone standing {by} {a} is facing {b}. From their point of view, where is {c}?",
    ],
}


def _from_a_camera(draw: Draw, *, small: bool) -> Problem:
    here, there = draw.slots(2)
    a, b = ObjectRef(here), draw.object(there, unseen_in=here, small=small)
    # What lies straight ahead is in view, so no option says "front".
    return direction(draw, (a, b), Line(a), Line(a, b), "ego", variant="", sets=(AHEAD, DIAGONAL, BEHIND))


def _apart(draw: Draw) -> tuple[ObjectRef, ObjectRef]:
    """Two objects, each missing from the other's image."""
    first, second = draw.slots(2)
    return draw.object(first, unseen_in=second), draw.object(second, unseen_in=first)


def _among_three(draw: Draw, third: ObjectRef) -> Problem:
    a, b, c = draw.shuffled(*_apart(draw), third)
    require(len({draw.thing(ref).id for ref in (a, b, c)}) == 3 and draw.unlike(a, b, c))
    if (style := draw.style("compass", "ego")) == "ego":
        require_standing_room(draw, a, b, c)
    problem = direction(draw, (a, b, c), Line(a, b), Line(a, c), style)
    problem.fields = {"by": "in" if draw.thing(a).region else "by"}
    return problem


@multiple_choice(FROM_A_CAMERA, needs=("scale", "up"))
def camera_object(draw: Draw) -> Problem:
    return _from_a_camera(draw, small=True)


@multiple_choice(FROM_A_CAMERA, many=True, needs=("scale", "up"))
def many_camera_object(draw: Draw) -> Problem:
    return _from_a_camera(draw, small=False)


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
            "Imagine {being} {a}, {facing}. Where is {b}?",
            "Imagine {being} {a}, {facing}. In which direction from you is {b}?",
        ],
        "compass": [
            "Suppose {a} faces {premise}. In which direction from it is {b}?",
            "The front of {a} faces {premise}. Where is {b} relative to {again}?",
            "If {a} is facing {premise}, which way would you walk from {again} to {b}?",
            "Given that {a} faces {premise}, where is {b} in relation to {again}?",
        ],
        "third": [
            "Suppose {a} faces {premise}. In which direction is {b} from {c}?",
            "The front of {a} faces {premise}. Where is {b} relative to {c}?",
            "If {a} is facing {premise}, which way would you walk from {c} to {b}?",
        ],
    },
    needs=("scale", "up"),
)
def facing(draw: Draw) -> Problem:
    here, there = draw.slots(2)
    a, b = draw.object(here, front=True), draw.object(there, unseen_in=here)
    style = draw.style("ego", "compass", "compass")
    require(draw.unlike(a, b))
    if style == "ego" or draw.rng.random() < 0.5:
        problem = direction(draw, (a, b), Line(a), Line(a, b), style)
        problem.fields = stance(draw.thing(a))
        return problem
    c = draw.object()
    require(draw.unlike(a, b, c))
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
        fields["again"] = mention_again(group, pivot)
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
        "Suppose {b} is directly {premise} of {a}. Which object is {asked} of {again}?",
        "Seen from {a}, {b} lies to the {premise}. What lies to the {asked} of {again}?",
        "Going from {a} to {b}, you head {premise}. Which of these is {asked} of {again}?",
        "If {b} is to the {premise} of {a}, what would you find by heading {asked} from {again}?",
    ],
    pool=_crowded_pairs,
    needs=("scale", "up"),
)
def which_object(draw: Draw) -> Problem:
    # No image shows both ends of the premise, so none can rule out even one option.
    pivot, landmark = _apart(draw)
    around = _by_sector(draw.layout, draw.views, pivot.thing or 0, landmark.thing or 0)
    require(len(around) >= 4 and draw.unlike(pivot, landmark))
    # Any of the four could have been asked for, so the options say nothing about the answer.
    angles = draw.rng.sample([*around], 4)
    answer = draw.choice(range(4))
    roles = (pivot, landmark, *draw.one_of_each((around[angle] for angle in angles), pivot, landmark))
    return WhichObject(draw.views, roles, (0, 1, 2, 3), answer, asked=angles[answer])
