"""Moving about in imagination: turning, walking, and what then lies where."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from mvstride.questions.chains.arithmetic import combine
from mvstride.questions.geometry import wrap
from mvstride.questions.phrases import degrees, listed
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import Line, course, direction, facing, measure, needs_several_views
from mvstride.questions.types.extended.drawing import (
    OVERHEAD,
    pairs_and_sets,
    sets_and_walks,
    unique_objects,
    walks,
)
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

# Where only four directions are named, a true one lies within this many degrees of its name. A chain's
# lies within 45.
NEAR = 30
TURNS = {90: "right", -90: "left", -180: "around"}
SIDES = {90: "on your right", -90: "on your left", -180: "behind you", 0: "in front of you"}


def _quarter(axis: tuple[float, float], query: tuple[float, float]) -> int | None:
    """Whether one measured line clearly runs ahead, right, left or back from another, as an angle."""
    (start, start_swing), (end, end_swing) = axis, query
    nearest = _nearest(end - start)
    return nearest if abs(wrap(end - start - nearest)) + start_swing + end_swing <= NEAR else None


def _nearest(angle: float) -> int:
    return int(wrap(90 * round(angle / 90)))


def _is_nearest(angle: int, quarter: float) -> bool:
    return abs(wrap(angle - quarter)) < 45


@dataclass(slots=True, kw_only=True)
class Closer(Problem):
    """Roles: a camera and an object. Classes are the side on which it gets closer, and the other."""

    def pose(self, group: Group) -> Posed:
        (camera, target), turn = self.roles, int(self.classes[0])
        group.work_from(camera.slot)
        bearing = group.course(camera, target)
        angle, working = combine(bearing, "-", turn)
        require(abs(angle) != 90 and (abs(angle) < 90) == (self.answer == 0))
        options, amount = ["closer", "farther"], ["less", "more"][self.answer]
        conclusion = (
            f"From camera {camera.slot + 1}, {group.label(target)} is at {bearing:d}°. "
            f"After a turn of {degrees(turn)} it is at {working}. "
            f"That is {amount} than 90° off your way, so you get {options[self.answer]}."
        )
        fields = {"n": str(camera.slot + 1), "turn": TURNS[turn], "b": group.mention(target)}
        return Posed(fields, options, conclusion)


@multiple_choice(
    [
        "From where you took image {n}, you turn {turn} by 90° and step forward. Do you get closer to {b}, or farther from it?",  # noqa: E501
        "You are taking image {n}. If you make a quarter turn to the {turn} and start walking, will you get closer to {b} or farther from it?",  # noqa: E501
        "Start at the viewpoint of image {n}, turn 90° {turn} and take a step. Is {b} now closer or farther?",
    ],
    pool=pairs_and_sets,
    needs=("scale", "up"),
)
def turn_and_move(draw: Draw) -> Problem:
    here, there = draw.slots(2)
    a, b, turn = ObjectRef(here), draw.object(there, unseen_in=here), draw.choice((90, -90))
    (heading, _), (way, swing) = measure(draw, Line(a)), measure(draw, Line(a, b))
    off_the_way = abs(wrap(way - heading - turn))
    # Far enough, and far enough from the side, that a step does not carry one past it.
    require(abs(off_the_way - 90) >= 45 + swing and draw.layout.things[b.thing or 0].z <= OVERHEAD)
    require(draw.layout.cameras[draw.views[here]].frame.distance(draw.layout.things[b.thing or 0].at) >= 1)
    return Closer(draw.views, (a, b), (turn, -turn), int(off_the_way > 90))


@dataclass(slots=True, kw_only=True)
class WhichSide(Problem):
    """Roles: a camera, the object to look from or the camera again, and the options, which classes number."""

    asked: int
    """The direction of the right option, from the camera's heading."""
    turn: int = 0

    @property
    def key(self) -> Hashable:
        return self.views, self.named(self.roles[:2]), self.asked

    @property
    def casts(self) -> list[tuple[ObjectRef, ...]]:
        camera, pivot, *choices = self.roles
        return [(camera, option) if pivot == camera else (camera, pivot, option) for option in choices]

    @property
    def meanings(self) -> tuple[float, ...]:
        return (self.asked,) * len(self.classes)

    def pose(self, group: Group) -> Posed:
        camera, pivot, *choices = self.roles
        group.work_from(camera.slot)
        angles = {i: group.course(pivot, choices[i]) for i in group.shown}
        require(all(_is_nearest(angle, self.asked) == (i == self.answer) for i, angle in angles.items()))
        options, side = [group.mention(ref) for ref in choices], int(wrap(self.asked - self.turn))
        fields = {"n": str(camera.slot + 1), "a": group.mention(pivot), "side": SIDES[side]}
        fields |= {"turn": _turn_words(self.turn), "hand": TURNS.get(side, "")}
        wanted = combine(self.turn, "+", side)[1] if self.turn else f"{side}°"
        each = listed([f"{options[i]} is at {angle:d}°" for i, angle in angles.items()])
        conclusion = (
            f"From {group.label(pivot)}, {each}. "
            f"The direction asked for is {wanted}, and the nearest to it is {options[self.answer]}."
        )
        return Posed(fields, options, conclusion)


def _turn_words(turn: int) -> str:
    return "around" if turn == -180 else f"90° to the {TURNS.get(turn)}"


@lru_cache(maxsize=256)
def _unseen_by_side(
    layout: SceneLayout, views: Views, viewer: ObjectRef, pivot: ObjectRef
) -> dict[int, list[ObjectRef]]:
    """The objects that the viewer's image lacks, by the side of `pivot` on which they lie for the viewer."""
    axis, seen = (facing(layout, views, viewer), 0.0), layout.sights[views[viewer.slot]].seen
    start = ~views[pivot.slot] if pivot.thing is None else pivot.thing
    found: dict[int, list[ObjectRef]] = {}
    for slot, view in enumerate(views):
        for thing in layout.sights[view].subjects:
            line = thing not in seen and layout.things[thing].z <= OVERHEAD and course(layout, start, thing)
            if line and (side := _quarter(axis, line)) is not None:
                found.setdefault(side, []).append(ObjectRef(slot, thing))
    return found


def _which_side(
    draw: Draw, viewer: ObjectRef, pivot: ObjectRef, sides: Sequence[int], turn: int = 0, variant: str = ""
) -> WhichSide:
    # Any of the options could have been asked for, so they say nothing about the answer.
    unseen = _unseen_by_side(draw.layout, draw.views, viewer, pivot)
    sides = [side for side in sides if side in unseen]
    require(len(sides) >= 2)
    sides = draw.shuffled(*sides)
    answer, classes = draw.choice(range(len(sides))), tuple(range(len(sides)))
    roles = viewer, pivot, *(draw.choice(unseen[side]) for side in sides)
    return WhichSide(draw.views, roles, classes, answer, variant, asked=sides[answer], turn=turn)


@multiple_choice(
    {
        "": [
            "You are taking image {n}. Which of these is {side}?",
            "Standing where image {n} was taken and facing the same way, what is {side}?",
        ],
        "turned": [
            "From the viewpoint of image {n}, you turn {turn}. Which of these is now {side}?",
            "You take image {n}, then turn {turn} on the spot. What is {side}?",
        ],
    },
    many=True,
    needs=("scale", "up"),
)
def around_viewer(draw: Draw) -> Problem:
    camera, turn = ObjectRef(draw.slots(1)[0]), draw.choice((0, 0, *TURNS))
    return _which_side(draw, camera, camera, [*TURNS], turn, "turned" if turn else "")


@multiple_choice(
    [
        "From the viewpoint of image {n}, which of these is to the {hand} of {a}?",
        "Facing as in image {n}, what lies to the {hand} of {a}?",
        "You are taking image {n}. From your point of view, what is to the {hand} of {a}?",
    ],
    pool=lambda layout: [*layout.orbits * 8, *layout.sets],
    needs=("scale", "up"),
)
def around_object(draw: Draw) -> Problem:
    pivot = draw.object()
    thing, frame = draw.layout.things[pivot.thing or 0], draw.layout.cameras[draw.views[pivot.slot]].frame
    require(abs(frame.bearing(thing.at)) <= NEAR / 2 and thing.z <= OVERHEAD)
    return _which_side(draw, ObjectRef(pivot.slot), pivot, (90, -90))


@multiple_choice(
    [
        "You stand by {a} and face {b}. Where is {c}?",
        "If you are at {a}, looking at {b}, in which direction is {c}?",
        "Picture yourself at {a}, turned toward {b}. Which way is {c}?",
    ],
    pool=walks,
    needs=("scale", "up"),
)
def walk_direction(draw: Draw) -> Problem:
    found = unique_objects(draw, 3)
    a, b, c = found
    problem = direction(draw, found, Line(a, b), Line(a, c), "ego", variant="")
    problem.bare = True
    return problem


@dataclass(slots=True, kw_only=True)
class Route(Problem):
    """Roles: the stops. Each class stands for one of `plans`: a turn for every stop on the way."""

    plans: Sequence[tuple[int, ...]]

    @property
    def key(self) -> Hashable:
        return self.named(self.roles)

    def words(self, layout: SceneLayout) -> Sequence[Hashable]:
        return [layout.things[self.roles[-1].thing or 0].category]

    def pose(self, group: Group) -> Posed:
        group.work_from(self.roles[1].slot)
        courses = [group.course(a, b) for a, b in pairwise(self.roles)]
        turns = [combine(after, "-", before) for before, after in pairwise(courses)]
        require(all(map(_is_nearest, (turn for turn, _ in turns), self.plans[self.answer])))
        names = [group.name(ref, bare=True) for ref in self.roles]
        options = [", then ".join(f"turn {TURNS[turn]}" for turn in plan) for plan in self.plans]
        each = listed([f"{working} at {name}" for (_, working), name in zip(turns, names[1:], strict=False)])
        conclusion = f"The course changes by {each}, so you {options[self.answer]}."
        return Posed(dict(zip("abcd", names, strict=False)), options, conclusion)


PLANS: dict[str, list[tuple[int, ...]]] = {
    "one": [(90,), (-90,), (-180,)],
    "two": [(90, 90), (90, -90), (-90, 90), (-90, -90)],
}


@multiple_choice(
    {
        "one": [
            "You walk from {a} to {b}. What must you do there to head for {c}?",
            "A robot drives straight from {a} to {b}, and has to reach {c} next. What should it do?",
            "Coming from {a}, you arrive at {b}. How do you go on to {c}?",
        ],
        "two": [
            "You walk from {a} to {b}, on to {c} and finally to {d}. Which turns do you make?",
            "A robot starts at {a}, and visits {b}, {c} and {d} in that order. What does it do at the two stops on the way?",  # noqa: E501
            "Your route leads from {a} via {b} and {c} to {d}. Which turns do you take?",
        ],
    },
    pool=sets_and_walks,
    needs=("scale", "up"),
)
def route(draw: Draw) -> Problem:
    plans = PLANS[variant := draw.choice(("one", "two", "two"))]
    stops = unique_objects(draw, 2 + len(plans[0]))
    require(needs_several_views(draw, stops))
    turns = tuple(_quarter(*legs) for legs in pairwise(measure(draw, Line(*leg)) for leg in pairwise(stops)))
    require(turns in plans)
    classes = tuple(plan[0] if variant == "one" else plan[0] + plan[1] // 2 for plan in plans)
    return Route(draw.views, tuple(stops), classes, plans.index(turns), variant, plans=plans)
