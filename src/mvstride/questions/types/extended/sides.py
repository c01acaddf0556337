"""Which unseen object lies on a given side: of a camera, of an object, or hidden behind one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from mvstride.questions.chains.arithmetic import combine
from mvstride.questions.geometry import Camera, Thing, wrap
from mvstride.questions.phrases import listed
from mvstride.questions.regions import crosses_a_wall
from mvstride.questions.scene_layout import SceneLayout, Views
from mvstride.questions.types.base import Draw, ObjectRef, eligible, require
from mvstride.questions.types.directions import course, facing, needs_several_views, stance
from mvstride.questions.types.extended.drawing import (
    OVERHEAD,
    pairs_and_sets,
)
from mvstride.questions.types.extended.navigation import NEAR, TURNS, is_nearest, quarter, turn_words
from mvstride.questions.types.group import Group
from mvstride.questions.types.problem import Posed, Problem, multiple_choice

SIDES = {90: "on your right", -90: "on your left", -180: "behind you", 0: "in front of you"}
# What is behind an object lies within `NEAR` of the line of sight, the rest this many degrees off it.
NOT_BEHIND = 75
# What hides an object spans at least this share of that object's angle.
MIN_COVER = 0.8


@dataclass(slots=True, kw_only=True)
class WhichSide(Problem):
    """Roles: a viewer, the object to look from or the viewer again, and the options that classes number."""

    asked: int
    """The direction of the right option, from the way that the viewer faces."""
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
        if camera.thing is not None:
            draw = Draw(group.layout, self.views, group.rng)
            require(needs_several_views(draw, [pivot, *(choices[i] for i in group.shown)]))
        group.work_from(camera.slot)
        ahead = group.heading(camera)
        angles = {i: group.relative(group.course(pivot, choices[i]), ahead) for i in group.shown}
        require(all(is_nearest(angle, self.asked) == (i == self.answer) for i, angle in angles.items()))
        options, side = [group.mention(ref) for ref in choices], int(wrap(self.asked - self.turn))
        fields = {"n": str(camera.slot + 1), "a": group.mention(pivot), "side": SIDES[side]}
        fields |= {"turn": turn_words(self.turn), "hand": TURNS.get(side, "")}
        if camera.thing is not None:
            fields |= stance(group.layout.things[camera.thing])
        elif pivot.thing is not None:  # the wordings name its image first
            fields["a"] = group.local_name(pivot)
        wanted = combine(self.turn, "+", side)[1] if self.turn else f"{side}°"
        each = listed([f"{options[i]} is at {angle:d}°" for i, angle in angles.items()])
        conclusion = (
            f"From {group.label(pivot)}, {each}. "
            f"The direction asked for is {wanted}, and the nearest to it is {options[self.answer]}."
        )
        return Posed(fields, options, conclusion)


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
            if line and (side := quarter(axis, line)) is not None:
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
    roles = viewer, pivot, *draw.one_of_each((unseen[side] for side in sides), pivot)
    return WhichSide(draw.views, roles, classes, answer, variant, asked=sides[answer], turn=turn)


@multiple_choice(
    {
        "": [
            "From the viewpoint of image {n}, which of these is {side}?",
            "You are standing where image {n} was taken, facing the same way. Which of these is {side}?",
        ],
        "turned": [
            "From the viewpoint of image {n}, you turn {turn}. Which of these is now {side}?",
            "After taking image {n}, you turn {turn} on the spot. Which of these is now {side}?",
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
        "As seen from where image {n} was taken, which of these lies to the {hand} of {a}?",
        "You have just taken image {n}. From your point of view, which of these is to the {hand} of {a}?",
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
        "Imagine {being} {a}, {facing}. Which of these is {side}?",
        "Imagine {being} {a}, {facing}. What would be {side}?",
    ],
    pool=pairs_and_sets,
    needs=("scale", "up"),
)
def around_front(draw: Draw) -> Problem:
    viewer = draw.object(front=True)
    require(not draw.thing(viewer).raised)
    return _which_side(draw, viewer, viewer, [*SIDES])


@dataclass(slots=True, kw_only=True)
class Behind(WhichSide):
    """Roles: a camera, the object that hides another from it, and the options, or the one asked about."""

    allowance = 0

    @property
    def casts(self) -> list[tuple[ObjectRef, ...]]:
        return [(*self.roles[:2], option) for option in self.roles[2:]] * (2 if self.variant else 1)

    @property
    def meanings(self) -> tuple[float, ...]:
        return (0, -180) if self.variant else (0,) * len(self.classes)

    @property
    def key(self) -> Hashable:
        return self.views[self.roles[0].slot], self.roles[1].thing, frozenset(t for _, t in self.roles[2:])

    def pose(self, group: Group) -> Posed:
        camera, cover, *choices = self.roles
        group.work_from(camera.slot)
        sight_line = group.course(camera, cover)
        checked = [0] if self.variant else group.shown
        angles = {i: group.relative(group.course(cover, choices[i]), sight_line) for i in checked}
        require(all(is_nearest(angle, 0) == (i == self.answer) for i, angle in angles.items()))
        names = [group.mention(ref) for ref in choices]
        options = ["yes", "no"] if self.variant else names
        each = listed([f"{names[i]} is at {angle}°" for i, angle in angles.items()])
        conclusion = (
            f"Behind {group.label(cover)} means within 45° of the line of sight, and {each}, "
            f"so the answer is {options[self.answer]}."
        )
        return Posed(
            {"n": str(camera.slot + 1), "a": group.local_name(cover), "b": names[0]}, options, conclusion
        )


@lru_cache(maxsize=256)
def _covered(layout: SceneLayout, view: int) -> list[tuple[int, int]]:
    """Each subject of this view with each object straight behind it that it, and no wall, mostly hides."""
    sight, camera, found = layout.sights[view], layout.cameras[view], []
    for thing, item in enumerate(layout.things):
        hidden = thing not in sight.seen or sight.stopped.get(thing) == "min_visible"
        if hidden and not item.region and (pixel := camera.pixel(item.at, item.z)):
            # Behind a person would be read as behind their back.
            for cover in (t for t in sight.subjects if layout.things[t].category != "person"):
                x1, y1, x2, y2 = sight.boxes[cover]
                if (
                    x1 <= pixel[0] <= x2
                    and y1 <= pixel[1] <= y2
                    and _could_hide(camera, layout.things[cover], item)
                    and _off_line(layout, view, cover, thing)[1] <= NEAR
                    and not crosses_a_wall(layout.rooms, camera.frame.at, item.at)
                ):
                    found.append((cover, thing))
    return found


def _could_hide(camera: Camera, cover: Thing, item: Thing) -> bool:
    """Whether `cover` is of another kind, and wide enough in fact and in the image. A vase hides no sofa."""
    front, back = (thing.reach / camera.frame.distance(thing.at) for thing in (cover, item))
    return cover.category != item.category and front >= MIN_COVER * back and cover.reach >= item.reach / 2


def _off_line(layout: SceneLayout, view: int, cover: int, thing: int) -> tuple[float, float]:
    """The least and the most degrees by which `thing` may lie off the line of sight, beyond `cover`."""
    sight_line, onward = course(layout, ~view, cover), course(layout, cover, thing)
    if not sight_line or not onward:
        return 0, 180
    angle, swing = abs(wrap(onward[0] - sight_line[0])), sight_line[1] + onward[1]
    return angle - swing, angle + swing


def _with_a_cover(layout: SceneLayout) -> list[Views]:
    shown = [*layout.orbits, *layout.sets, *layout.pairs]
    return [views for views in shown if _hidden_in(layout, views)]


@lru_cache(maxsize=256)
def _hidden_in(layout: SceneLayout, views: Views) -> list[tuple[ObjectRef, ObjectRef]]:
    """Each object that hides another, and that one as a different image shows it."""
    return [
        (ObjectRef(here, cover), ObjectRef(there, thing))
        for here, view in enumerate(views)
        for cover, thing in _covered(layout, view)
        for there, other in enumerate(views)
        if thing in layout.sights[other].subjects
    ]


@multiple_choice(
    {
        "": [
            "From the viewpoint of image {n}, which of these is behind {a}?",
            "As seen from where image {n} was taken, which of these is behind {a}?",
        ],
        "whether": [
            "From the viewpoint of image {n}, is {b} behind {a}?",
            "As seen from where image {n} was taken, would you find {b} behind {a}?",
        ],
    },
    pool=_with_a_cover,
    needs=("scale", "up"),
)
def behind_object(draw: Draw) -> Problem:
    layout, (cover, hidden) = draw.layout, draw.choice(_hidden_in(draw.layout, draw.views))
    view, roles = draw.views[cover.slot], (ObjectRef(cover.slot), cover)
    elsewhere = {
        thing: ObjectRef(slot, thing)
        for slot, other in enumerate(draw.views)
        for thing in eligible(layout, other, view, False, False)
        if _off_line(layout, view, cover.thing or 0, thing)[0] >= NOT_BEHIND
        # Or the smaller option would be the hidden one.
        and _could_hide(layout.cameras[view], draw.thing(cover), layout.things[thing])
    }
    others: list[ObjectRef] = []
    for ref in draw.shuffled(*elsewhere.values()):
        others += [ref] * draw.unlike(cover, hidden, *others, ref)
    others = others[: draw.choice((1, 2, 3))]
    require(others)
    if draw.rng.random() < 0.5:
        answer = draw.choice((0, 1))
        return Behind(draw.views, (*roles, [hidden, *others][answer]), (0, 1), answer, "whether", asked=0)
    choices = draw.shuffled(hidden, *others)
    return Behind(draw.views, (*roles, *choices), (*range(len(choices)),), choices.index(hidden), asked=0)
