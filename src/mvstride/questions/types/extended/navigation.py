"""Moving about in imagination: turning, walking, and what then lies where."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from mvstride.questions.chains.arithmetic import combine
from mvstride.questions.geometry import wrap
from mvstride.questions.phrases import degrees, listed
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import (
    Line,
    direction,
    measure,
    needs_several_views,
    require_standing_room,
)
from mvstride.questions.types.extended.drawing import (
    OVERHEAD,
    pairs_and_sets,
    require_open_way,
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


def quarter(axis: tuple[float, float], query: tuple[float, float]) -> int | None:
    """Whether one measured line clearly runs ahead, right, left or back from another, as an angle."""
    (start, start_swing), (end, end_swing) = axis, query
    nearest = _nearest(end - start)
    return nearest if abs(wrap(end - start - nearest)) + start_swing + end_swing <= NEAR else None


def turn_words(turn: int) -> str:
    return "around" if turn == -180 else f"90° to the {TURNS.get(turn)}"


def _nearest(angle: float) -> int:
    return int(wrap(90 * round(angle / 90)))


def is_nearest(angle: int, side: float) -> bool:
    return abs(wrap(angle - side)) < 45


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
        "From where you took image {n}, you turn 90° to the {turn} and step forward. Do you get closer to {b}, or farther from it?",  # noqa: E501
        "You have just taken image {n}. If you make a quarter turn to the {turn} and start walking, will you get closer to {b} or farther from it?",  # noqa: E501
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


@multiple_choice(
    [
        "You stand by {a} and face {b}. Where is {c}?",
        "If you stand by {a} and face {b}, in which direction is {c}?",
        "Picture yourself standing by {a}, facing {b}. Which way is {c}?",
    ],
    pool=walks,
    needs=("scale", "up"),
)
def walk_direction(draw: Draw) -> Problem:
    found = unique_objects(draw, 3)
    a, b, c = found
    require_standing_room(draw, a, b, c)
    problem = direction(draw, found, Line(a, b), Line(a, c), "ego", variant="")
    problem.bare = True
    return problem


@dataclass(slots=True)
class Side(Problem):
    """Roles: where one stands, what one faces, and what is asked for. Classes are keys of `SECTORS`."""

    def pose(self, group: Group) -> Posed:
        a, b, c = self.roles
        require(len(group.shown) == len(self.classes))  # the question speaks of them all
        group.work_from(a.slot)
        axis = group.course(a, b)
        angle = group.relative(group.course(a, c), axis)
        sectors = SECTORS[self.variant]
        low, high = sectors[int(self.classes[self.answer])]
        require(low < angle % 360 < high)
        options = [SIDE_NAMES[int(option)] for option in self.classes]
        span = f"between {int(wrap(low))}° and {high if high <= 180 else high - 360}°"
        span = f"more than {low}° from ahead" if low < 180 < high else span
        fields = {key: group.name(ref, bare=True) for key, ref in zip("abc", self.roles, strict=True)}
        return Posed(fields, options, f"{angle}° is {span}, which is {options[self.answer]}.")


SIDE_NAMES = {90: "right", -90: "left", -180: "back"}
# The degrees to the right between which each side lies.
SECTORS = {
    "halves": {90: (0, 180), -90: (180, 360)},
    "thirds": {90: (0, 135), -180: (135, 225), -90: (225, 360)},
}


@multiple_choice(
    {
        "halves": [
            "You stand by {a} and face {b}. Is {c} to your left or to your right?",
            "If you stand by {a} and face {b}, on which side of you is {c}?",
        ],
        "thirds": [
            "You stand by {a} and face {b}. Anything you would have to turn more than 135° to face is at your back. Where is {c}?",  # noqa: E501
            "Anything more than 135° from straight ahead counts as back. If you stand by {a} and face {b}, in which direction is {c}?",  # noqa: E501
        ],
    },
    pool=walks,
    needs=("scale", "up"),
)
def walk_side(draw: Draw) -> Problem:
    a, b, c = unique_objects(draw, 3)
    require(needs_several_views(draw, (a, b, c)))
    require_standing_room(draw, a, b, c)
    (start, start_swing), (end, end_swing) = measure(draw, Line(a, b)), measure(draw, Line(a, c))
    angle, margin = (end - start) % 360, 2 * draw.layout.filters.sector_margin + start_swing + end_swing
    sectors = SECTORS[variant := draw.choice([*SECTORS])]
    # What is nearly straight ahead or straight behind is on neither side.
    require(abs(wrap(angle)) >= NEAR and (variant != "halves" or abs(angle - 180) >= NEAR))
    within = [i for i, (low, high) in enumerate(sectors.values()) if low + margin <= angle <= high - margin]
    return Side(draw.views, (a, b, c), (*sectors,), draw.choice(within), variant)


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
        require(all(map(is_nearest, (turn for turn, _ in turns), self.plans[self.answer])))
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
            "You walk straight from {a} to {b}. What do you do there to head for {c}?",
            "A robot drives straight from {a} to {b}, and has to reach {c} next. What should it do?",
            "Coming straight from {a}, you reach {b}. What do you do next to face {c}?",
        ],
        "two": [
            "You walk from {a} to {b}, on to {c} and finally to {d}. Which turns do you make?",
            "A robot starts at {a}, and visits {b}, {c} and {d} in that order. What does it do at the two stops on the way?",  # noqa: E501
            "You go from {a} to {b}, then to {c} and then to {d}. How do you turn at the two stops on the way?",  # noqa: E501
        ],
    },
    pool=sets_and_walks,
    needs=("scale", "up"),
)
def route(draw: Draw) -> Problem:
    plans = PLANS[variant := draw.choice(("one", "two", "two"))]
    stops = unique_objects(draw, 2 + len(plans[0]))
    require(needs_several_views(draw, stops))
    turns = tuple(quarter(*legs) for legs in pairwise(measure(draw, Line(*leg)) for leg in pairwise(stops)))
    require(bool(answers := [index for index, plan in enumerate(plans) if plan == turns]))
    require_open_way(draw, stops)
    classes = tuple(plan[0] if variant == "one" else plan[0] + plan[1] // 2 for plan in plans)
    return Route(draw.views, tuple(stops), classes, answers[0], variant, plans=plans)
