"""Questions in which the answer to one step sets up the next."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mvstride.questions.chains.arithmetic import combine
from mvstride.questions.geometry import sector
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.types.base import Draw, ObjectRef, require
from mvstride.questions.types.directions import (
    CARDINAL,
    DIAGONAL,
    Direction,
    Line,
    name_angle,
    name_of,
    needs_several_views,
    offset,
    require_standing_room,
    where,
)
from mvstride.questions.types.extended.distances import clearly_least
from mvstride.questions.types.extended.drawing import OVERHEAD, require_open_way
from mvstride.questions.types.extended.navigation import TURNS, turn_words
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

# In metres, up to an object's edge. From nearer, one is there already.
MIN_WALK = 0.8


def _options(answer: int) -> tuple[tuple[int, ...], int]:
    options = CARDINAL if answer in CARDINAL else DIAGONAL
    return options, options.index(answer)


def _objects(draw: Draw, count: int) -> list[ObjectRef]:
    found = [draw.object() for _ in range(count)]
    require(draw.unlike(*found))
    require(all(draw.layout.things[ref.thing or 0].z <= OVERHEAD for ref in found))
    return found


@dataclass(slots=True)
class Arrival(Problem):
    """Roles: a camera, where one walks to, and what is asked for. Classes are angles from before the turn."""

    def pose(self, group: Group) -> Posed:
        camera, stop, target = self.roles
        group.work_from(camera.slot)
        way = group.course(camera, stop)
        before = group.relative(group.course(stop, target), way)
        require(sector(before, 1) == self.classes[self.answer])
        turn = group.rng.choice([*TURNS])
        angle, working = combine(before, "-", abs(turn) if turn == -180 else turn)
        group.link(f"After the turn, {group.label(target)} is at {working}.")
        options = [name_of("ego", int(option) - turn) for option in self.classes]
        fields = {"n": str(camera.slot + 1), "turn": turn_words(turn)}
        fields |= {"a": group.mention(stop), "b": group.mention(target)}
        return Posed(fields, options, name_angle(group, angle, "front", options[self.answer]))


@multiple_choice(
    [
        "From where image {n} was taken, you walk straight to {a} and then turn {turn}. In which direction from you is {b}?",  # noqa: E501
        "A robot starts where image {n} was taken, drives straight to {a} and then turns {turn}. In which direction from the robot is {b}?",  # noqa: E501
        "After taking image {n}, you walk straight up to {a} and turn {turn}. Which way from you is {b}?",
    ],
    many=True,
    needs=("scale", "up"),
)
def walk_then_look(draw: Draw) -> Problem:
    camera, (stop, target) = ObjectRef(draw.slots(1)[0]), _objects(draw, 2)
    answer = offset(draw, Line(camera, stop), Line(stop, target))
    require(needs_several_views(draw, (camera, stop, target)))
    require_open_way(draw, (camera, stop))
    require_standing_room(draw, stop, target)
    eye, goal = where(draw.layout, draw.views, camera), draw.thing(stop)
    require(math.dist(eye, goal.at) >= goal.reach + MIN_WALK)
    return Arrival(draw.views, (camera, stop, target), *_options(answer))


@dataclass(slots=True, kw_only=True)
class Picked(Direction):
    """Roles: a camera, the object to be picked by its distance, what is asked for, and the one not picked."""

    nearer: bool
    allowance = 2

    def words(self, layout: SceneLayout) -> Sequence[Hashable]:
        return [self.nearer]

    def pose(self, group: Group) -> Posed:
        camera, picked, target, other = self.roles
        group.work_from(camera.slot)
        named = group.rng.sample([picked, other], 2)
        (least, near), (most, far) = sorted((group.distance(camera, ref), ref) for ref in named)
        require(least < most and picked == (near if self.nearer else far))
        word = "nearer" if self.nearer else "farther"
        group.link(f"As {least} is less than {most}, the {word} one is {group.label(picked)}.")
        self.fields = dict(zip("abc", map(group.mention, (*named, target)), strict=True))
        self.fields["pick"] = "nearer to" if self.nearer else "farther from"
        return Direction.pose(self, group)


@multiple_choice(
    [
        "You took image {n} facing {premise}. Go to {a} or {b}, whichever is {pick} you. In which direction is {c} from there?",  # noqa: E501
        "Image {n} was taken facing {premise}. Start at {a} or {b}, whichever is {pick} camera {n}. Which way would you head to reach {c}?",  # noqa: E501
    ],
    many=True,
    needs=("scale", "up"),
)
def pick_then_look(draw: Draw) -> Problem:
    camera, (picked, target, other) = ObjectRef(draw.slots(1)[0]), _objects(draw, 3)
    eye, *places = (where(draw.layout, draw.views, ref) for ref in (camera, picked, other))
    nearer = clearly_least(draw, (camera, picked, target), [math.dist(eye, at) for at in places]) == 0
    axis, query = Line(camera), Line(picked, target)
    answer = offset(draw, axis, query)
    require(answer != offset(draw, axis, Line(other, target)))  # or the first step would not matter
    roles = camera, picked, target, other
    return Picked(
        draw.views, roles, *_options(answer), axis=axis, query=query, style="compass", nearer=nearer
    )
